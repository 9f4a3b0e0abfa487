"""Which papers the docs present. One without a published.toml is a draft, and owes them nothing."""

from mechinterp.sweeps.spec.about import claims_by_study, read_published
from mechinterp.sweeps.spec.catalog import built_in_studies, papers_folder


def published_papers() -> list[str]:
    return sorted(file.parent.name for file in papers_folder().glob("*/published.toml"))


def published_studies() -> list[str]:
    papers = published_papers()
    return [study for study in built_in_studies() if study.partition("/")[0] in papers]


def published_values(paper: str) -> dict[str, dict[str, tuple[str, str]]]:
    """By study and claim: its kind, and what the paper itself reports."""
    return claims_by_study(read_published(paper))


def scoreboard_settings(paper: str) -> dict:
    return read_published(paper).get("scoreboard", {})


def title(paper: str) -> str:
    """The first heading of its README."""
    readme = (papers_folder() / paper / "README.md").read_text("utf-8")
    return readme.partition("\n")[0].lstrip("# ")
