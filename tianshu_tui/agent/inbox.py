"""Prompts that have been submitted but not yet acted on."""

import asyncio
from collections import deque
from collections.abc import Iterator, Sequence

from tianshu_tui.protocol.ops import Prompt


class Inbox:
    def __init__(self) -> None:
        self._prompts: deque[Prompt] = deque()
        self._arrived = asyncio.Event()
        self._starting: Prompt | None = None

    def __bool__(self) -> bool:
        return bool(self._prompts)

    def __iter__(self) -> Iterator[Prompt]:
        return iter(self._prompts)

    @property
    def has_steering(self) -> bool:
        return any(not prompt.queued for prompt in self._prompts)

    def put(self, prompt: Prompt) -> None:
        self._prompts.append(prompt)
        self._arrived.set()

    def put_back(self, prompts: Sequence[Prompt]) -> None:
        self._prompts.extendleft(reversed(prompts))

    async def first(self) -> Prompt:
        """Waits for a prompt, and leaves it in place for `take_first`."""
        while not self._prompts:
            self._arrived.clear()
            await self._arrived.wait()
        self._starting = self._prompts[0]
        return self._starting

    async def until_steering(self) -> None:
        while not self.has_steering:
            self._arrived.clear()
            await self._arrived.wait()

    def take_first(self) -> Prompt:
        return self._prompts.popleft()

    def take_last(self) -> Prompt | None:
        """Takes the newest prompt back, unless a turn is already starting on it."""
        return self._prompts.pop() if self._prompts and self._prompts[-1] is not self._starting else None

    def take_steering(self) -> list[Prompt]:
        steering = [prompt for prompt in self._prompts if not prompt.queued]
        self._prompts = deque(prompt for prompt in self._prompts if prompt.queued)
        return steering

    def take_all(self) -> list[Prompt]:
        prompts, self._prompts = list(self._prompts), deque()
        return prompts
