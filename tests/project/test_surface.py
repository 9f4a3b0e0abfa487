"""The public interface is pinned. A line of surface.txt may gain an option, but never lose one."""

from pathlib import Path

from tools import reference_page, surface


def test_the_interface_is_the_pinned_one():
    pinned = set(Path(__file__).with_name("surface.txt").read_text("utf-8").splitlines())
    found = set(surface.lines())
    assert not pinned - found, "Programs rely on these. Change one only by adding to it."
    assert not found - pinned, "If these are to be kept for good, add them to surface.txt."


def test_the_reference_page_is_current():
    page = (Path(__file__).parents[2] / "docs" / "reference.md").read_text("utf-8")
    is_current = page == reference_page.render()
    assert is_current, "Run `make reference`."
