"""The public interface is pinned. A line of surface.txt may gain an option, but never lose one."""

import re
from pathlib import Path

from tools import reference_page, surface

DOCS = Path(__file__).parents[2] / "docs"


def promises(lines):
    """A key's line is a promise for each study, so that one more study breaks none."""
    found = set()
    for line in lines:
        if key_line := re.fullmatch(r"([\w.]+) in (.*)", line):
            found.update(f"{key_line[1]} in {study}" for study in key_line[2].split())
        else:
            found.add(line)
    return found


def test_the_interface_is_the_pinned_one():
    pinned = promises(Path(__file__).with_name("surface.txt").read_text("utf-8").splitlines())
    found = promises(surface.lines())
    assert not pinned - found, "Programs rely on these. Change one only by adding to it."
    assert not found - pinned, "If these are to be kept for good, add them to surface.txt."


def test_the_reference_page_is_current():
    is_current = (DOCS / "reference.md").read_text("utf-8") == reference_page.render()
    assert is_current, "Run `make reference`."


def test_the_api_pages_are_current():
    pages = reference_page.api_pages()
    stale = [name for name, text in pages.items() if (DOCS / name).read_text("utf-8") != text]
    assert not stale, "Run `make reference`."
