"""What the server has, the description must have: routes, methods, fields, enum values and limits."""

import re

import pytest

from .conftest import WITH_CHILDREN
from .description import DOCUMENT, ENDING, JSON, OPERATIONS, ROOT, SCHEMAS, resolve, validate

WITH_BODIES = [operation for operation in OPERATIONS.values() if operation.body_schema]


def source(path):
    return (ROOT / "src" / path).read_text(encoding="utf-8")


def expected(refusal):
    """The names that a 400 offers in place of `novel`."""
    assert refusal["code"] == "badRequest"
    _, found, offer = refusal["message"].partition("`novel`, expected")
    assert found, refusal
    return set(re.findall(r"`(\w+)`", offer))


def objects(schema, wrap=lambda body: body):
    """Each object within a request, and a function that puts one in its place in a body."""
    schema = resolve(schema)
    if "properties" in schema:
        yield schema, wrap
        for name, field in schema["properties"].items():
            yield from objects(field, lambda body, name=name: wrap({name: body}))
    elif "items" in schema:
        yield from objects(schema["items"], lambda body: wrap([body]))


def test_the_router_has_no_other_paths():
    # A server cannot be asked for its paths.
    routes = re.findall(r'\.route\(\s*"([^"]+)"', source("runtime/http/mod.rs"))
    assert {route.replace("{*", "{") for route in routes} == DOCUMENT["paths"].keys()
    assert not re.search(r"\.(nest|merge|route_service)", source("runtime/http/mod.rs"))


@pytest.mark.parametrize("path", DOCUMENT["paths"])
def test_a_path_allows_just_the_described_methods(shared, path):
    methods = {operation.method for operation in OPERATIONS.values() if operation.path == path}
    response = shared.send("TRACE", path.format(key="a"))
    validate(response.json(), SCHEMAS["Error"])
    assert (response.status_code, response.json()["error"]["code"]) == (405, "methodNotAllowed")
    assert set(re.split(", ?", response.headers["Allow"])) == methods | (
        {"HEAD"} if "GET" in methods else set()
    )


def test_another_path_is_not_found(shared):
    response = shared.send("GET", "/v1/novel")
    validate(response.json(), SCHEMAS["Error"])
    assert (response.status_code, response.json()["error"]["code"]) == (404, "notFound")


@pytest.mark.parametrize("operation", WITH_BODIES, ids=lambda operation: operation.id)
def test_a_body_takes_just_the_described_fields_and_enum_values(shared, operation):
    for schema, wrap in objects(operation.body_schema):
        assert expected(shared.refusal(operation.id, wrap({"novel": 1}))) == schema["properties"].keys()
        for name, field in schema["properties"].items():
            if choices := resolve(field).get("enum"):
                assert expected(shared.refusal(operation.id, wrap({name: "novel"}))) == set(choices)


@pytest.mark.parametrize("operation", WITH_BODIES, ids=lambda operation: operation.id)
def test_a_body_requires_just_the_described_fields(shared, start, operation):
    example = next(iter(operation.bodies[JSON]["examples"].values()))["value"]
    least = {name: example[name] for name in resolve(operation.body_schema).get("required", ())}
    if "token" in least:
        least["token"] = shared.call("beginStep", {"key": operation.id})["token"]
    for name in least:
        less = {other: value for other, value in least.items() if other != name}
        assert f"missing field `{name}`" in shared.refusal(operation.id, less)["message"]
    (start() if operation.id in ENDING else shared).call(operation.id, least)


def test_a_listing_takes_just_the_described_parameters(shared):
    assert expected(shared.refusal("listValues", novel=1)) == OPERATIONS["listValues"].parameters.keys()


def test_the_server_has_no_other_error_codes():
    # A healthy runtime cannot be made to give them all.
    statuses = re.findall(r"Self::(\w)(\w+) => (\d{3}),", source("protocol/error.rs"))
    codes = {(status, first.lower() + rest) for first, rest, status in statuses}
    described = {
        (str(status), code)
        for operation in OPERATIONS.values()
        for status, content in operation.replies.items()
        if status != 200
        for code in content[JSON]["examples"]
    }
    assert codes == described | {("405", "methodNotAllowed")}
    assert {code for _, code in codes} == set(SCHEMAS["ErrorCode"]["enum"])


def test_an_attempt_has_no_other_reasons_to_end():
    [variants] = re.findall(r"pub enum EndReason \{(.*?)\}", source("journal/record.rs"), re.DOTALL)
    reasons = re.findall(r"^\s*(\w+),", variants, re.MULTILINE)
    assert set(reasons) == set(SCHEMAS["Resume"]["properties"]["reason"]["enum"])


def nested(levels):
    return [nested(levels - 1)] if levels else 0


def text(size):
    """JSON of this many bytes."""
    return "x" * (size - 2)


