"""Which papers the docs present. One without a published.toml is a draft, and owes them nothing."""

import tomllib

from mechinterp.sweeps.spec.catalog import built_in_studies, papers_folder

KINDS = ("paper", "ours", "self_tests", "uncounted")


def published_papers() -> list[str]:
    return sorted(file.parent.name for file in papers_folder().glob("*/published.toml"))


def published_studies() -> list[str]:
    papers = published_papers()
    return [study for study in built_in_studies() if study.partition("/")[0] in papers]


def published_values(paper: str) -> dict[str, dict[str, tuple[str, str]]]:
    """By study and claim: its kind, and what the paper itself reports."""
    found = {}
    for study, table in _published(paper).items():
        if study != "scoreboard":
            by_kind = {kind: table.pop(kind, {}) for kind in KINDS[1:]} | {"paper": table}
            found[study] = {id: (k, text) for k, own in by_kind.items() for id, text in own.items()}
    return found


def scoreboard_settings(paper: str) -> dict:
    return _published(paper).get("scoreboard", {})


def _published(paper: str) -> dict:
    return tomllib.loads((papers_folder() / paper / "published.toml").read_text("utf-8"))


def title(paper: str) -> str:
    """The first heading of its README."""
    readme = (papers_folder() / paper / "README.md").read_text("utf-8")
    return readme.partition("\n")[0].lstrip("# ")
