"""Write docs/reference.md from the code's own help texts, configs and docstrings."""

import inspect
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

from . import surface
from .markdown import cell, row, table_head
from .papers import published_studies


def render() -> str:
    frame = Path(__file__).with_suffix(".md").read_text("utf-8")
    parts = {"commands": _commands(), "keys": _keys(), "python": _python()}
    return frame.format(**{name: "\n".join(lines).strip() for name, lines in parts.items()})


def _commands() -> Iterator[str]:
    for name, command in surface.commands().items():
        yield f"\n### {name}\n\n{command.description}\n"
        yield table_head("Argument", "Meaning")
        for word, action in surface.arguments(command).items():
            value = action.metavar or "|".join(action.choices or ())
            shown = f"{word}={value}" if action.option_strings and value else word
            if action.nargs == "+":
                shown += "..."
            yield row(_code(shown), cell(action.help))
        if command.epilog:
            yield f"\n```\n{command.epilog}\n```"


def _keys() -> Iterator[str]:
    meanings = tomllib.loads(Path(__file__).with_name("config_keys.toml").read_text("utf-8"))
    if differing := meanings.keys() ^ surface.config_keys().keys():
        sys.exit(f"tools/config_keys.toml and the published studies differ in {sorted(differing)}.")
    yield table_head("Key", "Meaning", "In")
    for key, studies in surface.config_keys().items():
        yield row(f"`{key}`", meanings[key], _where(studies))


def _where(studies: list[str]) -> str:
    """The papers, with their studies unless all or nearly all have the key."""
    names = []
    for paper in dict.fromkeys(study.partition("/")[0] for study in studies):
        own = [study for study in studies if study.startswith(f"{paper}/")]
        count = sum(study.startswith(f"{paper}/") for study in published_studies())
        names += [paper] if len(own) > max(3, count - 2) else own
    return "most studies" if len(studies) > len(published_studies()) / 2 else ", ".join(names)


def _python() -> Iterator[str]:
    for prefix, names in surface.namespaces().items():
        title = "What compare, inspect and train return" if prefix == "returned" else prefix
        yield f"\n### {title}\n"
        yield table_head("Name", "Is")
        for name, value in names.items():
            yield row(_code(surface.call(name, value)), _summary(value))
            for member, each in surface.members(value).items():
                yield row(_code(f"{name}.{surface.call(member, each)}"), _summary(each))


def _summary(value: object) -> str:
    if isinstance(value, float | tuple):
        return _code(repr(value))
    text = inspect.cleandoc(value.__doc__ or "").partition("\n\n")[0]
    is_generated = inspect.isclass(value) and text.startswith(f"{value.__name__}(")
    return "" if is_generated else cell(" ".join(text.split()))


def _code(text: str) -> str:
    return "`" + text.replace("|", r"\|") + "`"


if __name__ == "__main__":
    (Path(__file__).parents[1] / "docs" / "reference.md").write_text(render(), "utf-8")
