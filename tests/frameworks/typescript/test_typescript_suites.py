from pathlib import Path

import pytest
from support.local import ROOT
from typescript.client import SUITES, assert_suite_passes, succeed

HERE = Path(__file__).parent


@pytest.mark.parametrize("version", ["v20", "v22"])
@pytest.mark.parametrize("suite", SUITES, ids=lambda path: path.name)
def test_the_client(nodes, suite, version):
    assert version in nodes, f"no Node {version} is on PATH"
    assert_suite_passes(suite, nodes[version])


@pytest.mark.parametrize("suite", sorted(HERE.glob("*.test.mjs")), ids=lambda path: path.name)
def test_with_the_real_libraries(suite):
    assert_suite_passes(suite)


def test_under_vitest(tmp_path):
    (tmp_path / "node_modules").symlink_to(ROOT / "node_modules")
    (tmp_path / "refund.test.mjs").write_text((HERE / "refund.vitest.mjs").read_text())
    assert "1 passed" in succeed(ROOT / "node_modules/.bin/vitest", "run", cwd=tmp_path, NO_COLOR="1")
