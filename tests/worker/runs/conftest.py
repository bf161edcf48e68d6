from tests.remote.conftest import model, server, shared  # noqa: F401
from tests.support.browser import page  # noqa: F401
from tests.support.worker import origin, owner, start_worker  # noqa: F401
