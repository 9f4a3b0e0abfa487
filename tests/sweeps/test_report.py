"""The report, in a real browser. With MECHINTERP_REQUIRE_PROGRAMS set, as in CI, it never skips."""

import base64
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.image import imread
from selenium import webdriver

import mechinterp as mi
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


ABOUT = """
import dataclasses

def kinds(run):
    label = ["solved", "not solved", '=1+1, "so"'][run.seed % 3]
    return {"kind": label, "name": f"{label} {run.seed}", "third": (run.seed + 1) / 3}

def again(runs, figure):
    figure.subplots().plot([0, 1])
    return "It has no run, and no wobble"

about = mi.About(
    "On Draws", "The Authors", "https://example.org/draws",
    question="Are draws positive?",
    published={"positive": "About 15"},
    terms={"draw": "A normal variate.", "wobble": "A tremor.", "unused": "Nowhere."},
    keys={"mean": "Where draws `centre`"},
)
STUDY = dataclasses.replace(STUDY, measures=[draw, kinds], figures=[means, again], about=about)
usual = get_config

def get_config(scale):
    return usual(scale) if scale == "quick" else ConfigDict({"mean": 7.0})
"""


@pytest.fixture
def described(untrained):
    untrained.write_text(untrained.read_text() + ABOUT)
    return untrained


@pytest.fixture
def downloaded(browser):
    """Click, and return the file that the browser saves."""
    folder = Path("downloads").absolute()
    settings = {"behavior": "allow", "downloadPath": str(folder)}
    browser.execute_cdp_cmd("Browser.setDownloadBehavior", settings)

    def after_clicking(button, name):
        button.click()
        deadline = time.monotonic() + 60
        while not (folder / name).exists() and time.monotonic() < deadline:
            time.sleep(0.05)
        return folder / name

    return after_clicking


def test_the_page_opens_with_the_paper_and_the_finding(cli, described, opened, browser, downloaded):
    cli("run", described, "--out=out")
    find, (claim,) = opened("out/report.html"), json.loads(Path("out/claims.json").read_text())
    estimate = "{:.3f} [{:.3f}, {:.3f}]".format(claim["estimate"], *claim["interval"])
    assert (browser.title, texts(find("h1"))) == ("Are draws positive?", ["Are draws positive?"])
    assert texts(find(".paper")) == ["After On Draws, by The Authors"]
    assert find(".paper a")[0].get_attribute("href") == "https://example.org/draws"
    assert texts(find(".finding")) == [
        f"“Draws are positive” holds (provisional: 5 seeds). The estimate is {estimate}. "
        "It takes all runs together, across 2 values of mean. Of 1 claim, 1 holds."
    ]
    assert texts(find(".departures tbody tr")) == ["mean 10.0, 20.0 7.0"]
    assert texts(find(".terms")) == ["draw A normal variate.", "wobble A tremor."]
    tops = [find(each)[0].location["y"] for each in (".finding", "figure", ".claims")]
    assert tops == sorted(tops)

    assert texts(find(".claim .verdict, .estimate, .published, .setting")) == [
        "holds",
        "At mean 10 and 20. From 10 runs.",
        estimate,
        "In the paper: About 15",
    ]
    passes, interval = (find(f".gauge {each}")[0].rect for each in ("rect", ".interval"))
    assert (
        passes["x"]
        < interval["x"]
        < interval["x"] + interval["width"]
        < passes["x"] + passes["width"]
    )
    assert texts(find(".summary th")) == ["largest", "undefined"]
    assert "mean swept: 10.0, 20.0 Where draws centre" in find(".config")[0].text
    assert not find(".warning:not([hidden])")
    assert str(Path.cwd().parent) not in Path("out/report.html").read_text()

    assert find("figcaption")[1].text.startswith("Figure 2. It has no run, and no wobble.")
    saved = downloaded(find("figcaption .save")[0], "means.png")
    assert saved.read_bytes() == Path("out/figures/means.png").read_bytes()
    find("figure img")[0].click()
    assert find(".enlarged img")[0].size["width"] > find("figure img")[0].size["width"]
    assert find(".enlarged img")[0].get_property("naturalWidth") == imread(saved).shape[1]


