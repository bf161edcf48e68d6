"""Guesses from a file's path whether it belongs to the front end or the back end."""

from pathlib import PurePath

from tianshu_tui.protocol.modes import Focus

_FOLDERS = {
    **dict.fromkeys(("frontend", "client", "web", "ui", "components", "styles", "static", "public"), Focus.FRONTEND),
    **dict.fromkeys(("backend", "server", "api", "db", "database", "migrations"), Focus.BACKEND),
}
_SUFFIXES = {
    **dict.fromkeys(["html", "css", "scss", "sass", "less", "jsx", "tsx", "vue", "svelte", "astro"], Focus.FRONTEND),
    **dict.fromkeys(["py", "go", "rs", "java", "rb", "php", "cs", "ex", "sql", "prisma"], Focus.BACKEND),
}


def side_of(path: PurePath) -> Focus | None:
    """The path is relative to the project. None for what both sides share, such as a README."""
    folders = [name.lower() for name in path.parts[:-1]]
    explicit = next((Focus(name) for name in folders if name in (Focus.FRONTEND, Focus.BACKEND)), None)
    by_folder = next((_FOLDERS[name] for name in folders if name in _FOLDERS), None)
    return explicit or _SUFFIXES.get(path.suffix[1:].lower()) or by_folder
