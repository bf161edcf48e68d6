"""Updates Tianshu from the server that it was installed from."""

import asyncio
import sys
from importlib.metadata import distribution
from pathlib import Path

from filelock import FileLock
from packaging.version import Version

import tianshu_tui
from tianshu_tui.network.client import http_client, httpx
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.release import building
from tianshu_tui.release.installation import Installation, current, prune, running
from tianshu_tui.release.manifest import Manifest, check_wheel, verify_manifest
from tianshu_tui.remote.account import fetch


def installed() -> Installation:
    """Returns the installation that the command points to now, which may be newer than this process."""
    if not (own := running()):
        raise TianshuError(_manual_update_advice())
    return current(own.folder.parent, own.command) or own


def newer_release(old: Installation) -> Manifest | None:
    manifest = verify_manifest(asyncio.run(fetch(dict, f"{old.url}/releases/latest/manifest")), old.key)
    if Version(manifest.version) < Version(old.version):
        raise TianshuError(
            f"{old.url} offers {manifest.version}, which is older than the installed {old.version}. "
            "A downgrade is refused. To go back on purpose, run the install script again."
        )
    return manifest if Version(manifest.version) > Version(old.version) else None


def update(*, staged: bool = False) -> Installation | None:
    """Returns None if there is nothing newer. It takes a lock, since several workers may share an installation."""
    versions = installed().folder.parent
    with FileLock(versions.with_name("update.lock")):
        old = installed()
        if old.is_current:
            prune(versions)
        if not (manifest := newer_release(old)):
            return None
        check_wheel(wheel := asyncio.run(_download(old.url, manifest)), manifest)
        return building.install(
            wheel,
            manifest.version,
            versions=versions,
            command=old.command,
            url=old.url,
            key=old.key,
            uv=old.uv,
            staged=staged,
        )


async def _download(url: str, manifest: Manifest) -> bytes:
    wheel = bytearray()
    try:
        async with http_client() as client, client.stream("GET", f"{url}/releases/{manifest.version}/wheel") as reply:
            if reply.status_code != 200:
                raise httpx.HTTPError(f"HTTP {reply.status_code}")
            async for chunk in reply.aiter_bytes():
                wheel += chunk
                if len(wheel) > manifest.size:  # The checksum will fail whatever follows.
                    break
    except httpx.HTTPError as error:
        raise TianshuError(f"Cannot download {manifest.version} from {url} ({error}). Try again.") from None
    return bytes(wheel)


def _manual_update_advice() -> str:
    prefix, source = Path(sys.prefix), Path(tianshu_tui.__file__).parents[1]
    if (source / "pyproject.toml").exists():
        return f"This Tianshu runs from a source checkout. Update it with `git pull` in {source}."
    if (prefix / "pipx_metadata.json").exists():
        return "pipx installed this Tianshu. Update it with `pipx reinstall tianshu-tui`."
    if (prefix / "uv-receipt.toml").exists():
        return "uv installed this Tianshu. Update it with `uv tool upgrade --reinstall tianshu-tui`."
    manager = (distribution(building.DISTRIBUTION).read_text("INSTALLER") or "").strip() or "A package manager"
    commands = {"pip": f"{sys.executable} -m pip install", "uv": f"uv pip install --python {sys.executable}"}
    how = f"`{commands[manager]} WHEEL`, naming the newer wheel" if manager in commands else "the same tool"
    return f"{manager} installed this Tianshu. Update it with {how}."
