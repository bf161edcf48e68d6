"""Prompts that have been submitted but not yet acted on."""

import asyncio
from collections import deque

from tianshu_tui.protocol.ops import Prompt


class Inbox:
    def __init__(self) -> None:
        self._prompts: deque[Prompt] = deque()
        self._arrived = asyncio.Event()

    def __bool__(self) -> bool:
        return bool(self._prompts)

    @property
    def has_steering(self) -> bool:
        return any(not prompt.queued for prompt in self._prompts)

    def put(self, prompt: Prompt) -> None:
        self._prompts.append(prompt)
        self._arrived.set()

    async def first(self) -> Prompt:
        """Waits for a prompt, and leaves it in place."""
        while not self._prompts:
            self._arrived.clear()
            await self._arrived.wait()
        return self._prompts[0]

    def take_first(self) -> Prompt:
        return self._prompts.popleft()

    def take_steering(self) -> list[Prompt]:
        steering = [prompt for prompt in self._prompts if not prompt.queued]
        self._prompts = deque(prompt for prompt in self._prompts if prompt.queued)
        return steering

    def take_all(self) -> list[Prompt]:
        prompts, self._prompts = list(self._prompts), deque()
        return prompts
