"""What a reader needs in order to understand a study: its paper, question, terms and keys."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from ...errors import UsageError
from .catalog import SCALES, papers_folder

KINDS = ("paper", "ours", "self_tests", "uncounted")
_NOT_STUDIES = ("paper", "terms", "keys", "scoreboard")
_OF_THE_CORE = ("train.", "optimizer.", "task.data_seed")


@dataclass(frozen=True)
class About:
    """What a study's report opens with, and what `mechinterp list` says of it. All is optional.

    Args:
        title: of the paper that the study follows.
        authors: of that paper, as they should be shown.
        url: where it can be read. It must begin with https:// or http://.
        question: what the study asks. By default, the first line of its file's docstring.
        finding: gives the answer in a sentence or two, from the runs. By default that is the first
            claim that was tested, with its verdict.
        published: what the paper reports, by the id of a claim.
        terms: definitions, by term. The report shows each where it is first used.
        keys: what config keys mean, and their choices, by dotted key.
    """

    title: str = ""
    authors: str = ""
    url: str = ""
    question: str = ""
    finding: Callable[[Any], str] | None = None
    published: Mapping[str, str] = field(default_factory=dict)
    terms: Mapping[str, str] = field(default_factory=dict)
    keys: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.url and not is_link(self.url):
            raise UsageError(f"A paper's url must begin with https://; got {self.url!r}.")
        if self.finding is not None and not callable(self.finding):
            raise UsageError("A finding is a function of the runs, so that it follows them.")


def is_link(text: str) -> bool:
    return text.startswith(("https://", "http://"))


def read_published(paper: str) -> dict[str, Any]:
    """A built-in paper's published.toml. A draft has none."""
    file = papers_folder() / paper / "published.toml"
    return tomllib.loads(file.read_text("utf-8")) if file.exists() else {}


def claims_by_study(published: Mapping[str, Any]) -> dict[str, dict[str, tuple[str, str]]]:
    """By study and claim: its kind, and what the paper itself reports."""
    found = {}
    for study, table in published.items():
        if study not in _NOT_STUDIES:
            by_kind = {kind: table.get(kind, {}) for kind in KINDS[1:]}
            by_kind["paper"] = {id: text for id, text in table.items() if id not in KINDS}
            found[study] = {id: (k, text) for k, own in by_kind.items() for id, text in own.items()}
    return found


def completed(about: About, header: str, built_in_name: str | None) -> About:
    """With what it leaves out taken from the file's header, and a paper's published.toml."""
    meanings = tomllib.loads((papers_folder() / "keys.toml").read_text("utf-8"))
    usual = About(question=header.partition("\n")[0])
    if built_in_name is None:
        meanings = {key: text for key, text in meanings.items() if key.startswith(_OF_THE_CORE)}
    else:
        paper, study = built_in_name.split("/")
        published = read_published(paper)
        source = published.get("paper", {})
        source = source.get(study, source)  # a study may follow another paper
        values = {id: text for id, (_, text) in claims_by_study(published).get(study, {}).items()}
        cited = {name: source.get(name, "") for name in ("title", "authors", "url")}
        meanings |= published.get("keys", {})  # where a key means something of its own here
        usual = replace(usual, **cited, published=values, terms=published.get("terms", {}))
    usual = replace(usual, keys=meanings)

    def merged(name: str) -> Any:
        own, other = getattr(about, name), getattr(usual, name)
        return {**other, **own} if isinstance(own, Mapping) else own or other

    return About(**{each.name: merged(each.name) for each in fields(About)})


def scale_notes(header: str) -> dict[str, str]:
    """The header's lines such as "quick   20 runs: about a minute", by scale."""
    return dict(re.findall(rf"^({'|'.join(SCALES)}) {{2,}}(.+)$", header, re.MULTILINE))


def unmarked(meaning: str) -> str:
    """A key's meaning without its Markdown links and backticks."""
    return re.sub(r"\[(.*?)\]\(.*?\)", r"\1", meaning).replace("`", "")
