"""Tables in Markdown."""

import re


def table_head(*names: str) -> str:
    return row(*names) + "\n" + "|---" * len(names) + "|"


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"


def cell(text: str) -> str:
    """Escaped where it is not code, so that it neither ends the cell nor starts a tag."""
    pieces = text.replace("\n", " ").replace("|", r"\|").split("`")
    pieces[::2] = [re.sub(r"[<>&*]", lambda at: f"&#{ord(at[0])};", each) for each in pieces[::2]]
    return "`".join(pieces)
