"""Caches Pygments lexers. Loading one is slow, so code is drawn plain until a thread has loaded those `requested`."""

from typing import Any

requested: set[str] = set()
_loaded: dict[str, Any] = {"": None}


def lexer_if_loaded(language: str) -> Any:
    """Returns None, and requests the lexer, if it is not loaded yet. An unknown language always gives None."""
    if language not in _loaded:
        requested.add(language)
    return _loaded.get(language)


def load(*languages: str) -> None:
    from pygments.lexers import get_all_lexers, get_lexer_by_name

    for language in set(languages) - _loaded.keys():
        # Asking Pygments for a name that it lacks makes it search every installed package.
        known = any(language.lower() in aliases for _, aliases, _, _ in get_all_lexers(plugins=False))
        _loaded[language] = get_lexer_by_name(language, stripnl=False, ensurenl=False) if known else None
    requested.difference_update(languages)
