"""Keeps an object that occurs twice in a state, as in `{"todo": [task], "now": task}`, one object.

The agent goes on with the state that it saved, so a change through one reference shows in the other. With two
copies, a resumed agent would behave differently. The JSON still holds every copy, and lists their paths.
"""

from __future__ import annotations

from typing import Any

JsonPath = list[str | int]
FIELD = "shared"


def shared_paths(tree: Any) -> list[tuple[JsonPath, JsonPath]]:
    """For each repeated array or object in the tree, the paths of its first and its repeated occurrence."""
    first: dict[int, JsonPath] = {}
    pairs: list[tuple[JsonPath, JsonPath]] = []

    def walk(part: Any, path: JsonPath) -> None:
        if (earlier := first.setdefault(id(part), path)) is not path:
            pairs.append((earlier, path))
            return
        for key, held in part.items() if type(part) is dict else enumerate(part):
            if type(held) in (dict, list):
                walk(held, [*path, key])

    walk(tree, [])
    return pairs


def link_shared(tree: Any, pairs: list[tuple[JsonPath, JsonPath]]) -> None:
    """Makes each pair of paths in a parsed tree refer to one object. It is the inverse of `shared_paths`."""
    for first, again in pairs:
        _at(tree, again[:-1])[again[-1]] = _at(tree, first)


def _at(tree: Any, path: JsonPath) -> Any:
    for key in path:
        tree = tree[key]
    return tree
