from pathlib import Path

import pytest

pytest.register_assert_rewrite("gateway")

from gateway.conftest import run, world  # noqa: E402, F401


@pytest.fixture(scope="session", autouse=True)
def _only_loopback():
    """These are other people's programs, and none may reach its maker, whatever its settings."""
    devices = {line.split()[0] for line in Path("/proc/net/route").read_text().splitlines()[1:]}
    if (ipv6 := Path("/proc/net/ipv6_route")).exists():
        devices |= {line.split()[-1] for line in ipv6.read_text().splitlines()}
    assert devices <= {"lo"}, "these tests need a network with only loopback; use `make test-models`"
