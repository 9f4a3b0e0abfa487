"""outputs.json: the checksum and the origin of each file that is derived from the groups."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from ..origins.origin import Origin, changes
from ..origins.source import source_of
from .checksums import CheckedJson, DamageError, checksum
from .folder import Folder


def with_code(of_runs: Origin, code: object) -> Origin:
    """The origin of an output that these functions make from the runs."""
    return {**of_runs, "the code": {"source": [source_of(code).text_and_data]}}


class OutputsRecord:
    """A file that it does not list is not checked: it is being written, or is from before."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.file = CheckedJson(folder.path / "outputs.json", has_spare=False)

    @contextlib.contextmanager
    def writing(self, origins: Mapping[str, Origin]) -> Iterator[None]:
        """Around the writing of these files. Those that then exist are recorded."""
        with self._folder.lock():
            entries = self._entries()
            others = {name: entry for name, entry in entries.items() if name not in origins}
            if others != entries:
                self.file.write({"files": others})
            try:
                yield
            except Exception:  # any that was replaced meanwhile will show as damaged
                self.file.write({"files": entries})
                raise
            written = {
                name: {"content": checksum(self._folder.path / name), "origin": origin}
                for name, origin in origins.items()
                if (self._folder.path / name).exists()
            }
            self.file.write({"files": dict(sorted((others | written).items()))})

    def origins(self) -> dict[str, Origin]:
        return {name: entry["origin"] for name, entry in self._entries().items()}

    def is_current(self, name: str, present: Origin) -> bool:
        stored = self.origins().get(name)
        return stored is not None and name not in self.damaged() and not changes(stored, present)

    def damaged(self) -> list[str]:
        entries = self._entries()
        # A folder from someone else must not make us read other files.
        inside = [name for name in entries if self._is_inside(name)]
        found = [n for n in inside if checksum(self._folder.path / n) != entries[n]["content"]]
        return found if not found or entries == self._entries() else []  # else a writer is at work

    def _is_inside(self, name: str) -> bool:
        return (self._folder.path / name).resolve().is_relative_to(self._folder.path)

    def _entries(self) -> dict[str, Any]:
        try:
            return dict(self.file.read()["files"])
        except DamageError:
            return {}
