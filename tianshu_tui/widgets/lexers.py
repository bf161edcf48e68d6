"""Caches Pygments lexers. Loading one is slow, so code is drawn plain until a thread has loaded those `requested`."""

from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

requested: set[str] = set()
_loaded: dict[str, Any] = {"": None}
on_request: Callable[[], None] | None = None


def language_of(path: str) -> str:
    """Returns a stand-in for the name of the file's language. Files with the same suffix share one."""
    file = PurePosixPath(path)
    return f"/file{file.suffix}" if file.suffix else path and f"/{file.name}"


def lexer_if_loaded(language: str) -> Any:
    """Returns None, and requests the lexer, if it is not loaded yet. An unknown language always gives None."""
    if language not in _loaded:
        requested.add(language)
        if on_request:
            on_request()
    return _loaded.get(language)


def load(*languages: str) -> None:
    from pygments.lexers import find_lexer_class_for_filename, get_all_lexers, get_lexer_by_name

    for language in set(languages) - _loaded.keys():
        if language.startswith("/"):
            lexer: Any = find_lexer_class_for_filename(language[1:])
            _loaded[language] = lexer and lexer(stripnl=False, ensurenl=False)
            continue
        # Asking Pygments for a name that it lacks makes it search every installed package.
        known = any(language.lower() in aliases for _, aliases, _, _ in get_all_lexers(plugins=False))
        _loaded[language] = get_lexer_by_name(language, stripnl=False, ensurenl=False) if known else None
    requested.difference_update(languages)
