"""Variables of a MAT file, whose size is checked before they are decompressed."""

import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...errors import UsageError
from ...machine import format_bytes

MAX_BYTES = 1_000_000_000
_HEADER_BYTES = 128
_COMPRESSED = 15


def read_mat(file: Path, wanted: re.Pattern[str]) -> dict[str, Any]:
    """The variables whose names match. Others, such as a raw trace, are passed over."""
    from scipy import io

    try:
        names = [name for name, _, _ in io.whosmat(file)]
        if io.matlab.matfile_version(file)[0] == 1:  # version 4 has no compression
            sizes = zip(names, _unpacked_sizes(file), strict=False)
            require_bytes(sum(size for name, size in sizes if wanted.fullmatch(name)))
        kept = list(filter(wanted.fullmatch, names))
        return dict(io.loadmat(file, variable_names=kept, simplify_cells=True))
    except UsageError:
        raise
    except NotImplementedError as error:
        raise UsageError("It is a MAT file of version 7.3. Save it with -v7.") from error
    except Exception as error:  # a damaged file raises all kinds
        raise UsageError(f"It is not a readable MAT file: {str(error)[:150]}") from error


def require_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise UsageError(
            f"It expands to {format_bytes(size)}, over the limit of {format_bytes(MAX_BYTES)} for "
            "a neuron. Save fewer bins."
        )


def _unpacked_sizes(file: Path) -> Iterator[int]:
    """Each variable begins with its type and size, and so does the content of a compressed one."""
    with file.open("rb") as stream:
        tag = struct.Struct("<II" if stream.read(_HEADER_BYTES).endswith(b"IM") else ">II")
        while head := stream.read(tag.size):
            kind, size = tag.unpack(head)
            end = stream.tell() + size
            if kind == _COMPRESSED:
                _, size = tag.unpack(zlib.decompressobj().decompress(stream.read(1024), tag.size))
            yield size
            stream.seek(end)
