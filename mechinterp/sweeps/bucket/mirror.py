"""A local folder that mirrors an address. All work is done in it, as in any other folder."""

import contextlib
import shutil
import sys
import threading
import time
import uuid
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...errors import RunError, UsageError, listing
from ...machine import cache_folder, format_bytes
from ...progress import Progress
from ..origins.digests import digest
from ..store.folder import Folder
from ..store.group import GroupProgress, RunGroup
from .groups import GroupTransfer
from .heartbeats import SECONDS_BETWEEN_BEATS, Heartbeats
from .objects import Bucket, BucketError, in_parallel, with_retries
from .outputs import Outputs
from .records import SWEEP, Records, ReplacedError

_SECONDS_BETWEEN_UPLOADS = 2.0
_BYTES_WORTH_A_LINE = 50_000_000


@dataclass(frozen=True)
class MirroredGroup(RunGroup):
    """Its checkpoints stay in the bucket until they are needed."""

    mirror: "Mirror" = field(compare=False, kw_only=True)

    def fetch(self, steps: Iterable[int], progress: GroupProgress) -> None:
        for step in steps:
            if not self.checkpoint(step).exists() or not self.is_whole(step, progress):
                self.mirror.fetch(self, step, progress.sizes.get(str(step), 0))

    def is_whole(self, step: int, progress: GroupProgress, *, by_size: bool = False) -> bool:
        is_here = self.checkpoint(step).exists()
        return not is_here or super().is_whole(step, progress, by_size=by_size)

    def has_writer(self) -> bool:
        return self.name in self.mirror.written_elsewhere or super().has_writer()


