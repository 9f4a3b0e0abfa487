"""The tables, figures and report, to and from the bucket. `plot` can always make them again."""

import re
from collections.abc import Mapping
from pathlib import Path

from ..store.folder import Folder
from .ledger import Ledger
from .objects import Bucket, in_parallel

_RECORD = "outputs.json"
_OUTPUT = re.compile(
    r"runs\.csv|(about|summary|claims|figures|outputs)\.json|report\.html|figures/\w+\.(png|pdf)"
)


class Outputs:
    """outputs.json goes first and comes back last, so a cut never looks like damage."""

    def __init__(self, bucket: Bucket, folder: Folder, home: Path) -> None:
        self._bucket, self._folder = bucket, folder
        self._ledger = Ledger(bucket, folder.path, home)

    def is_behind(self, listed: Mapping[str, str]) -> bool:
        return any(self._ledger.changed_there(n, listed.get(n)) for n in self._names(listed))

    def is_unsent(self) -> bool:
        return any(map(self._ledger.changed_here, self._names({})))

    def pull(self, listed: Mapping[str, str]) -> None:
        ledger = self._ledger
        is_lost = _RECORD in listed and not (self._folder.path / _RECORD).exists()
        if not is_lost and not self.is_behind(listed):
            return
        with ledger.transferring(), self._folder.lock():
            ledger.take(_RECORD, None)
            in_parallel(lambda name: ledger.take(name, listed.get(name)), self._differing(listed))
            ledger.take(_RECORD, listed.get(_RECORD))

    def push(self, listed: Mapping[str, str]) -> None:
        ledger = self._ledger
        with ledger.transferring():
            with self._folder.lock():
                names = [*self._differing(listed), _RECORD]
                present = [name for name in names if (self._folder.path / name).exists()]
                for name in present:
                    ledger.hold(name)
            for name in [_RECORD, *(name for name in names if name not in present)]:
                self._bucket.remove(name)
                ledger.forget(name)
            in_parallel(ledger.send, set(present) - {_RECORD})
            if _RECORD in present:
                ledger.send(_RECORD)

    def _differing(self, listed: Mapping[str, str]) -> list[str]:
        return [
            name
            for name in sorted(self._names(listed) - {_RECORD})
            if self._ledger.changed_there(name, listed.get(name)) or self._ledger.changed_here(name)
        ]

    def _names(self, listed: Mapping[str, str]) -> set[str]:
        root = self._folder.path
        files = [*root.glob("*.*"), *root.glob("figures/*")]
        local = [file.relative_to(root).as_posix() for file in files]
        return set(filter(_OUTPUT.fullmatch, [*listed, *local, *self._ledger.names()]))
