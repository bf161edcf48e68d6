"""Serves the app's input box: its history, key bindings, completions and pasted images."""

import asyncio
from collections.abc import Coroutine
from typing import assert_never

from tianshu_tui.config.history import add_to_history, read_history
from tianshu_tui.config.keybindings import resolve_keybindings
from tianshu_tui.engine.completion import Completer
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


class InputBoxHandler:
    """Answers at any time, whatever the turn is doing."""

    def __init__(self, engine: EngineState) -> None:
        self._engine = engine
        self._completer = Completer(engine)
        self._history_works = True
        self._tasks: dict[asyncio.Task[None], bool] = {}  # True for a task that must finish before the engine closes.
        self._history_lock, self._completion_lock = asyncio.Lock(), asyncio.Lock()
        self._latest: Complete | None = None

    def act_on(self, op: DraftOp) -> None:
        match op:
            case OpenPrompt():
                self._start(self._open())
            case Remember():
                self._start(self._remember(op.text), must_finish=True)
            case Complete():
                self._latest = op
                self._start(self._complete(op))
            case TakeBack():
                prompt = self._engine.inbox.take_last()
                self._engine.emit(PromptReturned(prompt.shown) if prompt else NothingWaited())
            case PasteImage():
                self._start(self._paste_image(op.pasted))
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

    def _history_failed(self, error: TianshuError) -> None:
        if self._history_works:
            self._engine.warn(f"Prompts are not being kept. {error}")
        self._history_works = False

    async def _open(self) -> None:
        keys, problems = resolve_keybindings(self._engine.settings.keys)
        for problem in problems:
            self._engine.warn(f"In config.json, {problem}")
        history: tuple[str, ...] = ()
        try:
            async with self._history_lock:
                history = await asyncio.to_thread(read_history, self._engine.paths)
        except TianshuError as error:
            self._history_failed(error)
        self._engine.emit(PromptOpened(history, keys))

    async def _remember(self, text: str) -> None:
        try:
            async with self._history_lock:
                await self._engine.models.mask_key(self._engine.model)
                await asyncio.to_thread(add_to_history, self._engine.paths, self._engine.masker.mask(text))
        except TianshuError as error:
            self._history_failed(error)

    async def _complete(self, request: Complete) -> None:
        async with self._completion_lock:
            if request is self._latest:
                self._engine.emit(Completed(request, tuple(await self._completer.complete(request))))

    async def _paste_image(self, pasted: str) -> None:
        from tianshu_tui.workspace.files.pasted_images import from_clipboard, from_drop

        artifacts, may_read = self._engine.session.stored.artifacts, self._engine.permissions.may_read
        try:
            if pasted:
                image = await asyncio.to_thread(from_drop, pasted, artifacts, may_read)
            else:
                image = await asyncio.to_thread(from_clipboard, artifacts, may_read)
        except ToolError as error:
            self._engine.warn(str(error))
            return
        if image:
            self._engine.emit(ImagePasted(pasted, image_label(image.path)))
