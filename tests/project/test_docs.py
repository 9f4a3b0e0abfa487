"""The examples in the docs run as they are written."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import mechinterp as mi
from mechinterp.cli.main import main

CHECKOUT = Path(__file__).parents[2]
PAGES = [
    CHECKOUT / "README.md",
    *CHECKOUT.glob("docs/**/*.md"),
    *CHECKOUT.glob("experiments/*/*.md"),
]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)


@pytest.mark.usefixtures("optimized")
@pytest.mark.system
def test_the_tutorial():
    names = {"__name__": "example"}
    for block in blocks("docs/tutorial.md", "python"):
        exec(block, names)
    assert names["trained"].table["test_accuracy"].median() > 0.95
    assert mi.analysis.over_seeds(names["harm"][:, 0] - names["harm"][:, -1], range(64)).low > 0
    assert Path("tutorial.png").exists()


@pytest.mark.system
def test_the_notebook():
    cells = json.loads((CHECKOUT / "docs/notebooks/own_model.ipynb").read_text("utf-8"))["cells"]
    names = {"__name__": "example"}
    for cell in cells:
        if cell["cell_type"] == "code":
            assert (cell["outputs"], cell["execution_count"]) == ([], None)
            exec("".join(cell["source"]), names)
    assert names["trained"].table["test_accuracy"].median() > 0.99
    assert Path("own_model.png").exists()

    # The median seed hops twice: from entry 0 to the last position, and on through the query.
    cells = names["summary"].set_index(["site", "position"])
    circuit = {("embed", 0), ("first", 5), ("second/query", 5), ("second", 5)}
    assert set(cells.index[cells["low"] > 0.5]) == circuit
    assert cells["value"].drop(list(circuit)).abs().max() < 0.1
    assert 0.5 < names["only_hop"].value < 1


@pytest.mark.system
def test_the_page_on_your_own_model():
    Path("digits.py").write_text(blocks("docs/own_model.md", "python")[0])
    first, extended = (shlex.split(line)[1:] for line in blocks("docs/own_model.md", "sh"))
    assert main(first) == 0
    (claim,) = json.loads(Path("runs/digits/claims.json").read_text())
    assert (claim["verdict"], claim["seeds"]) == ("holds", 32)
    assert claim["statement"] in Path("runs/digits/report.html").read_text("utf-8")
    assert main([*extended, "--dry-run"]) == 0


@pytest.mark.system
def test_the_python_page():
    names = {"__name__": "example"}
    for block in blocks("docs/python.md", "python"):
        exec(block, names)
    assert [set(rows["step"]) for rows in names["log"]] == [{0}, {100}, {200}]
    assert names["logits"].shape == (4, 49, 7)
    assert set(names["norms"]["step"]) == {20, 60}
    assert list(names["undecayed"].table["parent.step"]) == [20] * 4


@pytest.mark.system
def test_the_analysis_page():
    names = {"__name__": "example"}
    for block in blocks("docs/analysis.md", "python"):
        exec(block, names)
    assert names["final"]["neurons"].shape == (4, 121, 2, 64)
    assert names["history"]["patched"][:, -1] == pytest.approx(names["final"]["patched"])
    assert not names["silent"].any()
    assert sorted(names["clusters"].frequencies) == [5, 11, 17]
    assert set(names["progress"]["step"]) == {50, 100}
    assert names["report"].distance_irrelevance == pytest.approx(
        names["found"].distance_irrelevance
    )


@pytest.mark.slow
def test_the_groups_page():
    names = {}
    for block in blocks("docs/groups.md", "python"):
        exec(block, names)
    assert names["group"].name == "S3"
    assert names["losses"]["restricted_loss"] < 0.1 < 1 < names["losses"]["excluded_loss"]
    assert mi.accuracy(names["without"](names["data"].inputs), names["data"].labels) < 0.5
    assert names["similarities"].shape == (4, 3)
    for line in blocks("docs/groups.md", "sh")[0].splitlines()[:2]:
        assert main([*shlex.split(line)[1:], "--dry-run"]) == 0


def test_the_training_page():
    names = {}
    exec(blocks("docs/training.md", "python")[0], names)
    assert names["optimizer"].settings == {"optimizer.peak": 1e-3}


def test_the_tables_page():
    names = {}
    exec(blocks("docs/tables.md", "python")[0], names)
    assert np.median(names["errors"], axis=0).argmax() + 1 == names["regression"].rank == 5


def test_the_recordings_page():
    names = {}
    exec(blocks("docs/recordings.md", "python")[0], names)
    assert names["trend"].p_value < 0.01
    assert names["chance"] == pytest.approx(0.5, abs=0.1)


def test_the_images_page():
    names = {}
    exec(blocks("docs/images.md", "python")[0], names)
    assert 1 < names["rank"] < 8


def test_the_studies_page(capsys, monkeypatch):
    study, claim_test, task = blocks("docs/studies.md", "python")
    Path("decay.py").write_text(study)
    for line in blocks("docs/studies.md", "sh")[0].splitlines():
        assert main(shlex.split(line)[1:]) == 0
    assert "“Weight decay shrinks the first layer” holds" in capsys.readouterr().out
    monkeypatch.syspath_prepend(Path.cwd())
    exec(claim_test, {})
    exec(task, {})


@pytest.mark.slow
@pytest.mark.parametrize("page", ["docs/commands.md", "docs/scaling.md"])
def test_commands_plan(page):
    for line in blocks(page, "sh")[0].splitlines():
        assert main([*shlex.split(line)[1:], "--dry-run"]) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
