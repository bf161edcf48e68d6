from tests.bridges.front import sidecar  # noqa: F401
