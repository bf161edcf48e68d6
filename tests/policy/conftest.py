import pytest

from tests.policy.world import World


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    """Shared, so only for tests that judge and never run."""
    return World(tmp_path_factory.mktemp("world").resolve())


@pytest.fixture
def own_world(tmp_path):
    return World(tmp_path.resolve() / "world")
