"""The entry point: run a command, and turn its outcome into an exit status."""

import os
import pkgutil
import sys
import warnings
from collections.abc import Sequence

from ..errors import RunError, UsageError
from . import garbage
from .parser import parse

# Each is imported only when it is given, so that the quick ones stay quick.
_COMMANDS = {
    "list": "quick:list_studies",
    "status": "quick:status",
    "run": "running:run",
    "launch": "running:launch",
    "analyze": "folders:analyze",
    "plot": "folders:plot",
    "report": "folders:report",
    "export": "folders:export",
    "merge": "folders:merge",
    "inspect": "inspecting:inspect_checkpoint",
    "new": "scaffold:new_experiment",
}


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        parsed = parse(sys.argv[1:] if arguments is None else arguments)
        with garbage.collected_seldom(), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            pkgutil.resolve_name(f"{__package__}.{_COMMANDS[parsed.command]}")(parsed)
        sys.stdout.flush()
    except UsageError as error:
        return _stop(2, f"error: {error}")
    except BrokenPipeError:  # as in `mechinterp status DIR | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (RunError, OSError) as error:
        return _stop(1, f"failed: {error}")
    except (KeyboardInterrupt, SystemExit) as signal:
        status = signal.code if isinstance(signal, SystemExit) else 130
        if status not in (129, 130, 143):
            raise
        return _stop(int(status), "interrupted. Progress is saved, and the same command resumes.")
    return 0


def _show_warning(message: object, *_: object, **__: object) -> None:
    print(f"mechinterp: warning: {message}", file=sys.stderr)


def _stop(status: int, message: str) -> int:
    try:
        print(f"mechinterp: {message}", file=sys.stderr, flush=True)
    except OSError:  # the terminal has closed
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    return status
