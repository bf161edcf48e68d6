"""The messages between `tianshu preview` and the worker: one line of JSON each way, over the task's socket."""

from typing import Annotated

from msgspec import Meta

from tianshu_tui.base.values import Value
from tianshu_tui.protocol.tasks import Preview

SOCKET_VARIABLE = "TIANSHU_PREVIEW_SOCKET"
KEY_VARIABLE = "TIANSHU_PREVIEW_KEY"  # The sandbox hides this variable, so a request without a key is sandboxed.
MAX_PREVIEWS = 20
MAX_NAME_CHARACTERS = 100
MAX_PATH_CHARACTERS = 2000

Port = Annotated[int, Meta(ge=1, le=65535)]


class PreviewRegistration(Value):
    port: Port
    name: Annotated[str, Meta(max_length=MAX_NAME_CHARACTERS)]
    path: Annotated[str, Meta(pattern="^/", max_length=MAX_PATH_CHARACTERS)]


class PreviewRequest(Value):
    key: str = ""
    add: PreviewRegistration | None = None
    remove: Port | None = None
    remove_all: bool = False


class PreviewAnswer(Value):
    previews: tuple[Preview, ...] = ()
    problem: str = ""
