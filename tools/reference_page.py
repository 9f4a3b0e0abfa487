"""Write docs/reference.md and docs/api/ from the code's own help texts, configs and docstrings."""

import ast
import inspect
import itertools
import re
import sys
import textwrap
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import mechinterp as mi
from mechinterp.sweeps.spec.catalog import papers_folder
from mechinterp.sweeps.spec.loading import load_study

from . import surface
from .markdown import cell, row, table_head
from .papers import published_studies

PAGES = {
    "mi": ("mi", "mi.sequences", "mi.vision"),
    "analysis": ("mi.analysis", "mi.interventions"),
    "circuits": ("mi.circuits",),
    "evidence": ("mi.evidence",),
    "plot": ("mi.plot",),
    "returned": ("returned",),
}
_SECTION = re.compile(r"^(Args|Attributes|Shared args|Returns|Example):\n", re.MULTILINE)


class Docstring(NamedTuple):
    """Google's style. A module's `Shared args` serve those of its functions that leave them out."""

    text: str
    sections: dict[str, str]

    @classmethod
    def of(cls, value: object) -> "Docstring":
        text, *rest = _SECTION.split(inspect.cleandoc(value.__doc__ or ""))
        bodies = [textwrap.dedent(body).strip() for body in rest[1::2]]
        return cls(text.strip(), dict(zip(rest[::2], bodies, strict=True)))

    def meanings(self, section: str) -> dict[str, str]:
        """By name. One line may explain several, as in "low, high: the two ends"."""
        items = filter(None, re.split(r"\n(?! )", self.sections.get(section, "")))
        pairs = (_unwrapped(item).partition(": ") for item in items)
        return {name.lstrip("*"): text for names, _, text in pairs for name in names.split(", ")}


class Entry(NamedTuple):
    """A public name, such as `Runs.where` in the namespace `mi`."""

    namespace: str
    name: str
    value: object

    @property
    def title(self) -> str:
        return self.name if self.namespace == "returned" else f"{self.namespace}.{self.name}"

    @property
    def is_constant(self) -> bool:
        return isinstance(self.value, float | tuple)

    @property
    def call(self) -> str:
        return self.title.removesuffix(self.name) + surface.call(self.name, self.value)

    @property
    def parameters(self) -> list[str]:
        listed = self.call.removeprefix(self.title).replace("…", "...") or "()"
        nodes = ast.walk(ast.parse(f"def f{listed}: pass"))
        found = [node for node in nodes if isinstance(node, ast.arg)]
        return [node.arg for node in sorted(found, key=lambda node: node.col_offset)]

    @property
    def docstring(self) -> Docstring:
        if self.is_constant:
            meaning = _about(self.namespace).meanings("Attributes").get(self.name, "")
            return Docstring(meaning[:1].upper() + meaning[1:], {})
        return Docstring.of(self.value)

    @property
    def attributes(self) -> dict[str, str]:
        """With those of the records that it extends."""
        kinds = reversed(self.value.__mro__) if inspect.isclass(self.value) else ()
        ours = [kind for kind in kinds if kind.__module__.startswith("mechinterp.")]
        return {k: v for kind in ours for k, v in Docstring.of(kind).meanings("Attributes").items()}

    @property
    def arguments(self) -> dict[str, str]:
        """Those that are explained, in the order of the signature."""
        known = self.docstring.meanings("Args")
        if inspect.isfunction(self.value):
            known = _about(self.namespace).meanings("Shared args") | known
        return {name: known[name] for name in self.parameters if name in known}


def entries() -> Iterator[Entry]:
    for namespace, names in surface.namespaces().items():
        for name, value in names.items():
            yield Entry(namespace, name, value)
            for member, each in surface.members(value).items():
                yield Entry(namespace, f"{name}.{member}", each)


def api_pages() -> dict[str, str]:
    """Each page's text, by its path within docs/."""
    listed = [namespace for namespaces in PAGES.values() for namespace in namespaces]
    if differing := surface.namespaces().keys() ^ listed:
        sys.exit(f"PAGES and the public namespaces differ in {sorted(differing)}.")
    return {f"api/{page}.md": "\n\n".join(_page(names)) + "\n" for page, names in PAGES.items()}


