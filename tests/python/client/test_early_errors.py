"""An error that comes before `run` is called has its class too."""

import pytest

ESCALATED = 3
NO_KEY = "import os\nkey = os.environ['SHOP_API_KEY']\n"


@pytest.mark.parametrize(
    "agent",
    [
        f"import agentrun_client as agentrun\n{NO_KEY}agentrun.run(print)",
        "import tools\nfrom agentrun_client import run as start\nif __name__ == '__main__': start(print)",
    ],
    ids=["script", "module"],
)
def test_a_missing_key_escalates_in_the_first_attempt(local, agent):
    local.script(f"import agentrun_client\n{NO_KEY}", "tools.py")
    ended = local.run(agent, "--no-wait")
    status = local.status()
    assert (ended.code, status["attempt"], status["reason"]) == (ESCALATED, 1, "PermissionMissing")
    assert "SHOP_API_KEY" in status["message"]
    assert "Traceback" in ended.stderr


def test_a_process_whose_failure_its_parent_handles_does_not_end_the_attempt(local):
    helper = local.script(f"import agentrun_client, subprocess\n{NO_KEY}subprocess.run('true')", "helper.py")
    agent = local.script("""
        import os, subprocess, sys
        import agentrun_client as agentrun

        if sys.argv[1:]:
            os.environ["SHOP_API_KEY"]
        agentrun.run(lambda: {"code": subprocess.run([sys.executable, __file__, "worker"]).returncode})
    """)
    ended = local.run(["sh", "-c", f"{' '.join(helper)} || {' '.join(agent)}"], "--no-wait")
    assert (ended.outputs, local.status()["attempt"]) == ({"code": 1}, 1)
