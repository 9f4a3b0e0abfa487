"""MkDocs hook: build the site from pages that are written to be read in the repository.

A file's path in the site is its path in the repository, less `docs/`. The README, the papers' pages
and whatever a page links to are brought in from outside that folder.
"""

import glob
import json
import os
import re
from pathlib import Path, PurePosixPath

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from pygments.formatters import HtmlFormatter

_CODE_OR_LINK = re.compile(r"^ *```.*?^ *```|`[^`\n]*`|\]\(([^):#\s]+)(#[^)\s]*)?\)", re.M | re.S)
_LINK_TO_NOTHING = re.compile(r"\[([^\[\]]*)\]\(<>\)")
_FENCE_OR_LIST_INDENT = re.compile(r"^```.*?^```|^( {2,3})```.*?^\1```|^ {2,3}(?=\S)", re.M | re.S)


def on_config(config: MkDocsConfig) -> None:
    config.mdx_configs["toc"]["slugify"] = _github_anchor


def on_files(files: Files, config: MkDocsConfig) -> Files:
    root = Path(config.docs_dir).resolve().parent
    waiting = [root / "README.md", *root.glob("experiments/*/*.md")]
    waiting += [*root.glob("docs/**/*.md"), *root.glob("docs/notebooks/*.ipynb")]
    seen = set()
    while waiting:
        source = waiting.pop()
        if source in seen:
            continue
        seen.add(source)
        path = _site_path(source, root)
        if path.endswith(".md"):
            text, linked = _relinked(_markdown(source), source, root)
            waiting += linked
            file = File.generated(config, path, content=_for_python_markdown(text))
        else:
            file = File.generated(config, path, abs_src_path=str(source))
        if old := files.get_file_from_path(path):
            files.remove(old)
        files.append(file)

    colours = HtmlFormatter().get_token_style_defs(".code")
    files.append(File.generated(config, "code.css", content="\n".join(colours)))
    config.nav = _expanded(config.nav, [file.src_uri for file in files.documentation_pages()])
    return files


def on_post_build(config: MkDocsConfig) -> None:
    """A page that is opened from the disk may load a script, but may not fetch JSON."""
    index = Path(config.site_dir, "search/search_index.json")
    index.with_suffix(".js").write_text(f"const searchIndex = {index.read_text('utf-8')};", "utf-8")
    index.unlink()


def _site_path(source: Path, root: Path) -> str:
    path = source.relative_to(root).as_posix()
    if path == "README.md":
        return "overview.md"  # MkDocs would take a README for a second index
    path = path.removeprefix("docs/")
    if source.is_dir():
        return f"{path}/pictures.md"
    if source.suffix == ".ipynb":
        return path.removesuffix(".ipynb") + ".md"
    if source.suffix in (".md", ".png", ".svg", ".pdf"):
        return path
    return f"{path}.txt"  # which a browser shows, where it would download a .py file


def _markdown(source: Path) -> str:
    if source.is_dir():
        return _pictures_page(source)
    if source.suffix == ".ipynb":
        return _notebook_page(source)
    return source.read_text("utf-8")


def _pictures_page(folder: Path) -> str:
    """Every figure under a folder of the gallery, with its caption."""
    name = "/".join(folder.parts[-3:-1]) if folder.name == "figures" else folder.name
    lines = [f"# Figures: {name}"]
    for picture in sorted(folder.rglob("*.png")):
        export = picture.parents[1]
        listed = export / "figures.json"
        figures = json.loads(listed.read_text("utf-8")) if listed.exists() else []
        captions = {figure["name"]: figure["caption"] for figure in figures}
        lines.append(f"## {export.name}: {picture.stem}")
        lines.append(f"![{picture.stem}]({picture.relative_to(folder).as_posix()})")
        lines.append(captions.get(picture.stem, ""))
    return "\n\n".join(lines)


def _notebook_page(notebook: Path) -> str:
    parts = []
    for cell in json.loads(notebook.read_text("utf-8"))["cells"]:
        text = "".join(cell["source"])
        parts.append(f"```python\n{text}\n```" if cell["cell_type"] == "code" else text)
    parts.append(f'<a href="{notebook.name}" download>Download this notebook</a>')
    return "\n\n".join(parts)


def _relinked(text: str, source: Path, root: Path) -> tuple[str, list[Path]]:
    """The text with its links as they are in the site, and the files that they lead to."""
    folder = source if source.is_dir() else source.parent
    here = PurePosixPath(_site_path(source, root)).parent
    linked = []

    def relink(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        target = (folder / match[1]).resolve()
        if not target.exists() or not target.is_relative_to(root):
            return match[0]  # for MkDocs to report
        if target.is_dir() and not any(target.rglob("*.png")):
            return "](<>)"
        linked.append(target)
        path = Path(os.path.relpath(_site_path(target, root), here)).as_posix()
        anchor = match[2] if match[2] and target.suffix in (".md", ".ipynb") else ""
        return f"]({path}{anchor})"

    return _LINK_TO_NOTHING.sub(r"\1", _CODE_OR_LINK.sub(relink, text)), linked


def _for_python_markdown(text: str) -> str:
    """Unlike GitHub, it wants four spaces within a list, and no escaped bar in a cell's code."""

    def indent(match: re.Match[str]) -> str:
        if match[0].startswith("```"):
            return match[0]
        return re.sub(rf"(?m)^{match[1] or match[0]}", "    ", match[0])

    def unescape(row: re.Match[str]) -> str:
        return re.sub(r"`[^`]*`", lambda code: code[0].replace(r"\|", "|"), row[0])

    return re.sub(r"(?m)^\|.*", unescape, _FENCE_OR_LIST_INDENT.sub(indent, text))


def _github_anchor(heading: str, separator: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", separator)


def _expanded(nav: list, pages: list[str]) -> list:
    """With each pattern replaced by the pages that match it."""
    entries = []
    for entry in nav:
        if isinstance(entry, str) and glob.has_magic(entry):
            entries += sorted(page for page in pages if PurePosixPath(page).match(entry))
        elif isinstance(entry, dict):
            [(title, under)] = entry.items()
            entries.append({title: _expanded(under, pages) if isinstance(under, list) else under})
        else:
            entries.append(entry)
    return entries
