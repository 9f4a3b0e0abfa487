"""Time and weigh a whole `mechinterp run`. Linux only."""

import os
import subprocess
import sys
import tempfile
import time


def measured_run(study: str, *flags: str) -> tuple[float, int]:
    """Seconds, and the peak of resident memory in bytes."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "mechinterp", "run", study, f"--out={out}", *flags]
        began = time.perf_counter()
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
    if status:
        raise SystemExit(f"This failed: {' '.join(command)}")
    return seconds, usage.ru_maxrss * 1024
