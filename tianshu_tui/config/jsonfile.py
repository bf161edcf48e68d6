"""Reads and saves JSON files that people edit by hand and that several instances may save at once."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tianshu_tui.base.atomic_write import PRIVATE_FILE, make_private_folder, write_private
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError

MAX_BYTES = 1024 * 1024
LOCK_SECONDS = 10


def read_json(path: Path) -> Json:
    """A missing or blank file is an empty object."""
    try:
        if not path.is_file():
            return {}
        if path.stat().st_size > MAX_BYTES:
            raise TianshuError(f"{path} is over the limit of 1 MB. Shorten or remove it.")
        raw = path.read_bytes()
        text = raw.decode(json.detect_encoding(raw))
        data = json.loads(text, object_pairs_hook=_checked_object) if text.strip() else {}
    except json.JSONDecodeError as error:
        rule = "each backslash twice" if "escape" in error.msg else "double quotes, and no comments or trailing commas"
        raise TianshuError(
            f"{path}, line {error.lineno}, column {error.colno}: {error.msg}. Mend the file: JSON takes {rule}."
        ) from None
    except UnicodeDecodeError:
        raise TianshuError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except ValueError as error:
        raise TianshuError(f"{path}: {error}. Mend the file.") from None
    except RecursionError:
        raise TianshuError(f"{path} is nested too deeply. Mend or remove it.") from None
    except OSError as error:
        raise TianshuError(f"Cannot read {path}: {error.strerror}.") from None
    if not isinstance(data, dict):
        raise TianshuError(f"{path} must hold one JSON object, in braces.")
    return data


def _checked_object(pairs: list[tuple[str, object]]) -> Json:
    """`json` would keep only the last of two equal keys, and the first may hold the deny rules."""
    data: Json = {}
    for key, value in pairs:
        key.encode()  # A key that is not valid Unicode is refused, because pydantic could not report it as unknown.
        if key in data and data[key] != value:
            raise ValueError(f'"{key}" is set twice in one object')
        data[key] = value
    return data


@contextmanager
def editing_json(path: Path) -> Iterator[Json]:
    """Yields the file's object under a lock and saves it afterwards. A file that does not parse is left alone."""
    from filelock import FileLock

    try:
        make_private_folder(path.parent)
        with FileLock(lock_path(path), timeout=LOCK_SECONDS, mode=PRIVATE_FILE):
            data = read_json(path)
            yield data
            write_private(path, json.dumps(data, indent=2, ensure_ascii=False).encode(errors="replace") + b"\n")
    except OSError as error:
        advice = "Check that its folder can be written and has room, and try again."
        raise TianshuError(f"Cannot save {path}: {error.strerror or error}. It is unchanged. {advice}") from None


def lock_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.lock")


def merged(base: Json, override: Json) -> Json:
    """Objects merge key by key; anything else is replaced."""
    result = dict(base)
    for key, value in override.items():
        both_objects = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if both_objects else value
    return result