def test_the_table_sorts_filters_and_downloads(cli, described, opened, browser, downloaded):
    cli("run", described, "--out=out", "--seeds=150")
    find, table = (
        opened("out/report.html"),
        pd.read_csv("out/runs.csv"),
    )

    def field(name):
        return find(".runs thead tr:last-child td")[list(table).index(name)]

    def typed(name, text):
        box = field(name).find_element("tag name", "input")
        box.clear()
        box.send_keys(text)
        return int(find(".shown")[0].text.split()[0])

    assert len(find(".runs tbody tr")) == 200
    for expected in (table["draw"].idxmin(), table["draw"].idxmax()):
        find(".runs th button")[list(table).index("draw")].click()
        assert find(".runs tbody td")[0].text == table["run_id"][expected]
    find(".more")[0].click()
    assert len(find(".runs tbody tr")) == 300
    assert typed("draw", ">9.5 <=11") == table["draw"].between(9.5, 11).sum()
    for text in ("about 10", ">0,5", "=>3"):
        assert typed("draw", text) == 300
        assert find(".problem")[0].text.startswith("The filter on draw is not applied.")
    find(".reset")[0].click()
    assert not find(".problem")[0].is_displayed()
    assert [typed("name", text) for text in ("solved", "Solved 3", "solved *", "*")] == [
        0,
        2,
        100,
        300,
    ]
    assert typed("seed", "1, 3, 5, >147") == 10

    field("kind").find_element("tag name", "summary").click()
    choices = {label.text: label for label in field("kind").find_elements("tag name", "label")}
    choices["solved"].click()
    assert texts(find(".runs tbody td:nth-child(2)")) == ["3", "3"]  # and none that is "not solved"
    choices['=1+1, "so"'].click()
    wanted = table[table["seed"].isin([3, 5, 149])].sort_values("draw", ascending=False)
    saved = pd.read_csv(downloaded(find(".runs .save")[0], "runs.csv"))
    pd.testing.assert_frame_equal(
        saved, wanted.reset_index(drop=True), check_dtype=False, check_exact=True
    )
    assert set(saved["kind"]) == {"solved", '''\'=1+1, "so"'''}

    browser.get("about:blank")
    browser.back()
    assert field("seed").find_element("tag name", "input").get_property("value") == "1, 3, 5, >147"
    assert (field("kind").text.splitlines()[0], len(find(".runs tbody tr"))) == ("2 chosen", 6)


def test_it_reads_on_a_phone_and_prints_every_column(cli, described, opened, browser):
    cli("run", described, "--out=out", "--seeds=101")
    find, columns = opened("out/report.html"), list(pd.read_csv("out/runs.csv"))
    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    try:
        assert browser.execute_script("return document.documentElement.scrollWidth") == 360
        first, second = find(".runs tbody td")[:2]
        before = first.location["x"], second.location["x"]
        browser.execute_script("document.querySelector('.runs .scrolls').scrollLeft = 50")
        assert (first.location["x"], second.location["x"]) == (before[0], before[1] - 50)

        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
        browser.execute_script("dispatchEvent(new Event('beforeprint'))")
        assert list(dict.fromkeys(texts(find(".printed th")))) == columns
        assert all(block.size["width"] <= 360 for block in find(".printed table"))
        assert "202 of 202 runs match. Only the first 200 are printed" in find(".printed p")[0].text
        assert len(find(".printed table:last-child tbody tr")) == 200
        assert "The interval is above 0." in find(".claim")[0].text
    finally:
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def test_the_commands_of_a_comparison_remake_it(cli, untrained, opened, monkeypatch):
    cli("run", untrained, "--out=it's one", "--seeds=2")
    cli("run", untrained, "--out=it's one", "--seeds=2:5")
    mi.run(untrained, out="other", seeds=[0, 3], progress=False)  # no flag asks for these seeds
    cli("report", "it's one", "other")
    find = opened("comparison.html")
    assert texts(find(".changed")) == ["Here it has 2 seeds, and a verdict takes 4."]
    assert "It has 2 seeds, and a verdict takes 4." in texts(find("#sweep-2 .why"))
    before, commands = find("body")[0].text, find(".command")[0].text.splitlines()

    Path("elsewhere").mkdir()
    monkeypatch.chdir(Path(shutil.copy(untrained, "elsewhere")).parent)
    for program, *words in map(shlex.split, commands):
        if program == "python":
            subprocess.run([sys.executable, *words], check=True)
        else:
            assert (program, cli(*words)[0]) == ("mechinterp", 0)
    assert opened("comparison.html")("body")[0].text == before


def test_a_folders_link_is_no_script(cli, described):
    cli("run", described, "--out=out")
    about = json.loads(Path("out/about.json").read_text())
    Path("out/about.json").write_text(json.dumps(about | {"url": "javascript:alert(1)"}))
    Path("out/outputs.json").unlink()
    assert cli("report", "out")[0] == 0
    assert "javascript:" not in Path("out/report.html").read_text()
    with pytest.raises(mi.UsageError, match="must begin with https"):
        mi.About(url="javascript:alert(1)")


def test_several_folders_show_what_differs(cli, untrained, opened):
    cli("run", untrained, "--out=a/out")
    cli("run", untrained, "--out=b/out", "--sweep.mean=-10,-20")
    assert cli("report", "a/out", "b/out")[0] == 0
    find = opened("comparison.html")
    assert texts(find(".settings tr")) == ["Key a/out b/out", "mean 10.0, 20.0 -20.0, -10.0"]
    assert texts(find(".verdicts .verdict")) == ["holds", "fails"]
    assert find(".changed")[0].text.startswith("The estimate has crossed the limit, from 1")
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
about = mi.About(TEXT, TEXT, "", TEXT, lambda runs: TEXT, {{TEXT: TEXT}}, {{TEXT: TEXT}})
STUDY = mi.Study(descent, [label], [picture], [claim], lambda runs: {{TEXT: [TEXT]}}, about=about)
"""
    )
    assert cli("run", toy, "--out=<b>one", f"--sweep.task.label={MARKUP}")[0] == 0
    cli("run", toy, "--out=two")
    cli("report", "<b>one", "two")
    find = opened("comparison.html")
    assert (browser.title, len(find("img")), find("b")) == ("<b>one against two", 2, [])
    places = ".settings .paper .finding .terms .claims .published figcaption .summary"
    for place in (*places.split(), "#sweep-1 h1", ".runs thead", ".runs tbody"):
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
