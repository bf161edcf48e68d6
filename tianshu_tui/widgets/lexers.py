"""A lexer takes several frames to load, so code is drawn plain at first while a thread loads what is `wanted`."""

from typing import Any

wanted: set[str] = set()
_loaded: dict[str, Any] = {"": None}


def lexer_if_loaded(language: str) -> Any:
    """None until then, and for a language that Pygments does not know."""
    if language not in _loaded:
        wanted.add(language)
    return _loaded.get(language)


def load(*languages: str) -> None:
    from pygments.lexers import get_all_lexers, get_lexer_by_name

    for language in set(languages) - _loaded.keys():
        # Asking Pygments for a name that it lacks makes it search every installed package.
        known = any(language.lower() in aliases for _, aliases, _, _ in get_all_lexers(plugins=False))
        _loaded[language] = get_lexer_by_name(language, stripnl=False, ensurenl=False) if known else None
    wanted.difference_update(languages)