class Mirror(Folder):
    shares_locks = False

    def __init__(self, address: str) -> None:
        self._bucket = Bucket(address)
        home = cache_folder("buckets", digest(self._bucket.address, 12)).resolve()
        super().__init__(home / self._bucket.address.rpartition("/")[2])
        self._ledgers = home.with_suffix(".ledgers")
        self.shown = self._bucket.address
        self._local = Folder(self.path)
        self._heartbeats = Heartbeats(self._bucket, self.path)
        self._others: list[str] = []
        self._is_writable = self._is_uploading = False
        self.written_elsewhere: set[str] = set()

    def open(self) -> None:
        try:
            self._local.require_writable()
            self._local.require_locks()
        except UsageError as error:  # whose advice is for a folder that the user chose
            raise UsageError(
                f"{self.shown} needs a local copy, in a folder that can be written and has locks. "
                f"{self.path} is not one: {error.__cause__}. Set XDG_CACHE_HOME to another."
            ) from error
        try:
            try:
                with_retries(self._pull, once=True)
            except ReplacedError:
                self._start_afresh()
                with_retries(self._pull, once=True)
        except BucketError as error:
            raise UsageError(
                f"Cannot read {self.shown}: {error}. Check the address and your credentials."
            ) from error
        if any(not group.has_writer() for group in self._unsent_groups()):
            warnings.warn(
                f"{self.shown} lacks work that is in {self.path}. `run` or `plot` uploads it.",
                stacklevel=1,
            )

    def group(self, *arguments: Any, **options: Any) -> RunGroup:
        return MirroredGroup(**vars(super().group(*arguments, **options)), mirror=self)

    def groups(self) -> list[RunGroup]:
        """Without those whose runs left sweep.json when two hosts wrote it at the same moment."""
        groups = super().groups()
        known = {run.id for run in self.read_sweep().runs} if groups else set()
        return [group for group in groups if known.issuperset(group.run_ids)]

    def require_free_or_ours(self) -> None:
        if self._others:
            raise UsageError(
                f"{self.shown} holds other files ({listing(self._others, most=3)}) "
                "and no sweep. Choose a new or empty folder."
            )

    def require_writable(self) -> None:
        """Try to write and to remove: a role can grant either alone."""
        if self._is_writable:
            return
        name = f".probe-{uuid.uuid4().hex}"
        try:
            with_retries(lambda: self._bucket.write(name, b""), once=True)
            with_retries(lambda: self._bucket.remove(name), once=True)
        except BucketError as error:
            raise UsageError(
                f"Cannot write to {self.shown}: {error}. Check the address and your credentials."
            ) from error
        self._is_writable = True

    def fetch(self, group: RunGroup, step: int, size: int) -> None:
        if size > _BYTES_WORTH_A_LINE:
            print(f"Downloading {format_bytes(size)}: {group.name}, step {step:,}", file=sys.stderr)
        try:
            with_retries(lambda: self._transfer(group).fetch(step))
        except BucketError as error:
            raise RunError(f"Cannot download a checkpoint from {self.shown}: {error}.") from error

    def refresh(self) -> None:
        with contextlib.suppress(BucketError):  # what was read before still holds
            self._pull()

    @contextlib.contextmanager
    def uploading(self, *, outputs: bool = True, show_progress: bool = True) -> Iterator[None]:
        if self._is_uploading:  # as when a figure takes a measure
            yield
            return
        if self._records().is_unsent():  # now, so that a clash of sweeps is found before any work
            self._upload_or_raise(lambda: self._records().push())
        try:
            with self._in_the_background():
                yield
        except Exception:
            try:
                self._upload_or_raise(lambda: self._push(outputs, show_progress))
            except (RunError, UsageError) as error:  # the first error is the one to raise
                print(error, file=sys.stderr)
            raise
        except BaseException:  # an interrupt, which must not claim that all is saved
            self._upload_or_raise(lambda: self._push(outputs, show_progress))
            raise
        self._upload_or_raise(lambda: self._push(outputs, show_progress))

    @contextlib.contextmanager
    def _in_the_background(self) -> Iterator[None]:
        done = threading.Event()
        loops = self._push_meanwhile, self._beat
        threads = [threading.Thread(target=loop, args=[done]) for loop in loops]
        self._is_uploading = True
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._is_uploading = False
            done.set()
            for thread in threads:
                thread.join()

    def _pull(self) -> None:
        listed = self._bucket.versions()
        self._records().pull(listed)
        tops = {name.partition("/")[0] for name in listed if not name.startswith(".")}
        self._others = [] if SWEEP in listed or self.exists() else sorted(tops)
        behind = self._groups_behind(listed)
        with Progress("Downloading", len(behind), show=len(behind) > 8) as bar:

            def pull(transfer: GroupTransfer) -> None:
                transfer.pull()
                bar.advance(1)

            in_parallel(pull, behind)
        if self.exists():
            self._outputs().pull(listed)
        self.written_elsewhere = {
            group.name
            for group in self._local.groups()
            if group.read_progress().running and self._heartbeats.is_alive_elsewhere(group.name)
        }

    def _push(self, outputs: bool, show_progress: bool) -> None:
        self._push_groups(self._unsent_groups(), show_progress)
        if outputs and self.exists() and self._outputs().is_unsent():
            listed = self._bucket.versions()
            # Where another machine has drawn them since, from later work, its outputs stay.
            if not (self._outputs().is_behind(listed) and self._groups_behind(listed)):
                self._outputs().push(listed)

    def _push_groups(self, groups: list[RunGroup], show_progress: bool) -> None:
        def send_records() -> None:
            if self._records().is_unsent():
                self._records().push()

        def push(group: RunGroup) -> None:
            if group.has_writer():
                self._heartbeats.send(group.name)
            self._transfer(group).push(send_records)
            if not group.read_progress().running:
                self._heartbeats.stop(group.name)
            bar.advance(1)

        if groups or self._records().is_unsent():
            self._records().push()  # which also looks at what other hosts have written
        self.written_elsewhere -= {group.name for group in groups}
        with Progress("Uploading", len(groups), show=show_progress and bool(groups)) as bar:
            in_parallel(push, groups)

    def _push_meanwhile(self, done: threading.Event) -> None:
        """Training never waits for this. Saves that come faster than uploads are skipped."""
        seconds, has_failed = _SECONDS_BETWEEN_UPLOADS, False
        while not done.wait(seconds):
            try:
                began = time.thread_time()
                groups = self._unsent_groups()
                # Looking through thousands of groups must not take the trainer's time.
                seconds = max(_SECONDS_BETWEEN_UPLOADS, 20 * (time.thread_time() - began))
                self._push_groups(groups, show_progress=False)
                has_failed = False
            except (RunError, UsageError, OSError) as error:
                if not has_failed:
                    message = f"An upload to {self.shown} failed, and is tried again: {error}"
                    print(message, file=sys.stderr)
                has_failed = True

    def _beat(self, done: threading.Event) -> None:
        """Apart from the uploads, one of which can take minutes."""
        while not done.wait(SECONDS_BETWEEN_BEATS):
            with contextlib.suppress(RunError, UsageError, OSError):
                for group in self._local.groups():
                    if group.read_progress().running and group.has_writer():
                        self._heartbeats.send(group.name)

    def _upload_or_raise(self, upload: Callable[[], None]) -> None:
        try:
            with_retries(upload)
        except RunError as error:
            raise RunError(
                f"{self.shown} is behind, as an upload failed: {error}.\nThe work is safe in "
                f"{self.path}. The same command on this machine uploads it."
            ) from error

    def _start_afresh(self) -> None:
        """The bucket has been emptied, or given to another sweep. Work that it never had stays."""
        if any(group.has_writer() for group in self._local.groups()):
            raise UsageError(f"{self.shown} was emptied or replaced while a process here trains.")
        if self._unsent_groups():
            aside = self._ledgers.with_name(f"{self.path.name}-{uuid.uuid4().hex[:8]}")
            self.path.rename(aside)
            message = f"{self.shown} was emptied or replaced. Work that it never had is in {aside}."
            warnings.warn(message, stacklevel=1)
        # The copy goes first, since without its ledgers it would count as new work.
        shutil.rmtree(self.path, ignore_errors=True)
        shutil.rmtree(self._ledgers)

    def _groups_behind(self, listed: Mapping[str, str]) -> list[GroupTransfer]:
        by_group: dict[str, dict[str, str]] = defaultdict(dict)
        for name, version in listed.items():
            group, _, inside = name.removeprefix("batches/").partition("/")
            by_group[group][inside] = version
        transfers = {group.name: self._transfer(group) for group in self._local.groups()}
        return [each for name, each in transfers.items() if each.is_behind(by_group[name])]

    def _unsent_groups(self) -> list[RunGroup]:
        return [group for group in self._local.groups() if self._transfer(group).is_unsent()]

    def _transfer(self, group: RunGroup) -> GroupTransfer:
        local = RunGroup(group.path, group.run_ids, group.size)
        return GroupTransfer(self._bucket, self.path, self._ledgers / "groups", local)

    def _records(self) -> Records:
        return Records(self._bucket, self._local, self._ledgers / "records")

    def _outputs(self) -> Outputs:
        return Outputs(self._bucket, self._local, self._ledgers / "outputs")
