"""A study: a config file bound to a task, measures, figures and claims."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...errors import UsageError
from .about import About
from .measure import Measure, as_measure

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from ml_collections import ConfigDict

    from ...training.task import Stop, Task

# `Run` and `Runs` are defined above this layer.
_Run = Any
_Runs = Any


@dataclass(frozen=True)
class Study:
    """What a config file assigns to `STUDY`, beside its `get_config(scale)`.

    Args:
        task: builds the task from one point's config. Without it there is nothing to train, and
            the measures do all the work.
        measures: computed for each run once it has finished.
        figures: each draws on the figure that it is given, which is saved under its name. The
            first is the key figure, with which the report opens.
        claims: each a `Claim`, for claims.json.
        summary: sees all runs, and returns numbers for summary.json.
        added_keys: keys added since the study's first release, each with the value that gives the
            old behaviour. At that value a key changes no run's name, so old folders still resume.
        check: sees each point's config before anything is written, as the place to open its
            inputs. Text that it returns is shown with the plan. A `UsageError` refuses the sweep,
            and a `NoDataError` leaves that point out and shows why.
        stop: a run ends at the first evaluation whose metrics make this true. For a rule that
            depends on the config, give `stop` to the task.
        about: the paper, the question and the terms, for the report and for `mechinterp list`.
    """

    task: Callable[[ConfigDict], Task] | None = None
    measures: Sequence[Measure | Callable[[_Run], object]] = ()
    figures: Sequence[Callable[[_Runs, Figure], object]] = ()
    claims: Sequence[Callable[[_Runs], Mapping[str, Any]]] = ()
    summary: Callable[[_Runs], Mapping[str, Any]] | None = None
    added_keys: Mapping[str, Any] = field(default_factory=dict)
    check: Callable[[ConfigDict], str | None] | None = None
    stop: Stop | None = None
    about: About = field(default_factory=About)

    def __post_init__(self) -> None:
        if self.stop is not None and self.task is None:
            raise UsageError("A study with no task trains nothing, so it cannot have `stop`.")
        if not isinstance(self.about, About):
            raise UsageError(f"A study's about must be a mechinterp.About; got {self.about!r}.")
        ids = [getattr(claim, "id", None) for claim in self.claims]
        if None not in ids and (strays := sorted(self.about.published.keys() - set(ids))):
            raise UsageError(f"About has a published value for {strays[0]!r}, which is no claim.")
        measures = [measure.name for measure in self.named_measures]
        figures = [getattr(figure, "__name__", "") for figure in self.figures]
        for kind, names in (("measure", measures), ("figure", figures)):
            if len(set(names)) < len(names) or not all(name.isidentifier() for name in names):
                raise UsageError(f"Each {kind} needs a name of its own; got {names}.")

    @cached_property
    def named_measures(self) -> list[Measure]:
        return [as_measure(measure) for measure in self.measures]
