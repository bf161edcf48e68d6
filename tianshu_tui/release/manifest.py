"""Signs and verifies a release's manifest, which gives the wheel's version, size and checksum."""

import hashlib
import io
import json
import re
import zipfile
import zlib
from email import message_from_bytes
from pathlib import Path
from typing import Annotated

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Meta, convert
from msgspec.structs import asdict
from packaging.version import VERSION_PATTERN, Version

from tianshu_tui.base.atomic_write import write_private
from tianshu_tui.base.text import escape_controls
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.release.building import DISTRIBUTION

FORMAT_VERSION = 1
MAX_WHEEL_BYTES = 50 * 1024 * 1024


class Manifest(Value):
    """The JSON form also has a `signature`, which covers all other keys, including those unknown to this version."""

    format: Annotated[int, Meta(ge=FORMAT_VERSION, le=FORMAT_VERSION)]
    version: Annotated[str, Meta(pattern=rf"(?ix)\A{VERSION_PATTERN}\Z")]
    sha256: str
    size: Annotated[int, Meta(le=MAX_WHEEL_BYTES)]
    key: str  # The installer pins this key. An update never reads it.


def sign_manifest(wheel: bytes, version: str, key: Ed25519PrivateKey) -> Json:
    fields = asdict(Manifest(FORMAT_VERSION, version, hashlib.sha256(wheel).hexdigest(), len(wheel), public_hex(key)))
    return {**fields, "signature": key.sign(_signed_bytes(fields)).hex()}


def verify_manifest(document: Json, pinned_key: str) -> Manifest:
    try:
        signature = bytes.fromhex(str(document.get("signature")))
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(pinned_key)).verify(signature, _signed_bytes(document))
    except (InvalidSignature, ValueError):
        raise TianshuError(
            "The release's signature does not match the key that was pinned at installation, so nothing was "
            "installed. Tell the server's operator. If they have changed the key, run the install script again."
        ) from None
    try:
        return convert(document, Manifest)
    except ValueError as error:
        raise TianshuError(f"This version cannot read the manifest ({error}). Run the install script again.") from None


def check_wheel(wheel: bytes, manifest: Manifest) -> None:
    advice = "so it was not installed. Tell the server's operator."
    if hashlib.sha256(wheel).hexdigest() != manifest.sha256:
        raise TianshuError(f"The wheel of {manifest.version} does not match its SHA-256 checksum, {advice}")
    if (version := embedded_version(wheel)) != manifest.version:
        raise TianshuError(f"Release {manifest.version} holds version {escape_controls(version)}, {advice}")


def embedded_version(wheel: bytes) -> str:
    try:
        with zipfile.ZipFile(io.BytesIO(wheel)) as archive:
            [name] = (name for name in archive.namelist() if re.fullmatch(rf"{DISTRIBUTION}-[^/]+/METADATA", name))
            declared = str(Version(str(message_from_bytes(archive.read(name))["Version"])))
            [version] = re.findall(r'(?m)^__version__ = "(.*)"', archive.read(f"{DISTRIBUTION}/__init__.py").decode())
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, RuntimeError, ValueError):
        raise TianshuError(
            "That is not a wheel of Tianshu. `uv build --wheel` makes one in its source folder."
        ) from None
    if version != declared:
        raise TianshuError(
            escape_controls(f"The wheel's metadata has version {declared} and its code {version}. Make them agree.")
        )
    return declared


def signing_key(file: Path) -> Ed25519PrivateKey:
    """Loads the private key, and generates one if the file is missing."""
    if not file.exists():
        encoding = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        write_private(file, Ed25519PrivateKey.generate().private_bytes(*encoding))
    try:
        key = serialization.load_pem_private_key(file.read_bytes(), None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise TianshuError(f"{file} is not an unencrypted Ed25519 key in PEM form. Restore it from your backup.")
    return key


def public_hex(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def _signed_bytes(document: Json) -> bytes:
    fields = {name: value for name, value in document.items() if name != "signature"}
    return json.dumps(fields, sort_keys=True, separators=(",", ":")).encode()
