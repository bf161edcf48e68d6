"""Publishes and serves signed releases and their install scripts. They hold no secret, so they need no sign-in."""

import shlex
from pathlib import Path

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import PlainTextResponse
from jinja2 import Environment, PackageLoader
from packaging.version import Version
from sqlalchemy import Connection, insert, select

from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.release.manifest import MAX_WHEEL_BYTES, embedded_version, public_hex, sign_manifest, signing_key
from tianshu_tui.server.context import Origin, ThisReplica
from tianshu_tui.server.schema import releases

NO_RELEASE = "This server has no such release. Its operator publishes one with: tianshu admin release WHEEL"

_SCRIPTS = Environment(loader=PackageLoader("tianshu_tui.server", "templates/install"), keep_trailing_newline=True)
_SCRIPTS.filters.update(sh=shlex.quote, powershell=lambda text: "'" + text.replace("'", "''") + "'")
_NO_CACHE_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

router = APIRouter()


def publish(db: Connection, file: Path, key_file: Path, *, new_key: bool) -> Json:
    """Returns the manifest. Publishing the latest release again changes nothing."""
    if file.stat().st_size > MAX_WHEEL_BYTES:
        raise TianshuError(f"{file} is over the limit of {MAX_WHEEL_BYTES >> 20} MB. Is it a wheel of Tianshu?")
    wheel = file.read_bytes()
    version, latest = embedded_version(wheel), _find_manifest(db, "latest")
    if latest and not new_key and not (key_file.exists() and public_hex(signing_key(key_file)) == latest["key"]):
        raise TianshuError(
            f"Earlier releases were signed with a key that is not in {key_file}. Copy that key there. "
            "If it is lost, pass --new-key; every machine must then run the install script again."
        )
    manifest = sign_manifest(wheel, version, signing_key(key_file))
    if manifest == latest:
        return manifest
    if latest and Version(version) <= Version(latest["version"]):
        raise TianshuError(
            f"The latest release is {latest['version']}, so no machine would update to this {version}. "
            "Raise __version__ in tianshu_tui/__init__.py, and build the wheel again."
        )
    db.execute(insert(releases).values(version=version, manifest=manifest, wheel=wheel))
    return manifest


@router.get("/releases/{version}/manifest")
async def release_manifest(version: str, replica: ThisReplica, response: Response) -> Json:
    """A release's checksum and signature. The version may be `latest`."""
    if not (manifest := await replica.database.run(_find_manifest, version)):
        raise HTTPException(404, NO_RELEASE)
    response.headers.update(_NO_CACHE_HEADERS)
    return manifest


@router.get("/releases/{version}/wheel")
async def release_wheel(version: str, replica: ThisReplica) -> Response:
    """The wheel that the version's manifest describes."""
    query = select(releases.c.wheel).where(releases.c.version == version)
    if not (version.isprintable() and (wheel := await replica.database.run(lambda db: db.scalar(query)))):
        raise HTTPException(404, NO_RELEASE)
    return Response(wheel, media_type="application/zip")


@router.get("/install.sh")
async def install_on_unix(replica: ThisReplica, origin: Origin) -> Response:
    """Installs the latest release on Linux or macOS."""
    return _script("install.sh", origin, await replica.database.run(_find_manifest, "latest"))


@router.get("/install.ps1")
async def install_on_windows(replica: ThisReplica, origin: Origin) -> Response:
    """Installs the latest release on Windows."""
    return _script("install.ps1", origin, await replica.database.run(_find_manifest, "latest"))


def _script(name: str, origin: str, manifest: Json | None) -> Response:
    """Serves a script even when there is no release, because a shell with empty input reports success."""
    text = _SCRIPTS.get_template(name).render(url=origin, version=manifest["version"] if manifest else "")
    return PlainTextResponse(text, headers=_NO_CACHE_HEADERS)


def _find_manifest(db: Connection, version: str) -> Json | None:
    query = select(releases.c.manifest).order_by(releases.c.id.desc()).limit(1)
    if version != "latest":
        query = query.where(releases.c.version == version)
    return db.scalar(query) if version.isprintable() else None
