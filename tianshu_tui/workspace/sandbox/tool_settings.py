"""Copies the settings files that may hold logins, without them. Their tools stop if they cannot read these files."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

from tianshu_tui.workspace.sandbox.environment import NPM_LOGIN
from tianshu_tui.workspace.sandbox.repositories import read_small

_MAVEN_SETTINGS = ".m2/settings.xml"
# A property can have any name, so none is known to be harmless.
_MAVEN_LOGINS = ("servers", "proxies", "properties")
_GRADLES_OWN = re.compile(r"(?im)^(?!.*(?:pass|secret|token|key|proxy|@|\\\r?$))org\.gradle\.(?!project\.).*\n?")


def copy_without_logins(home: Path, folder: Path) -> dict[Path, Path]:
    """Writes the copies into the folder, and maps each real file to its copy."""
    cleaners = {".npmrc": _npm, _MAVEN_SETTINGS: _maven, ".gradle/gradle.properties": _gradle}
    copies = {}
    for name, clean in cleaners.items():
        if os.path.isfile(real := home / name):
            copies[real] = folder / real.name.lstrip(".")
            copies[real].write_bytes(os.fsencode(clean(read_small(real))))
    return copies


def maven_registries(home: Path) -> list[str]:
    """The addresses of the mirrors and repositories in the user's settings."""
    return [url.text or "" for url in _parse_maven(read_small(home / _MAVEN_SETTINGS)).iter("url")]


def _npm(text: str) -> str:
    return NPM_LOGIN.sub("", text)


def _gradle(text: str) -> str:
    return "".join(_GRADLES_OWN.findall(text))


def _maven(text: str) -> str:
    return ElementTree.tostring(_parse_maven(text), encoding="unicode")


def _parse_maven(text: str) -> ElementTree.Element:
    """The parser drops comments, which often hold an old password."""
    try:
        settings = ElementTree.fromstring(os.fsencode(text))
    except (ElementTree.ParseError, ValueError, LookupError):
        return ElementTree.Element("settings")
    settings.attrib.clear()
    for element in list(settings.iter()):
        element.tag = element.tag.rpartition("}")[2]
        element.text = re.sub(r"://[^/\s]*@", "://", element.text or "")
        element[:] = [child for child in element if child.tag.rpartition("}")[2] not in _MAVEN_LOGINS]
    return settings
