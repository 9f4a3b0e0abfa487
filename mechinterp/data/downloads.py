"""Public archives, fetched once into the user's cache and checked."""

import shutil
import sys
import tarfile
from functools import partial
from pathlib import Path

from filelock import FileLock

from ..errors import UsageError
from ..machine import format_bytes


def download(url: str, checksum: str, name: str) -> Path:
    """Fetch a tar archive once into the user's cache, and unpack it.

    Args:
        url: the archive's address.
        checksum: as in "sha256:…" or "md5:…". An archive with another is refused, and is not kept.
        name: its file name in the cache.

    Returns:
        The folder that it was unpacked into.
    """
    import pooch

    cache = Path(pooch.os_cache("mechinterp"), "data")
    if not (cache / name).exists():
        print(f"Downloading {url} into {cache}", file=sys.stderr, flush=True)
    folder = cache / f"{name}.files"
    try:
        pooch.retrieve(url, checksum, name, cache, processor=partial(_unpack, folder))
    except UsageError:
        raise
    except (OSError, ValueError, EOFError, tarfile.TarError) as error:
        raise UsageError(
            f"Could not download {url}: {error}\nFetch it yourself, unpack it, and give its path."
        ) from error
    return folder


def _unpack(folder: Path, archive: str, action: str, _: object) -> None:
    """Aside, and then renamed, so that a kill leaves no folder with a file cut short."""
    import pooch

    aside = folder.with_suffix(".partial")
    if action == "fetch" and _is_whole(folder, archive):
        return  # with no lock, since a shared cache may be read-only
    with FileLock(folder.with_suffix(".lock")), tarfile.open(archive) as members:
        if action == "fetch" and _is_whole(folder, archive):
            return  # another process has just unpacked it
        shutil.rmtree(aside, ignore_errors=True)
        size, free = 0, shutil.disk_usage(folder.parent).free
        for member in members:
            size += member.size
            if size > free:
                raise UsageError(
                    f"{archive} unpacks to over the limit of {format_bytes(free)}, which is the "
                    "space that is free on its disk."
                )
        pooch.Untar(extract_dir=aside.name)(archive, "download", None)
        shutil.rmtree(folder, ignore_errors=True)
        aside.rename(folder)


def _is_whole(folder: Path, archive: str) -> bool:
    with tarfile.open(archive) as members:
        files = ((folder / member.name, member.size) for member in members if member.isfile())
        return all(file.is_file() and file.stat().st_size == size for file, size in files)
