import json

import pytest
from support.local import ROOT

from .client import SUITES, assert_suite_passes, built


@pytest.mark.parametrize("suite", SUITES, ids=lambda path: path.name)
def test_suite(suite):
    built()
    assert_suite_passes(suite)


def test_the_package_in_the_root_stands_for_the_client_which_has_no_dependency():
    root, client = (
        json.loads((ROOT / folder / "package.json").read_text()) for folder in (".", "sdk/typescript")
    )
    root["exports"] = json.loads(json.dumps(root["exports"]).replace("./sdk/typescript/", "./"))
    for field in ("name", "version", "engines", "exports", "peerDependencies", "peerDependenciesMeta"):
        assert root[field] == client[field]
    assert "dependencies" not in root | client
