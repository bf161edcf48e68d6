"""The engine's side of the input box: its history, keys, completions and pasted images."""

import asyncio
from collections.abc import Coroutine
from typing import TYPE_CHECKING, assert_never

from tianshu_tui.engine.services import Services
from tianshu_tui.engine.state import EngineState
from tianshu_tui.presentation.prompt_syntax import image_label
from tianshu_tui.protocol.drafting import (
    Complete,
    Completed,
    DraftOp,
    ImagePasted,
    NothingWaited,
    OpenPrompt,
    PasteImage,
    PromptOpened,
    Remember,
    TakeBack,
)
from tianshu_tui.protocol.errors import TianshuError, ToolError
from tianshu_tui.protocol.events import PromptReturned

if TYPE_CHECKING:
    from tianshu_tui.engine.completion import Completer


class Drafting:
    """Answers at any time, whatever the turn is doing."""

    def __init__(self) -> None:
        self._completer: Completer | None = None
        self._history_works = True
        self._tasks: dict[asyncio.Task[None], bool] = {}  # With whether it must finish before the engine closes.
        self._history_lock, self._completion_lock = asyncio.Lock(), asyncio.Lock()
        self._latest: Complete | None = None

    def act_on(self, op: DraftOp, engine: EngineState) -> None:
        match op:
            case OpenPrompt():
                self._start(self._open(engine.services))
            case Remember():
                self._start(self._remember(op.text, engine), must_finish=True)
            case Complete():
                self._latest = op
                self._start(self._complete(op, engine))
            case TakeBack():
                prompt = engine.services.inbox.take_last()
                engine.services.emit(PromptReturned(prompt.text) if prompt else NothingWaited())
            case PasteImage():
                self._start(self._paste_image(op.pasted, engine))
            case _:
                assert_never(op)

    async def aclose(self) -> None:
        for task, must_finish in self._tasks.items():
            if not must_finish:
                task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _start(self, work: Coroutine[None, None, None], *, must_finish: bool = False) -> None:
        task = asyncio.create_task(work)
        self._tasks[task] = must_finish
        task.add_done_callback(self._tasks.pop)

    def _history_failed(self, error: TianshuError, services: Services) -> None:
        if self._history_works:
            services.warn(f"Prompts are not being kept. {error}")
        self._history_works = False

    async def _open(self, services: Services) -> None:
        from tianshu_tui.config.history import read_history
        from tianshu_tui.config.rebinding import rebound

        keys, problems = rebound(services.settings.keys)
        for problem in problems:
            services.warn(f"In config.json, {problem}")
        history: tuple[str, ...] = ()
        try:
            async with self._history_lock:
                history = await asyncio.to_thread(read_history, services.paths)
        except TianshuError as error:
            self._history_failed(error, services)
        services.emit(PromptOpened(history, keys))

    async def _remember(self, text: str, engine: EngineState) -> None:
        from tianshu_tui.config.history import remember

        services = engine.services
        try:
            async with self._history_lock:
                await services.models.mask_key(engine.model)
                await asyncio.to_thread(remember, services.paths, services.masker.mask(text))
        except TianshuError as error:
            self._history_failed(error, services)

    async def _complete(self, request: Complete, engine: EngineState) -> None:
        from tianshu_tui.engine.completion import Completer

        completer = self._completer = self._completer or Completer(engine)
        async with self._completion_lock:
            if request is self._latest:
                engine.services.emit(Completed(request, tuple(await completer.complete(request))))

    async def _paste_image(self, pasted: str, engine: EngineState) -> None:
        from tianshu_tui.engine.pasted_images import from_clipboard, from_drop

        artifacts, may_read = engine.session.stored.artifacts, engine.services.permissions.may_read
        try:
            if pasted:
                image = await asyncio.to_thread(from_drop, pasted, artifacts, may_read)
            else:
                image = await asyncio.to_thread(from_clipboard, artifacts, may_read)
        except ToolError as error:
            engine.services.warn(str(error))
            return
        if image:
            engine.services.emit(ImagePasted(pasted, image_label(image.path)))
