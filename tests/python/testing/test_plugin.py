"""The fixture as pytest finds it in the installed package, with the tests of docs/testing.md."""

import os
import re
import subprocess
import sys

from support.local import PATIENCE, ROOT


def python(*words, **options):
    line = [sys.executable, "-m", *map(str, words)]
    return subprocess.run(line, capture_output=True, text=True, timeout=PATIENCE, **options)


def test_the_manuals_tests_pass_on_its_agent_and_a_script_without_a_run_fails(tmp_path):
    site = tmp_path / "site"
    install = ["pip", "install", "--no-index", "--no-build-isolation", "--no-compile", "--target", site]
    assert python(*install, ROOT / "sdk/python").returncode == 0
    agent, tests = re.findall(r"```python\n(.*?)```", (ROOT / "docs/testing.md").read_text(), re.DOTALL)
    (tmp_path / "agent.py").write_text(agent)
    (tmp_path / "test_agent.py").write_text(
        tests + "\n\ndef test_late(agent_test):\n    agent_test.approve()\n"
    )
    environment = {**os.environ, "PYTHONPATH": str(site), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    # Of all the installed plugins, this loads only the entry point of that name.
    ended = python("pytest", "-p", "agentrun", "test_agent.py", cwd=tmp_path, env=environment)
    assert "3 passed, 1 error" in ended.stdout, ended.stdout + ended.stderr
    assert "no run came after approve '*'" in ended.stdout
