"""Public archives, fetched once into the user's cache and checked."""

import sys
from pathlib import Path

from ..errors import UsageError


def download(url: str, checksum: str, name: str) -> Path:
    """The folder that a tar archive was unpacked into. `checksum` is as in "sha256:…" or "md5:…".

    An archive with another checksum is refused, and is not kept.
    """
    import pooch

    cache = Path(pooch.os_cache("mechinterp"), "data")
    if not (cache / name).exists():
        print(f"Downloading {url} into {cache}", file=sys.stderr, flush=True)
    try:
        pooch.retrieve(
            url, checksum, name, cache, processor=pooch.Untar(extract_dir=f"{name}.files")
        )
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Could not download {url}: {error}\nFetch it yourself, unpack it, and give its path."
        ) from error
    return cache / f"{name}.files"
