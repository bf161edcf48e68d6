"""Reads JSON as models and their servers write it, where that can mean only one thing. It never completes cut text."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

_DECODER = json.JSONDecoder(strict=False)
_FENCED = re.compile(r"```\w*(.*)```", re.DOTALL)
# Closing brackets too many, and the markup of a chat template that the server failed to remove.
_LEFTOVER = re.compile(r"(?:[\s}\]]|<\|[\w.]+\|>|</[\w:]+>)*")
_STRING_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]|\\.)*+"?)|,(?=\s*[}\]])', re.DOTALL)


def loads_leniently(text: str) -> Any:
    """Raises the `ValueError` of the text as it is, if no reading fits."""
    try:
        return _DECODER.decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError:
        text = (fenced[1] if (fenced := _FENCED.fullmatch(text.strip())) else text).strip()
        for read in (_only_value, _python_value):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return read(text)
        raise


def _only_value(text: str) -> Any:
    """Some servers send `{}` before the arguments, or send them twice."""
    text = _STRING_OR_LAST_COMMA.sub(lambda match: match[1] or "", text)
    value, end = _DECODER.raw_decode(text)
    if _LEFTOVER.fullmatch(text, end):
        return value
    second = _DECODER.decode(text[end:])
    if value not in ({}, second):
        raise ValueError("It holds two values.")
    return second


def _python_value(text: str) -> Any:
    if not re.match(r"[\[{\s]+'", text):
        raise ValueError("It is not quoted as in Python.")
    with warnings.catch_warnings(action="ignore"):
        return json.loads(json.dumps(ast.literal_eval(text)))
