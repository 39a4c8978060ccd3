"""An object that is twice in a checkpoint's state, as in `{"todo": [task], "now": task}`, stays one.

The agent goes on with the state that it saved, so a change through one place shows in the other. With a
copy for each, a resumed agent would go another way. JSON still holds every copy, and lists the places beside.
"""

from __future__ import annotations

from typing import Any

Place = list[str | int]
FIELD = "shared"


def places(tree: Any) -> list[tuple[Place, Place]]:
    """For each array or object that is in the tree again: where it came first, and where again."""
    first: dict[int, Place] = {}
    pairs: list[tuple[Place, Place]] = []

    def walk(part: Any, place: Place) -> None:
        if (earlier := first.setdefault(id(part), place)) is not place:
            pairs.append((earlier, place))
            return
        for key, held in part.items() if type(part) is dict else enumerate(part):
            if type(held) in (dict, list):
                walk(held, [*place, key])

    walk(tree, [])
    return pairs


def join(tree: Any, pairs: list[tuple[Place, Place]]) -> None:
    """Makes a parsed tree one from which `places` would give these."""
    for first, again in pairs:
        _at(tree, again[:-1])[again[-1]] = _at(tree, first)


def _at(tree: Any, place: Place) -> Any:
    for key in place:
        tree = tree[key]
    return tree
