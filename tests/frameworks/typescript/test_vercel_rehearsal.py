from examples.example import LocalExample, fetch, service_of
from support.rehearsal import assert_passes, rehearse, runs


def test_the_example_survives_a_kill_at_every_point(tmp_path):
    with service_of("refund-agent") as service, LocalExample(tmp_path, "vercel-ai-agent") as run:
        run.env["PAYMENTS_URL"] = service.url
        ended = rehearse(run, None, "-f", "examples/vercel-ai-agent/run.yaml", "--approve")
        assert_passes(ended)
        assert len(fetch(f"{service.direct}/refunds")) == runs(ended)
