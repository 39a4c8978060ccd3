"""A pytest plugin that drops the tests whose name holds a line of $LEFT_OUT. -k cannot spell those."""

import os


def pytest_collection_modifyitems(items):
    parts = os.environ["LEFT_OUT"].splitlines()
    items[:] = [item for item in items if not any(part in item.name for part in parts)]
