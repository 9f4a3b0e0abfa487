"""The built-in studies, found by reading their files rather than importing them."""

import ast
import importlib.util
from pathlib import Path

from ..origins.source_text import PACKAGE

SCALES = ("quick", "cpu", "paper")


def papers_folder() -> Path:
    """In a checkout that is installed as editable, this is its experiments/."""
    spec = importlib.util.find_spec(PACKAGE)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"{PACKAGE} is missing: install the package with pip.")
    return Path(spec.origin).parent


def built_in_studies() -> dict[str, Path]:
    """Each config file, by its name `paper/study`."""
    files = sorted(papers_folder().glob("*/configs/[!_]*.py"))
    return {f"{file.parents[1].name}/{file.stem}": file for file in files}


def headline(config_file: Path) -> str:
    """The first line of a config's header."""
    return (ast.get_docstring(ast.parse(config_file.read_bytes())) or "").partition("\n")[0]
