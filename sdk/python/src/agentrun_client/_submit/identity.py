"""What makes two submissions the same job: the run id, and the input."""

from __future__ import annotations

import hashlib
import json
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from agentrun_client._codec.encoder import GIVEN, encode

MAX_LABEL = 63
DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
# The annotation with the submitted input's digest. A person may edit spec.input, and it stays the same job.
INPUT_ANNOTATION = "agentrun.dev/submitted-input"
INT64 = range(-(2**63), 2**63)


def to_json(value: object, owner: str, root: str) -> Any:
    return json.loads(encode(value, GIVEN, owner, root))


def run_id_for(*parts: object) -> str:
    """A valid run id that is the same for the same `parts`, in every process and release.

    The parts are a business key: text, numbers, or anything else that can be a run's input.
    `run_id_for("refund", "Order #17")` is `refund-order-17-` and 20 hex digits of a hash of them all.
    """
    if not parts:
        raise TypeError("run_id_for needs at least one part")
    values = to_json(list(parts), "the run id's key", "parts")
    words = " ".join(str(value) for value in values if type(value) in (str, int))
    letters = unicodedata.normalize("NFKD", words).encode("ascii", "ignore").decode().lower()
    stem = "-".join(re.findall("[a-z0-9]+", letters))[:42].rstrip("-")
    return f"{stem or 'run'}-{digest(values)[:20]}"


def check_label(what: str, text: object, advice: str = "") -> None:
    if not isinstance(text, str) or not DNS_LABEL.fullmatch(text):
        raise ValueError(
            f"{what} {text!r} is not 1 to 63 lower-case letters, digits and inner hyphens{advice}"
        )


def check_input(value: Any, path: str = "input") -> None:
    if isinstance(value, dict):
        for name, inner in value.items():
            check_input(inner, f"{path}[{name!r}]")
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            check_input(inner, f"{path}[{index}]")
    elif isinstance(value, int) and value not in INT64:
        raise ValueError(f"{path} is beyond 64 bits, and the API server would round it; send it as text")


def digest(value: Any) -> str:
    """A digest of JSON without what the API server drops: key order, and a whole number's `.0`."""
    text = json.dumps(_with_whole_numbers(value), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _with_whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_whole_numbers(inner) for name, inner in value.items()}
    if isinstance(value, list):
        return [_with_whole_numbers(inner) for inner in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def has_input_of(existing: Mapping[str, Any], wanted: Mapping[str, Any]) -> bool:
    submitted = existing["metadata"].get("annotations", {}).get(INPUT_ANNOTATION)
    return digest(wanted["spec"].get("input")) in (submitted, digest(existing["spec"].get("input")))


def may_have_another_input(run: Mapping[str, Any]) -> bool:
    """False if the object is known to have the input that it was submitted with."""
    submitted = run["metadata"].get("annotations", {}).get(INPUT_ANNOTATION)
    return bool(submitted != digest(run["spec"].get("input")))
