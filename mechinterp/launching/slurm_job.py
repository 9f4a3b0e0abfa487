"""What a Slurm job runs: one `mechinterp` command, which saves before the job is requeued."""

import contextlib
import signal
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from ..errors import RunError

WARNING_SECONDS = 90  # before the time limit; a shorter job is warned half way
_SECONDS_TO_SAVE = 60


class Command:
    """The command has a process of its own, so that a slow save cannot hold up the requeue."""

    def __init__(self, words: Sequence[str], seconds_to_save: float = _SECONDS_TO_SAVE) -> None:
        self._words, self._seconds_to_save = list(words), seconds_to_save
        self._process: subprocess.Popen[bytes] | None = None

    def __call__(self) -> None:
        # Slurm's warning is for submitit. Were it to reach the command, it would kill it unsaved.
        warned = signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        try:
            self._process = subprocess.Popen([sys.executable, "-m", "mechinterp", *self._words])
        finally:
            signal.signal(signal.SIGUSR2, warned)
        while not self._ends_within(1):
            pass
        if status := self._process.returncode:
            raise RunError(f"mechinterp exited with status {status}. Its message is above.")

    def checkpoint(self) -> Any:
        """submitit calls this, from a signal handler, on pre-emption and before a time-out."""
        from submitit.helpers import DelayedSubmission

        if self._process:
            self._process.terminate()
            if not self._ends_within(self._seconds_to_save):
                self._process.kill()
        return DelayedSubmission(Command(self._words, self._seconds_to_save))

    def _ends_within(self, seconds: float) -> bool:
        """A wait without a limit would hold a lock that the signal handler needs."""
        assert self._process
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode is not None