def render() -> str:
    frame = Path(__file__).with_suffix(".md").read_text("utf-8")
    parts = {"commands": _commands(), "keys": _keys()}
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
    meanings = tomllib.loads((papers_folder() / "keys.toml").read_text("utf-8"))
    if unused := meanings.keys() - surface.config_keys().keys():
        sys.exit(
            f"No published study has {sorted(unused)}. Remove them from experiments/keys.toml."
        )
    for key, studies in surface.config_keys().items():
        own = (load_study(study).about.keys.get(key) for study in studies)
        if not (meaning := meanings.get(key) or next(filter(None, own), None)):
            sys.exit(f"Say what {key} means, under [keys] in the published.toml of {studies[0]}.")
        meanings[key] = meaning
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


def _about(namespace: str) -> Docstring:
    if namespace == "returned":
        return Docstring("What `compare`, `inspect` and `train` return.", {})
    return Docstring.of(mi if namespace == "mi" else getattr(mi, namespace.removeprefix("mi.")))


def _page(namespaces: tuple[str, ...]) -> Iterator[str]:
    yield "# " + ("What functions return" if "returned" in namespaces else ", ".join(namespaces))
    yield "<!-- fmt:off -->"  # or ruff would take the signatures for calls, and lay them out anew
    yield (
        "Part of [the reference](../reference.md#python). Examples assume `import mechinterp as "
        "mi`.\n`make reference` writes this page from the docstrings; do not edit it."
    )
    for namespace in namespaces:
        own = [entry for entry in entries() if entry.namespace == namespace]
        if len(namespaces) > 1:
            yield f"## {namespace}"
        yield from _paragraphs(_about(namespace).text)
        index = [_index_row(entry) for entry in own if "." not in entry.name]
        yield "\n".join([table_head("Name", "Summary"), *index])
        for entry in own:
            level = 2 + (len(namespaces) > 1) + entry.name.count(".")
            yield f"{'#' * level} {_heading(entry)}"
            yield from _body(entry)


def _heading(entry: Entry) -> str:
    """Anchors ignore case, so the word "class" is what tells `mi.Run` from `mi.run`."""
    return f"class {entry.title}" if inspect.isclass(entry.value) else entry.title


def _index_row(entry: Entry) -> str:
    anchor = _heading(entry).lower().replace(".", "").replace(" ", "-")
    return row(f"[`{entry.name}`](#{anchor})", cell(entry.docstring.text.partition("\n")[0]))


def _body(entry: Entry) -> Iterator[str]:
    docstring = entry.docstring
    if entry.is_constant:
        yield f"```python\n{entry.title} = {entry.value!r}\n```"
    elif entry.call != entry.title:
        lines = textwrap.wrap(entry.call, 88, subsequent_indent="    ", break_on_hyphens=False)
        yield "\n".join(["```python", *lines, "```"])
    yield from _paragraphs(docstring.text)
    for title, meanings in (("Arguments", entry.arguments), ("Attributes", entry.attributes)):
        if meanings:
            yield f"**{title}**"
            yield "\n".join(_items(meanings))
    if returned := docstring.sections.get("Returns"):
        yield f"**Returns.** {_escaped(_unwrapped(returned))}"
    if example := docstring.sections.get("Example"):
        yield f"**Example**\n\n```pycon\n{example}\n```"


def _items(meanings: dict[str, str]) -> Iterator[str]:
    """Neighbours with one meaning share an item."""
    for text, names in itertools.groupby(meanings, meanings.get):
        yield f"- {', '.join(map(_code, names))}: {_escaped(text)}"


def _paragraphs(text: str) -> Iterator[str]:
    """Each paragraph, and each item of a list, on one line: renderers differ on wrapped ones."""
    for paragraph in filter(None, text.split("\n\n")):
        yield "\n".join(_escaped(_unwrapped(item)) for item in re.split(r"\n(?=- )", paragraph))


def _unwrapped(text: str) -> str:
    return " ".join(text.split())


def _escaped(text: str) -> str:
    """Outside code, so that a formula starts no emphasis and no tag."""
    pieces = text.split("`")
    pieces[::2] = [each.replace("*", r"\*").replace("<", "&lt;") for each in pieces[::2]]
    return "`".join(pieces)


def _code(text: str) -> str:
    return "`" + text.replace("|", r"\|") + "`"


if __name__ == "__main__":
    for name, text in {"reference.md": render(), **api_pages()}.items():
        file = Path(__file__).parents[1] / "docs" / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(text, "utf-8")
