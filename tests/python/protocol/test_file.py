"""The description by itself: valid, and complete enough for a generator."""

import pytest
from jsonschema import ValidationError
from openapi_spec_validator import OpenAPIV31SpecValidator

from .description import DOCUMENT, JSON, OPERATIONS, SCHEMAS, resolve, validate


def test_the_file_is_valid_openapi_3_1():
    OpenAPIV31SpecValidator(DOCUMENT).validate()


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
def test_every_json_body_has_a_named_schema_and_examples_that_fit_it(operation):
    for content in (operation.bodies, *operation.replies.values()):
        if JSON in content:
            assert content[JSON]["schema"].keys() == {"$ref"}
            assert content[JSON]["examples"]
            for example in content[JSON]["examples"].values():
                validate(resolve(example)["value"], content[JSON]["schema"])


def test_every_schema_and_field_is_described():
    for name, schema in SCHEMAS.items():
        assert schema.get("description"), name
        for field, inner in schema.get("properties", {}).items():
            # A comma in an unquoted description would turn the rest of it into a key.
            assert not any(" " in keyword or value is None for keyword, value in inner.items()), (name, field)
            assert field == "action" or resolve(inner).get("description"), (name, field)


@pytest.mark.parametrize("union", ["BeginReply", "WaitReply", "SpawnReply"])
def test_a_discriminator_maps_each_action_to_its_variant(union):
    variants = {
        resolve(one)["properties"]["action"]["enum"][0]: one["$ref"] for one in SCHEMAS[union]["oneOf"]
    }
    assert SCHEMAS[union]["discriminator"] == {"propertyName": "action", "mapping": variants}


@pytest.mark.parametrize(
    ("operation", "status", "reply"),
    [
        ("heartbeat", 200, {"draining": False, "novel": 1}),
        ("listValues", 200, {"items": [{"key": "a", "size": 1, "novel": 1}], "more": False}),
        ("beginStep", 200, {"action": "novel"}),
        ("completeRun", 200, {"novel": 1}),
        ("getRun", 409, {"error": {"code": "stopped", "message": ""}}),
        ("getRun", 418, {}),
    ],
)
def test_the_check_of_replies_refuses_what_is_not_described(operation, status, reply):
    with pytest.raises((AssertionError, ValidationError)):
        OPERATIONS[operation].check_reply(status, JSON, reply)
