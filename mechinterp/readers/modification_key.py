"""Tell cheaply when an input has changed."""

import itertools
from os import PathLike
from pathlib import Path

_MOST_ENTRIES = 10_000


def file_stamp(path: str | PathLike[str]) -> int:
    """A number that changes when a file or a folder does, for a cache's key within one process.

    Args:
        path: the file, or a folder, whose first 10,000 entries are seen. An empty or missing path
            has a key too, so that its reader can report it.
    """
    source = Path(path).expanduser()
    entries = [source, *itertools.islice(source.rglob("*"), _MOST_ENTRIES)] if path else []
    found = [(each, each.stat()) for each in entries if each.exists()]
    return hash(tuple((each, stat.st_mtime_ns, stat.st_size) for each, stat in found))
