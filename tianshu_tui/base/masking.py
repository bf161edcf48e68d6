"""Replaces known secret values with a mask that gives only their name."""

from collections.abc import Container
from typing import Any, TypeVar, cast

from msgspec.structs import asdict, replace

from tianshu_tui.base.values import Value

MIN_SECRET_LENGTH = 8  # Anything shorter is a word or a number that turns up everywhere.
MIN_KEY_LENGTH = 12  # A shorter API key is a dummy, such as "placeholder", for a server that needs none.
_MAX_SHOWN_PREFIX = 3

T = TypeVar("T")


class Masker:
    def __init__(self, fields: Container[str] | None = None) -> None:
        """`fields` names the fields of a `Value` that are masked. By default, all are."""
        self._fields = fields
        # The longest secret comes first, as it may contain another. Threads read this dict, so it is never mutated.
        self._masks: dict[str, str] = {}

    def add(self, name: str, value: str) -> None:
        if len(value := value.strip()) >= MIN_SECRET_LENGTH and value not in self._masks:
            masks = {**self._masks, value: f"[masked:{name}]"}
            self._masks = dict(sorted(masks.items(), key=lambda pair: -len(pair[0])))

    def add_key(self, name: str, key: str) -> None:
        if len(key.strip()) >= MIN_KEY_LENGTH:
            self.add(name, key)

    def mask(self, value: T) -> T:
        """Masks a string, or the strings inside a list, tuple, dict or `Value`."""
        return cast(T, self._masked(value)) if self._masks else value

    def added_mask(self, before: bytes, after: bytes) -> str | None:
        """Returns a mask that `after` holds more often than `before`, if there is one."""
        return next((m for m in self._masks.values() if after.count(m.encode()) > before.count(m.encode())), None)

    def secret_prefix(self, text: str) -> str:
        """Returns the longest suffix of `text` that is the start of a secret."""
        longest = ""
        for secret in self._masks:
            at = text.find(secret[0], max(0, len(text) - len(secret) + 1))
            while at >= 0 and not secret.startswith(text[at:]):
                at = text.find(secret[0], at + 1)
            if at >= 0:
                longest = max(longest, text[at:], key=len)
        return longest

    def _masked(self, value: Any) -> Any:
        if isinstance(value, str):
            for secret, mask in self._masks.items():
                value = value.replace(secret, mask)
            return value
        if isinstance(value, tuple | list):
            return type(value)(map(self._masked, value))
        if isinstance(value, dict):
            return {key: self._masked(item) for key, item in value.items()}
        if isinstance(value, Value):
            old = {key: item for key, item in asdict(value).items() if self._fields is None or key in self._fields}
            return value if (new := self._masked(old)) == old else replace(value, **new)
        return value


class MaskedStream:
    """Masks text that comes in pieces, by holding back what may be the start of a secret."""

    def __init__(self, masker: Masker) -> None:
        self._masker = masker
        self._shown = self._held = ""

    def feed(self, piece: str, *, final: bool = False) -> str:
        text = self._masker.mask(self._shown + self._held + piece)
        start = len(self._shown) if text.startswith(self._shown) else 0
        secret_prefix = "" if final else self._masker.secret_prefix(text)
        # A very short start is let through. Otherwise a typed "yes" would not show its "s", which may begin "sk-".
        cut = len(text) if len(secret_prefix) <= _MAX_SHOWN_PREFIX else max(start, len(text) - len(secret_prefix))
        self._shown, self._held = text[len(text) - len(secret_prefix) : cut], text[cut:]
        return text[start:cut]
