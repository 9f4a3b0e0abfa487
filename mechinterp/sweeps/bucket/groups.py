"""One group's files, to and from the bucket. There too, progress.json commits a save."""

import contextlib
import dataclasses
import os
import re
import shutil
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from filelock import Timeout

from ..origins.digests import digest
from ..store.checksums import are_arrays_whole
from ..store.group import GroupProgress, RunGroup
from .ledger import Ledger
from .objects import Bucket, in_parallel

_PROGRESS, _CURVES = "progress.json", "curves.npz"
_SENDING = "the progress last sent"
_RESULT = re.compile(r"curves\.npz|measures/\w+\.npz")
_OF_CHECKPOINT = re.compile(r"checkpoints/([0-9]+)/.+")


class GroupTransfer:
    """The side that has changed wins. If both have, the one that has come further does."""

    def __init__(self, bucket: Bucket, folder: Path, home: Path, group: RunGroup) -> None:
        self._bucket, self._group, self._part = bucket, group, f"batches/{group.name}/"
        self._ledger = Ledger(bucket, folder, home / group.name, self._part)

    def is_behind(self, listed: Mapping[str, str]) -> bool:
        names = {*filter(_RESULT.fullmatch, listed), _PROGRESS}
        if any(self._ledger.changed_there(name, listed.get(name)) for name in names):
            return True
        is_lost = _PROGRESS in listed and not self._group.progress_file.exists()
        return is_lost or not all(self._is_whole(name) for name in names - {_PROGRESS})

    def is_unsent(self) -> bool:
        is_new = not self._is_known(self._group.read_progress())
        return is_new or any(map(self._ledger.changed_here, self._whole_results()))

    def pull(self) -> None:
        """All but the checkpoints. A group that a process here is writing is left to it."""
        group, ledger = self._group, self._ledger
        if group.has_writer():
            return
        with contextlib.suppress(Timeout), ledger.transferring(), group.lock().acquire(timeout=0.2):
            version = self._bucket.version(self._part + _PROGRESS)
            ours, theirs = group.read_progress(), self._their_progress()
            if self._their_group.progress_file.damaged_files():
                where = f"{self._bucket.address}/{self._part}{_PROGRESS}"
                advice = "`run` restores it from a machine's copy, or else trains that group again."
                warnings.warn(f"{where} is damaged. {advice}", stacklevel=1)
                ledger.forget(_PROGRESS)  # ours is now the only record of the work, and goes up
            is_ours = not self._has_moved(theirs) or ours.rank > theirs.rank
            if not self._is_known(ours) and group.progress_file.exists() and is_ours:
                return
            listed = self._bucket.versions(self._part)  # after the progress, so none is older
            for name in filter(_RESULT.fullmatch, {*listed, *ledger.names(), _CURVES}):
                is_replaced = name == _CURVES and ledger.changed_here(name)
                is_changed = ledger.changed_there(name, listed.get(name))
                if name not in listed and ours == theirs:  # the bucket lost it, so ours goes up
                    ledger.forget(name)
                elif is_changed or is_replaced or not self._is_whole(name):
                    ledger.take(name, listed.get(name))
            self._adopt(ours, theirs, listed)
            ledger.note(_PROGRESS, version, _digest(theirs))
            ledger.forget(_SENDING)

    def fetch(self, step: int) -> None:
        """One checkpoint. If the bucket lacks it, its folder is left empty, and so damaged."""
        group, source = self._group, f"{self._part}checkpoints/{step}/"
        with self._ledger.transferring():
            target, new = group.checkpoint(step), self._ledger.scratch / "checkpoint"
            if target.exists() and group.is_whole(step, group.read_progress()):
                return  # another process has fetched it
            names = self._bucket.versions(source)
            in_parallel(lambda name: self._bucket.download(source + name, new / name), names)
            if names:
                shutil.rmtree(target, ignore_errors=True)
                target.parent.mkdir(exist_ok=True)
                new.rename(target)
            target.mkdir(parents=True, exist_ok=True)

    def push(self, send_records: Callable[[], None]) -> None:
        """`send_records` is called once it is fixed what goes up, which they must describe."""
        ledger = self._ledger
        with ledger.transferring():
            if not self.is_unsent():
                return  # another process has sent it
            theirs, listed = self._their_progress(), self._bucket.versions(self._part)
            ours, steps, results = self._hold(theirs, listed)
            if theirs.step > ours.step == 0 or (ours.step and not self._is_whole(_CURVES)):
                return  # it is about to be trained or merged anew, and the bucket's is better
            send_records()
            if not self._has_moved(theirs) or ours.rank > theirs.rank:
                self._commit(ours, theirs, steps, results, listed)
            elif ours.rank == theirs.rank:  # as when two machines add a measure each
                new = [name for name in results if not ledger.changed_there(name, listed.get(name))]
                in_parallel(ledger.send, set(new) - {_CURVES})
            else:
                self._yield()

    def _commit(
        self,
        ours: GroupProgress,
        theirs: GroupProgress,
        steps: Mapping[str, list[str]],
        results: list[str],
        listed: Mapping[str, str],
    ) -> None:
        ledger = self._ledger
        # A step that the bucket's progress names is replaced last, as a cut there damages it.
        for step in sorted(steps, key=lambda step: step in theirs.sizes):
            self._remove(_files_of(step, listed) - set(steps[step]))  # of an upload that was cut
            in_parallel(self._send_held, steps[step])
        latest = self._their_progress() if steps else theirs  # that may have taken a while
        if self._has_moved(latest) and latest.rank > ours.rank:
            self._yield()
            return
        # The curves must reach the committed step at every moment, also when that goes back.
        late = {_CURVES} & set(results) if ours.step < latest.step else set()
        in_parallel(ledger.send, set(results) - late)
        ledger.note(_SENDING, None, _digest(ours))
        ledger.save()
        self._send_held(_PROGRESS)
        in_parallel(ledger.send, late)
        # A later step that no progress has named may be another host's upload.
        saved = {match[1] for name in listed if (match := _OF_CHECKPOINT.fullmatch(name))}
        for step in saved - ours.sizes.keys():
            if int(step) <= ours.step or step in theirs.sizes:
                self._remove(_files_of(step, listed))
        ledger.note(_PROGRESS, self._bucket.version(self._part + _PROGRESS), _digest(ours))
        ledger.forget(_SENDING)

    def _hold(
        self, theirs: GroupProgress, listed: Mapping[str, str]
    ) -> tuple[GroupProgress, dict[str, list[str]], list[str]]:
        """One committed save, kept from its writer: the files of each step, and the results."""
        group, ledger = self._group, self._ledger
        held = dataclasses.replace(group, path=ledger.scratch / "held")
        while True:
            shutil.rmtree(held.path, ignore_errors=True)
            ours, steps = group.read_progress(), {}
            for step in ours.sizes:
                with contextlib.suppress(FileNotFoundError):  # it was retired meanwhile
                    files = filter(Path.is_file, group.checkpoint(int(step)).rglob("*"))
                    names = [file.relative_to(group.path).as_posix() for file in files]
                    is_same = ours.checksums.get(step) == theirs.checksums.get(step)
                    if names and not (is_same and _files_of(step, listed) == set(names)):
                        for name in names:
                            ledger.hold(name)
                        steps[step] = names
            results = [
                name
                for name in self._whole_results()
                if ledger.changed_here(name)
                or name not in listed
                or (name == _CURVES and ledger.changed_there(name, listed[name]))
            ]
            for name in results:
                ledger.hold(name)
            if ours == group.read_progress():
                break
        held.write_progress(ours)
        whole = {step: names for step, names in steps.items() if held.is_whole(int(step), ours)}
        return ours, whole, results

    def _adopt(self, ours: GroupProgress, theirs: GroupProgress, listed: Mapping[str, str]) -> None:
        group = self._group
        for folder in (group.path / "checkpoints").glob("[0-9]*"):
            is_same = ours.checksums.get(folder.name) == theirs.checksums.get(folder.name)
            if not is_same or folder.name not in theirs.sizes:
                shutil.rmtree(folder)
        if any(map(_OF_CHECKPOINT.fullmatch, listed)):
            (group.path / "checkpoints").mkdir(exist_ok=True)
        if ours != theirs:
            group.write_progress(theirs)
            if theirs.running:  # `status` says how long ago that was
                at = self._bucket.written_at(self._part + _PROGRESS)
                for file in (group.progress_file.path, group.progress_file.spare):
                    os.utime(file, (at, at))

    @property
    def _their_group(self) -> RunGroup:
        return dataclasses.replace(self._group, path=self._ledger.scratch / "theirs")

    def _their_progress(self) -> GroupProgress:
        theirs = self._their_group
        theirs.progress_file.path.unlink(missing_ok=True)
        self._bucket.download(self._part + _PROGRESS, theirs.progress_file.path)
        return theirs.read_progress()

    def _is_known(self, progress: GroupProgress) -> bool:
        return _digest(progress) == (self._ledger.content(_PROGRESS) or _digest(GroupProgress()))

    def _has_moved(self, theirs: GroupProgress) -> bool:
        """Whether another machine wrote it. An upload of ours may have arrived unanswered."""
        return not self._is_known(theirs) and _digest(theirs) != self._ledger.content(_SENDING)

    def _is_whole(self, result: str) -> bool:
        return are_arrays_whole(self._group.path / result)

    def _whole_results(self) -> list[str]:
        measures = [f"measures/{file.name}" for file in self._group.path.glob("measures/*.npz")]
        return list(filter(self._is_whole, [_CURVES, *measures]))

    def _send_held(self, name: str) -> None:
        self._bucket.upload(self._ledger.scratch / "held" / name, self._part + name)

    def _remove(self, names: Iterable[str]) -> None:
        in_parallel(self._bucket.remove, [self._part + name for name in names])

    def _yield(self) -> None:
        warnings.warn(
            f"Another machine has taken run group {self._group.name} further in "
            f"{self._bucket.address}, so this one's work on it is not uploaded.",
            stacklevel=1,
        )


def _files_of(step: str, names: Iterable[str]) -> set[str]:
    return {name for name in names if name.startswith(f"checkpoints/{step}/")}


def _digest(progress: GroupProgress) -> str:
    return digest(vars(progress))