def bound(schema, field, keyword):
    return SCHEMAS[schema]["properties"][field][keyword]


def stated(schema, field, words, value):
    assert words in " ".join(SCHEMAS[schema]["properties"][field]["description"].split())
    return value


def saving(**more):
    return {"step": "a", "state": 0, **more}


def asking(**more):
    return {"key": "a", "kind": "approval", **more}


USAGE = SCHEMAS["Usage"]
LIMITS = {
    "name": ("beginStep", SCHEMAS["Name"]["maxLength"], lambda n: {"key": "k" * n}),
    "duration": (
        "beginStep",
        SCHEMAS["Duration"]["oneOf"][1]["maximum"],
        lambda n: {"key": "a", "maxAge": n},
    ),
    "uses": (
        "beginStep",
        bound("BeginRequest", "uses", "maxItems"),
        lambda n: {"key": "buy", "effect": "once", "uses": ["seen"] * n},
    ),
    "input size": (
        "beginStep",
        stated("BeginRequest", "input", "8 MiB", 8 << 20),
        lambda n: {"key": "a", "input": text(n)},
    ),
    "input depth": (
        "beginStep",
        stated("BeginRequest", "input", "128 levels", 128),
        lambda n: {"key": "a", "input": nested(n)},
    ),
    "counters": (
        "saveCheckpoint",
        USAGE["maxProperties"],
        lambda n: saving(usage={f"c{i}": 1 for i in range(n)}),
    ),
    "counter name": (
        "saveCheckpoint",
        USAGE["propertyNames"]["maxLength"],
        lambda n: saving(usage={"c" * n: 1}),
    ),
    "amount": ("saveCheckpoint", USAGE["additionalProperties"]["maximum"], lambda n: saving(usage={"c": n})),
    "puts": (
        "changeValues",
        bound("ValueBatch", "puts", "maxItems"),
        lambda n: {"puts": [{"key": str(i)} for i in range(n)]},
    ),
    "deletes": ("changeValues", bound("ValueBatch", "deletes", "maxItems"), lambda n: {"deletes": ["a"] * n}),
    "details": (
        "waitFor",
        stated("WaitRequest", "details", "1 MiB", 1 << 20),
        lambda n: asking(details=text(n)),
    ),
    "subject depth": (
        "waitFor",
        stated("WaitRequest", "subject", "128 levels", 128),
        lambda n: asking(subject=nested(n)),
    ),
    "reply": (
        "waitFor",
        stated("WaitRequest", "reply", "1 MiB", 1 << 20),
        lambda n: {"key": "a", "kind": "message", "number": 1, "reply": text(n)},
    ),
    "children": (
        "waitFor",
        bound("WaitRequest", "children", "maxItems"),
        lambda n: {"key": "a", "kind": "children", "children": ["child"] * n},
    ),
    "child's input size": (
        "spawnChild",
        stated("SpawnRequest", "input", "256 KiB", 256 << 10),
        lambda n: {"key": "large", "input": "#" * (n - 2)},
    ),
    "child's input depth": (
        "spawnChild",
        stated("SpawnRequest", "input", "32 levels", 32),
        lambda n: {"key": "deep", "input": nested(n)},
    ),
    "outputs depth": (
        "completeRun",
        stated("CompleteRunRequest", "outputs", "32 levels", 32),
        lambda n: {"outputs": nested(n)},
    ),
}


@pytest.mark.parametrize("name", LIMITS)
def test_a_limit_is_exactly_where_the_description_puts_it(shared, start, name):
    operation, limit, body = LIMITS[name]
    runtime = start(*WITH_CHILDREN) if operation in ENDING or name == "counters" else shared
    if name == "children":
        runtime.call("spawnChild", {"key": "child"})
    if name == "uses":
        runtime.call("completeStep", {"token": runtime.call("beginStep", {"key": "seen"})["token"]})
    assert runtime.refusal(operation, body(limit + 1))["code"] in ("tooLarge", "badRequest")
    runtime.call(operation, body(limit))


@pytest.mark.parametrize("header", ["Origin", "Host"])
def test_local_mode_refuses_a_web_page_as_described(shared, header):
    response = shared.send("GET", "/v1/run", headers={header: "example.com"})
    OPERATIONS["getRun"].check_reply(response.status_code, response.headers["Content-Type"], response.json())
    assert response.status_code == 400


def test_a_page_is_as_long_as_described(shared):
    limit = OPERATIONS["listValues"].parameters["limit"]["schema"]
    for allowed, refused in (
        (limit["minimum"], limit["minimum"] - 1),
        (limit["maximum"], limit["maximum"] + 1),
    ):
        shared.call("listValues", limit=allowed)
        assert shared.refusal("listValues", limit=refused)["code"] == "badRequest"
