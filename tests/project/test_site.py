"""The manual's site: it takes in new files, fails on a broken link, and searches from the disk."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
NAV = "nav: [index.md, overview.md, {More: [api/*.md, experiments/*/*.md]}]\nnot_in_nav: /figures/"
FILES = {
    "README.md": "# Top\n\n[The manual](docs/index.md), [code](tools) and [a file](code.py).",
    "code.py": "print(1)",
    "docs/index.md": "# Manual\n\n[A paper](../experiments/new/README.md#ones-own-p--31)",
    "docs/api/names.md": "# Names\n\n| Name |\n|---|\n| `mi.over_seeds(a\\|b)` |\n\n"
    "1. A step:\n\n   ```sh\n   first\n     second\n   ```\n\n2. Another",
    "experiments/new/README.md": "# New paper\n\n## One's own p = 31\n\n"
    "[Back](../../docs/index.md), [figures](../../figures/new), `[code](nowhere.md)`",
    "figures/new/study/figures.json": '[{"name": "curve", "caption": "It falls."}]',
    "figures/new/study/figures/curve.png": "",
}


def build(folder, **changed):
    """With the real config, but for its list of pages."""
    shutil.copytree(CHECKOUT / "tools/manual", folder / "tools/manual")
    config = (CHECKOUT / "mkdocs.yml").read_text().split("\nnav:")[0]
    for name, text in (FILES | {"mkdocs.yml": f"{config}\n{NAV}"} | changed).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    command = [sys.executable, "-m", "mkdocs", "build", "--strict"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    result = build(folder)
    assert result.returncode == 0, result.stderr
    return folder / "site"


def test_new_pages_and_what_they_link_to_are_in_the_site(site):
    index, overview = ((site / name).read_text() for name in ("index.html", "overview.html"))
    assert 'href="api/names.html">Names' in index
    assert 'href="experiments/new/index.html">New paper' in index
    assert ', code and <a href="code.py.txt">a file</a>' in overview
    assert (site / "code.py.txt").read_text() == FILES["code.py"]
    assert "It falls." in (site / "figures/new/pictures.html").read_text()
    assert (site / "figures/new/study/figures/curve.png").exists()


def test_lists_and_tables_come_out_as_on_github(site):
    page = (site / "api/names.html").read_text()
    assert "<code>mi.over_seeds(a|b)</code>" in page
    assert re.search(r"<ol>\s*<li>\s*<p>A step:.*first\n.*second.*<p>Another", page, re.DOTALL)
    assert page.count("<ol>") == 1


def test_nothing_is_fetched_from_the_network(site):
    for file in (*site.rglob("*.html"), *site.rglob("*.css")):
        fetched = r"""(src=|<link[^>]*href=|url\(|@import )["']?(https?:)?//"""
        assert not re.search(fetched, file.read_text("utf-8")), file


@pytest.mark.parametrize("link", ["../missing.py", "../experiments/new/README.md#missing"])
def test_a_broken_link_fails_the_build(tmp_path, link):
    result = build(tmp_path, **{"docs/index.md": f"# Manual\n\n[Broken]({link})"})
    assert result.returncode == 1
    assert "missing" in result.stderr


@pytest.mark.system
def test_search_finds_part_of_a_name_without_a_server(site, tmp_path):
    if not shutil.which("chromium"):
        stop = pytest.fail if os.environ.get("MECHINTERP_REQUIRE_PROGRAMS") else pytest.skip
        stop("chromium is not on the PATH")
    flags = "headless no-sandbox disable-gpu disable-dev-shm-usage no-first-run dump-dom"
    offline = "disable-background-networking disable-component-update"
    options = [*flags.split(), *offline.split(), "host-resolver-rules=MAP * ~NOTFOUND"]
    command = ["chromium", *(f"--{option}" for option in options), f"--user-data-dir={tmp_path}"]
    address = f"{(site / 'search.html').as_uri()}?q=over_seeds"
    page = subprocess.run([*command, address], capture_output=True, text=True, timeout=60).stdout
    assert "Sections found: 1" in page
    assert '<a href="api/names.html#names">Names</a>' in page
