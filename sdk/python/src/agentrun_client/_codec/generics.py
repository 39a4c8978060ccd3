"""Rebuilds a generic Pydantic model such as Page[list[Item]] from its name.

Pydantic creates that class where it is first written, which may be inside a step that now replays. The name
is data from a bucket: it is parsed and never evaluated, and only existing classes become arguments.
"""

from __future__ import annotations

import ast
import typing
from collections.abc import Callable
from typing import Any

_MAX_NAME = 1000
_LOCALS = "<locals>"
_FORMS = {name: getattr(typing, name) for name in ("Any", "Union", "Optional", "Literal", "List", "Dict")}


def specialised(generic: Any, name: str, named: Callable[[str], type | None]) -> type | None:
    """Applies the type arguments in `name` to `generic`. `named` finds a class by its dotted name."""

    def dotted(node: ast.expr) -> str:
        if isinstance(node, ast.Attribute):
            return f"{dotted(node.value)}.{node.attr}"
        return typing.cast(ast.Name, node).id

    def build(node: ast.expr) -> Any:
        if isinstance(node, ast.Constant):
            return node.value
        if isinstance(node, ast.Tuple):
            return tuple(map(build, node.elts))
        if isinstance(node, ast.BinOp):
            return typing.Union[build(node.left), build(node.right)]  # noqa: UP007
        if isinstance(node, ast.Subscript):
            return build(node.value)[build(node.slice)]
        text = dotted(node).replace("_locals_", _LOCALS)
        if (found := _FORMS.get(text.removeprefix("typing.")) or named(text)) is None:
            raise LookupError(text)
        return found

    if len(name) > _MAX_NAME or not hasattr(generic, "__pydantic_generic_metadata__"):
        return None
    try:
        arguments = name.partition("[")[2].removesuffix("]").replace(_LOCALS, "_locals_")
        made: type = generic[build(ast.parse(arguments, mode="eval").body)]
    except Exception:
        return None
    return made
