"""The description of the server's API. The cluster's tests hold each real reply to it."""

import re

from openapi_spec_validator import OpenAPIV31SpecValidator
from support.local import ROOT

from .description import DOCUMENT, OPERATIONS


def routes(source):
    """The methods and paths of the calls of `route` in Rust's text."""
    found = re.findall(r'\.route\(\s*"([^"]*)",\s*(\w+)\(', source)
    assert len(found) == source.count(".route("), "a route is written in a way that this cannot read"
    return {(method.upper(), path.rstrip("/")) for path, method in found}


def test_it_is_valid_openapi():
    assert list(OpenAPIV31SpecValidator(DOCUMENT).iter_errors()) == []


def test_it_lists_exactly_the_routes_each_with_its_verbs():
    table = (ROOT / "src/web/routes.rs").read_text()
    of_a_run, others = table.partition("let run = ")[2].split(";", 1)
    [run] = re.findall(r'\.nest\("([^"]*)", run\)', others)
    assert set(OPERATIONS) == {
        *((method, f"/api{run}{path}") for method, path in routes(of_a_run)),
        *((method, f"/api{path}") for method, path in routes(others)),
        *routes((ROOT / "src/server/login.rs").read_text()),
    }
    assert all(("x-verbs" in each) != ("x-any-verb" in each) for each in OPERATIONS.values())
