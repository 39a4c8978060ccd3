"""web/openapi.yaml, read strictly: what it does not mention is an error."""

import re

import yaml
from jsonschema import Draft202012Validator
from protocol.description import JSON, closed
from support.local import ROOT

PATH = ROOT / "web/openapi.yaml"
DOCUMENT = yaml.load(PATH.read_text(encoding="utf-8"), yaml.CSafeLoader)
COMPONENTS = closed(DOCUMENT)["components"]
OPERATIONS = {
    (method.upper(), path): operation
    for path, item in DOCUMENT["paths"].items()
    for method, operation in item.items()
}


def validate(value, schema):
    Draft202012Validator({**schema, "components": COMPONENTS}).validate(value)


def named(schema):
    return {"$ref": f"#/components/schemas/{schema}"}


def check_reply(reply):
    """An httpx hook, so that every reply that a test gets is held to the description."""
    request = reply.request
    if not request.url.path.startswith(("/api/", "/auth/")):
        return
    [replies] = [
        operation["responses"]
        for (method, path), operation in OPERATIONS.items()
        if method == request.method and re.fullmatch(re.sub(r"{\w+}", "[^/]+", path), request.url.path)
    ]
    described = replies["default" if reply.is_error else str(reply.status_code)]
    if "$ref" in described:
        described = COMPONENTS["responses"][described["$ref"].rpartition("/")[2]]
    kind = reply.headers.get("content-type", "").partition(";")[0]
    assert kind in described.get("content", [""]), f"{request} {reply} has the type {kind!r}"
    if kind == JSON:
        reply.read()
        validate(reply.json(), described["content"][JSON]["schema"])
