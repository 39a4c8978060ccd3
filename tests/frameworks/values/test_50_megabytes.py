"""A result of 50 MB is the argument of a step and of an effect, and a captured variable, across a crash."""

import pytest
from support.local import Local

AGENT = """
    import os, resource, sys, time
    import agentrun_client as agentrun

    def frame():
        import numpy as np, pandas as pd
        n = np.arange(1_000_000)
        return pd.DataFrame({"n": n, "x": n / 3, "text": [f"{it:032}" for it in n.tolist()]})

    MAKE = {
        "text": lambda: "é" + "x" * 49_999_999,
        "bytes": lambda: os.urandom(50_000_000),
        "rows": lambda: [{"id": n, "tags": ["a"], "text": f"{n:0165}"} for n in range(250_000)],
        "frame": frame,
    }

    def note(name):
        with open("ran", "a") as file:
            print(name, file=file)

    @agentrun.step
    def load(kind):
        note("load")
        return MAKE[kind]()

    @agentrun.step
    def count(data):
        note("count")
        return len(data)

    @agentrun.effect("upload")
    def upload(data):
        note("upload")
        return len(data)

    def counter(data):
        @agentrun.step
        def captured():
            note("captured")
            return len(data)

        return captured

    def main():
        data = load(sys.argv[1])
        sizes = [count(data), upload(data), counter(data)()]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
        print(f"{time.process_time():.1f} s of CPU, {peak} MiB", file=sys.stderr, flush=True)
        assert peak < 1024, f"{peak} MiB"
        if agentrun.info().attempt == 1:
            os._exit(1)
        return sizes

    agentrun.run(main)
"""


@pytest.mark.parametrize(
    ("kind", "size"), [("text", 50_000_000), ("bytes", 50_000_000), ("rows", 250_000), ("frame", 1_000_000)]
)
def test_it_runs_once_and_is_replayed(tmp_path, kind, size):
    with Local(tmp_path) as local:
        ended = local.start([*local.script(AGENT), kind], "--set", "budget.failures=1", "--no-wait").wait(500)
        assert ended.outputs == [size] * 3
        assert local.lines("ran") == ["load", "count", "upload", "captured"]
        assert "AssertionError" not in ended.stderr
        print(kind, [line for line in ended.stderr.splitlines() if "of CPU" in line])
