"""The report, in a real browser. With MECHINTERP_REQUIRE_PROGRAMS set, as in CI, it never skips."""

import base64
import json
import os
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.image import imread
from selenium import webdriver

from mechinterp.reporting.report import page, section

MARKUP = "</script><img src=x onerror=document.title='ran'><b>&amp;{{7*7}}"
_FLAGS = "headless disable-gpu disable-quic no-first-run disable-sync disable-dev-shm-usage"
_NO_NETWORK = "disable-background-networking disable-component-update"


@pytest.fixture(scope="module")
def browser():
    binary, driver = map(shutil.which, ("chromium", "chromedriver"))
    if not (binary and driver):
        stop = pytest.fail if os.environ.get("MECHINTERP_REQUIRE_PROGRAMS") else pytest.skip
        stop("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for flag in (*_FLAGS.split(), *_NO_NETWORK.split(), "host-resolver-rules=MAP * ~NOTFOUND"):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chromium:
        yield chromium


@pytest.fixture
def untrained(toy):
    return toy.with_name("untrained.py")


@pytest.fixture
def opened(browser):
    """Open a page, away from its folder. Return a function that finds elements."""

    def open_alone(file):
        Path("sent").mkdir(exist_ok=True)
        browser.get(Path(shutil.copy(file, "sent")).absolute().as_uri())
        assert browser.get_log("browser") == []  # a blocked request or script would be here
        return lambda selector: browser.find_elements("css selector", selector)

    return open_alone


def texts(elements):
    return [element.text for element in elements]


def test_run_writes_a_page_that_stands_alone(cli, untrained, opened):
    cli("run", untrained, "--out=out")
    find, (claim,) = opened("out/report.html"), json.loads(Path("out/claims.json").read_text())
    verdict, statement, estimate, runs = texts(find(".claims td"))
    assert (verdict, runs, claim["rule"] in statement) == ("holds", "10", True)
    assert estimate == "{:.3f} [{:.3f}, {:.3f}]".format(claim["estimate"], *claim["interval"])
    width = imread(next(Path("out/figures").glob("*.png"))).shape[1]
    assert [image.get_property("naturalWidth") for image in find("img")] == [width]
    assert "Figure 1, means" in find("figcaption")[0].text
    assert "mean swept: 10.0, 20.0" in find(".config")[0].text
    assert texts(find(".command")) == ["mechinterp run untrained.py --scale=quick"]
    assert not find(".warning")
    assert str(Path.cwd().parent) not in Path("out/report.html").read_text()


def test_the_table_sorts_and_filters_all_of_its_rows(cli, untrained, opened):
    cli("run", untrained, "--out=out", "--seeds=150")
    find, table = opened("out/report.html"), pd.read_csv("out/runs.csv")
    draw = list(table).index("draw")
    assert len(find(".runs tbody tr")) == 200
    for expected in (table["draw"].idxmin(), table["draw"].idxmax()):
        find(".runs th button")[draw].click()
        assert find(".runs tbody td")[0].text == table["run_id"][expected]
    find(".more")[0].click()
    assert len(find(".runs tbody tr")) == 300
    find(".runs input")[draw].send_keys(">9.5 <=11")
    assert len(find(".runs tbody tr")) == table["draw"].between(9.5, 11).sum()
    find(".runs input")[1].send_keys("1")  # a number is matched whole
    assert texts(find(".runs tbody td:nth-child(2)")) == ["1"]
    find(".runs input")[2].send_keys("fail")
    assert texts(find(".shown")) == ["0 of 300 runs match."]


def test_several_folders_show_what_differs(cli, untrained, opened):
    cli("run", untrained, "--out=a/out")
    cli("run", untrained, "--out=b/out", "--sweep.mean=-10,-20")
    assert cli("report", "a/out", "b/out")[0] == 0
    find = opened("comparison.html")
    assert texts(find(".settings tr")) == ["Key a/out b/out", "mean 10.0, 20.0 -20.0, -10.0"]
    assert texts(find(".verdicts .verdict")) == ["holds", "fails"]
    assert texts(find(".metrics .clear")) == ["change −30.000 [−30.000, −30.000], over 5 seeds"]
    assert len(find(".runs tbody tr")) == 20


def test_markup_stays_text(cli, toy, opened, browser):
    toy.write_text(
        toy.read_text()
        + f"""
TEXT = {MARKUP!r}
def picture(runs, figure):
    figure.suptitle(TEXT)
claim = mi.Claim(TEXT, TEXT, TEXT, lambda runs: mi.Finding("holds", note=TEXT))
def label(run):
    return {{TEXT: TEXT}}
STUDY = mi.Study(descent, [label], [picture], [claim], lambda runs: {{TEXT: [TEXT]}})
"""
    )
    assert cli("run", toy, "--out=<b>one", f"--sweep.task.label={MARKUP}")[0] == 0
    cli("run", toy, "--out=two")
    cli("report", "<b>one", "two")
    find = opened("comparison.html")
    assert (browser.title, len(find("img")), find("b")) == ("<b>one against two", 2, [])
    for place in (".settings", ".claims", "figcaption", "details", ".runs thead", ".runs tbody"):
        assert MARKUP in find(place)[0].text


def test_it_says_when_verdicts_lag_behind_the_runs_or_rows_are_cut(cli, untrained, monkeypatch):
    cli("run", untrained, "--out=out")
    cli("run", untrained, "--out=out", "--seeds=6", "--shard=0/1")
    for module in (page, section):
        monkeypatch.setattr(module, "MOST_ROWS", 3)
    cli("report", "out")
    text = Path("out/report.html").read_text()
    assert "have not been made for these runs" in text
    assert "only the first 3 runs" in text
    cli("plot", "out", "--study", untrained)
    cli("export", "out", "small")
    assert "have not been made" not in Path("small/report.html").read_text()


def test_it_says_when_a_measure_or_the_code_has_changed(cli, toy):
    cli("run", toy, "--out=out")
    toy.write_text(toy.read_text().replace('["w"][0]', '["w"][0] + 1'))
    assert "The measure weight has changed" in cli("plot", "out", "--study", toy)[1]
    assert "warning" not in cli("report", "out")[1]
    cli("analyze", "out", "--study", toy)
    assert "The verdicts lag behind the runs" in cli("report", "out")[1]
    cli("run", toy, "--out=later")
    cli("report", "out", "later")
    assert "digest of the study" in Path("comparison.html").read_text()


def test_it_says_what_was_read_and_names_no_folder_of_the_inputs(cli):
    file = Path("a client's secret/houses.csv").absolute()
    file.parent.mkdir()
    rows = [f"town {n},{n},{n * n % 7},{n * n % 11}" for n in range(20)]
    file.write_text("\n".join(["Town,x,y,price", *rows]))
    flags = [f"--config.data.path={file}", "--config.data.target=price", "--seeds=2"]
    assert cli("run", "double_descent/table", *flags, "--out=out")[0] == 0
    cli("export", "out", "small")
    for name in ("out/report.html", "small/report.html", "small/sweep.json"):
        text = re.sub("base64,[^>]*", "", Path(name).read_text())
        assert ("houses.csv" in text, "Town" in text, "secret" in text) == (True, True, False)


def test_a_folder_cannot_pull_other_files_into_the_page(cli, untrained):
    cli("run", untrained, "--out=out")
    Path("private.png").write_bytes(b"not for sending")
    Path("out/figures/link.png").symlink_to(Path("private.png").absolute())
    entries = [{"name": name, "caption": ""} for name in ("../../private", "link")]
    Path("out/figures.json").write_text(json.dumps(entries))
    assert cli("report", "out")[0] == 0
    assert base64.b64encode(b"not for sending") not in Path("out/report.html").read_bytes()


def test_mistakes_write_nothing(cli, untrained, contents):
    cli("run", untrained, "--out=out")
    Path("mine.html").write_text("<p>mine")
    shutil.copytree("out", "damaged")
    Path("damaged/claims.json").write_text("[{}]")
    before = contents(".")
    for words, cause in (
        (["out", "missing"], "missing is not a sweep folder"),
        (["out", "--out=mine.html"], "exists and is not a report"),
        (["out", "--out=out/runs.csv"], "an .html file"),
        (["damaged"], "claims.json is damaged"),
    ):
        status, printed = cli("report", *words)
        assert (status, cause in printed, contents(".")) == (2, True, before)
