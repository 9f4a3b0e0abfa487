"""Each public docstring explains exactly the arguments that there are, and its example runs."""

import doctest
import inspect
import re
from collections import Counter
from typing import NamedTuple

import pytest

import mechinterp as mi
from tools import reference_page
from tools.reference_page import Docstring, Entry

ENTRIES = list(reference_page.entries())
EXAMPLES = {
    entry.title: entry.docstring.sections["Example"]
    for entry in ENTRIES
    if "Example" in entry.docstring.sections
}
MAIN = (
    *("train", "supervised", "minimize", "Optimizer.of", "Model.from_nnx", "run", "load"),
    *("Runs.from_table", "compare", "group", "analysis.over_seeds", "circuits.activation_patching"),
)


def faults(entry):
    own, explained = entry.docstring, entry.arguments | entry.attributes
    missing = [name for name in entry.parameters if not explained.get(name)]
    unknown = [name for name in own.meanings("Args") if name not in entry.parameters]
    unknown += [name for name in own.meanings("Attributes") if not has_attribute(entry, name)]
    found = [f"{name} is not explained" for name in missing]
    found += [f"{name} does not exist" for name in unknown]
    summary = own.text.partition("\n\n")[0]
    if "\n" in summary or not summary.endswith("."):
        found.append("the first line is no whole sentence")
    return found


def has_attribute(entry, name):
    if name in entry.parameters or hasattr(entry.value, name):
        return True
    set_up = inspect.unwrap(entry.value.__init__)
    return inspect.isfunction(set_up) and name in set_up.__code__.co_names


def test_every_argument_is_explained_and_no_other():
    assert {entry.title: found for entry in ENTRIES if (found := faults(entry))} == {}


def test_a_missing_and_a_stale_explanation_are_caught():
    def scaled(values, *more, factor=2.0):
        """Multiply.

        Args:
            values, *more: arrays.
            scale: what they are multiplied by.
        """

    class Range(NamedTuple):
        """Two
        ends.

        Attributes:
            low: the least.
            top: the greatest.
        """

        low: float
        high: float

    assert faults(Entry("mi", "scaled", scaled)) == [
        "factor is not explained",
        "scale does not exist",
    ]
    assert {"high is not explained", "top does not exist"} < {*faults(Entry("mi", "Range", Range))}


@pytest.mark.parametrize("name", ["circuits", "evidence", "interventions", "plot"])
def test_every_shared_argument_is_used(name):
    shared = Docstring.of(getattr(mi, name)).meanings("Shared args")
    used = {x for e in ENTRIES if e.namespace == f"mi.{name}" for x in e.arguments.items()}
    assert shared
    assert set(shared.items()) <= used


def test_the_main_functions_have_examples():
    assert {f"mi.{name}" for name in MAIN} <= EXAMPLES.keys()


@pytest.mark.usefixtures("implicit_broadcasts")
@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_prints_what_it_shows(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(EXAMPLES[name], {"mi": mi}, name, None, None)
    report = []
    failed, tried = doctest.DocTestRunner(verbose=False).run(example, out=report.append)
    assert tried
    assert not failed, "".join(report)


def test_each_link_within_a_page_leads_to_one_heading():
    for name, text in reference_page.api_pages().items():
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        anchors = Counter(re.sub(r"[^\w ]", "", x.lower()).replace(" ", "-") for x in headings)
        assert [x for x in re.findall(r"\]\(#(.*?)\)", text) if anchors[x] != 1] == [], name
