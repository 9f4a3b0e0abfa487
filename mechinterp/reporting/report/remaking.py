"""The commands that remake a page, to be given as they stand."""

import shlex
from collections.abc import Sequence

from ...sweeps.spec.sweep import IN_MEMORY
from .section import Section


def commands(sections: Sequence[Section]) -> list[str]:
    lines, folders = [], [f"runs/{section.name}" for section in sections]
    for section, folder in zip(sections, folders, strict=True):
        if section.sweep.study == IN_MEMORY:
            lines.append(f"# Your own program trains these runs, and saves them as {folder!r}.")
        else:
            lines += [_into(command, folder) for command in section.commands]
    if len(sections) > 1 or sections[0].sweep.study == IN_MEMORY:
        lines.append(shlex.join(["mechinterp", "report", *folders]))
    return lines


def _into(command: str, folder: str) -> str:
    """What no command can ask for was recorded as a call in Python."""
    if command.startswith("mechinterp.run("):
        call = f"import mechinterp; {command.removesuffix(')')}, out={folder!r})"
        return shlex.join(["python", "-c", call])
    return f"{command} {shlex.quote(f'--out={folder}')}"
