"""What the user asked to run, before it is checked against the study."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...training.grids import GridSpec

if TYPE_CHECKING:
    from ..read.runs import Runs


@dataclass(frozen=True)
class Request:
    scale: str = "quick"
    seeds: Sequence[int] | None = None
    config: Mapping[str, Any] = field(default_factory=dict)
    sweep: GridSpec = field(default_factory=dict)
    points: Path | None = None
    init_from: Runs | None = None

    def command(self, study: str) -> str:
        """The command that asks for the same, or the Python call where no command can."""
        seeds = self.seeds
        is_span = seeds is None or list(seeds) == list(range(seeds[0], seeds[0] + len(seeds)))
        if self.init_from is not None or not is_span or not all(map(_is_text, self.sweep)):
            given = {
                "scale": self.scale,
                "seeds": seeds,
                "config": self.config,
                "sweep": self.sweep,
            }
            arguments = [f"{name}={value!r}" for name, value in given.items() if value]
            arguments += [f"points={self.points.name!r}"] if self.points else []
            arguments += ["init_from=..."] if self.init_from is not None else []
            return f"mechinterp.run({study!r}, {', '.join(arguments)})"
        words = ["mechinterp", "run", study, f"--scale={self.scale}"]
        words += [f"--seeds={seeds[0]}:{seeds[-1] + 1}"] if seeds else []
        words += [f"--config.{key}={value}" for key, value in self.config.items()]
        words += [f"--sweep.{key}={','.join(map(str, axis))}" for key, axis in self.sweep.items()]
        words += [f"--points={self.points.name}"] if self.points else []
        return shlex.join(words)


def _is_text(key: object) -> bool:
    return isinstance(key, str)
