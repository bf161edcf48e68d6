"""Holds a turn's answer to a JSON Schema: tells the model of it, and sends an answer that does not fit back."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec
from jsonschema import Draft202012Validator
from jsonschema.exceptions import SchemaError, best_match
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from tianshu_tui.agent.observers import Observers
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.text import escape_controls
from tianshu_tui.config.jsonfile import read_json
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.protocol.entries import Json, Notice, Reply
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.ops import Prompt

MAX_CORRECTIONS = 2
MAX_PROBLEM_CHARACTERS = 400
_TOPIC = "answer"
_FENCED = re.compile(r"^```\w*\n(.*?)\n```$", re.DOTALL | re.MULTILINE)


class UnfitAnswer(TianshuError):
    pass


def read_schema(file: Path) -> Json:
    schema = read_json(file)
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        raise TianshuError(f"{file} is not a JSON Schema: at {error.json_path}, {error.message}.") from None
    return schema


class AnswerSchema:
    def __init__(self, schema: Json) -> None:
        # Without a registry of its own, the library would fetch a `$ref` from the network.
        self._validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        order = "In this turn, your final answer must be only JSON that fits this JSON Schema:"
        self._notice = Notice(_TOPIC, f"{order} {dumps(schema).decode()}")
        self._corrections = 0

    def json_in(self, answer: str) -> str:
        """Returns the answer, or else its only code block, as JSON that is safe to print."""
        blocks = _FENCED.findall(answer)
        text = (blocks[0] if len(blocks) == 1 else answer).strip()
        try:
            value = msgspec.json.decode(text)
            error = best_match(self._validator.iter_errors(value))
        except (msgspec.DecodeError, RecursionError) as problem:
            raise UnfitAnswer(f"The answer is not JSON ({problem}).") from None
        except Unresolvable as problem:
            raise TianshuError(f"The schema refers to {problem.ref}, which is not in its file.") from None
        if error:
            message = error.message[-MAX_PROBLEM_CHARACTERS:]
            raise UnfitAnswer(f"The answer does not fit the schema: at {error.json_path}, {message}.")
        return text if escape_controls(text) == text else json.dumps(value)

    def attach(self, observers: Observers, conversation: Conversation) -> None:
        async def tell(_: Sequence[Prompt], new_turn: bool) -> list[Notice]:
            return [self._notice] if new_turn or _TOPIC not in conversation.sent_notices else []

        observers.prompt_checks.append(tell)
        observers.stop_checks.append(self._correct)

    async def _correct(self, reply: Reply) -> Notice | None:
        """After the last correction the turn ends, and the front end reports the answer as unfit."""
        try:
            self.json_in(reply.text)
        except UnfitAnswer as problem:
            self._corrections += 1
            if self._corrections <= MAX_CORRECTIONS:
                return Notice("turn", f"{problem} Answer again, with only the JSON.")
        return None
