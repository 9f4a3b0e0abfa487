"""Fill the page's template. Jinja escapes every value, so a user's text stays text."""

import base64
import functools
import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

import jinja2

from ...errors import UsageError
from ...evidence.claims import FIRM_SEEDS, mark
from ...sweeps.read.runs import Runs
from ...sweeps.spec.about import unmarked
from ...sweeps.store.files import replacing
from ...version import __version__
from .. import findings
from ..numbers import format_estimate, listing
from . import differences, remaking, verdicts
from .section import MOST_ROWS, Section

_HERE = Path(__file__).parent
_MOST_FOLDERS = 12
_SCRIPTS = ("page", "filters", "table")


def write_report(folders: Sequence[Runs], file: Path) -> None:
    if len(folders) > _MOST_FOLDERS:
        raise UsageError(f"A report compares at most {_MOST_FOLDERS} folders; got {len(folders)}.")
    page = _render([Section(*each) for each in zip(_names(folders), folders, strict=True)])
    with replacing(file) as stream:
        stream.write(page.encode(errors="replace"))


def is_report(file: Path) -> bool:
    with file.open("rb") as stream:
        return b'<meta name="generator" content="mechinterp' in stream.read(1000)


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "listing": listing,
        "count": "{:,}".format,
        "short": lambda number: f"{number:.3g}".replace("-", "−"),
        "words": lambda name: re.sub("[._]", " ", name),
        "unmarked": unmarked,
    }
    return environment.get_template("page.html")


def _render(sections: Sequence[Section]) -> str:
    script = "\n".join((_HERE / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    return _template().render(
        sections=sections,
        commands=remaking.commands(sections),
        differences=differences,
        findings=findings,
        verdicts=verdicts,
        estimate=format_estimate,
        provisional_mark=mark,
        firm_seeds=FIRM_SEEDS,
        most_rows=MOST_ROWS,
        version=__version__,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _names(folders: Sequence[Runs]) -> list[str]:
    """The ends of their paths that tell them apart. The rest is nobody else's business."""
    paths = [runs.folder for runs in folders]
    shared = os.path.commonpath([path.parent for path in paths])
    return [str(path.relative_to(shared)) for path in paths]
