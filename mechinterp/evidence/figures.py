"""A figure that says which runs it shows."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..errors import NoDataError
from ..sweeps.read.runs import Runs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Draw = Callable[[Runs, "Figure"], str | None]
Text = Callable[[Runs], str]


def titled(title: str | Text, aspect: float, facts: Text) -> Callable[[Draw], Draw]:
    """Decorate a figure: size it, title it, and put its bookkeeping in its caption.

    If it raises `NoDataError`, the figure says why there is nothing to draw.

    Args:
        title: above the figure, and first in its caption. It may be a function of the runs.
        aspect: the figure's height over its width, without the title.
        facts: ends the caption, with the number of runs and the like. A figure that uses only some
            of the runs can return its own text instead.
    """

    def decorate(draw: Draw) -> Draw:
        @functools.wraps(draw)
        def framed(runs: Runs, figure: Figure) -> str | None:
            heading = title if isinstance(title, str) else title(runs)
            figure.set_figheight(0.35 + aspect * figure.get_figwidth())
            try:
                bookkeeping = draw(runs, figure) or facts(runs)
            except NoDataError as missing:
                figure.clear()
                figure.set_layout_engine("none")
                figure.set_figheight(1)
                figure.suptitle(f"{heading}\n{missing}", wrap=True, parse_math=False)
                return None
            figure.suptitle(heading, wrap=True)
            return bookkeeping

        return framed

    return decorate
