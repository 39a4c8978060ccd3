import pytest
from operating.conftest import provider
from support import cluster

__all__ = ["provider"]


@pytest.fixture(scope="package")
def namespace():
    with cluster.namespace("children") as created:
        yield created
