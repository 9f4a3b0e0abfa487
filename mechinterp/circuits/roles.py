"""Heads have no fixed order across seeds, so they are matched by what they do."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..analysis.statistics import over_seeds, share_over_seeds
from ..errors import Bounds, UsageError, require_columns

OTHER = "other"

_KINDS = ("previous_token", "duplicate_token", "induction")
_LABELS = (
    *("site", "layer", "role", "position", "key", "unit"),
    *("receiver_site", "receiver_layer", "receiver_role", "receiver_position", "receiver_unit"),
    *("query_token", "key_token", "source_token", "output_token"),
)


def head_roles(
    scores: pd.DataFrame, threshold: float = 0.5, kinds: Sequence[str] = _KINDS
) -> pd.DataFrame:
    """Give each head a `role`: the kind of attention that it scores highest in.

    Args:
        scores: the table of `head_scores`. The result is a copy with one more column.
        threshold: the least score that earns a role. Any other head has the role "other".
        kinds: the columns that compete. They may be columns of your own.
    """
    Bounds().check("The threshold", threshold)
    require_columns(scores, "layer", "head", *kinds)
    values = scores[list(kinds)].fillna(-np.inf)
    return scores.assign(role=values.idxmax(axis=1).where(values.max(axis=1) >= threshold, OTHER))


def by_role(
    table: pd.DataFrame,
    roles: pd.DataFrame | None = None,
    column: str = "effect",
    *,
    bounds: tuple[float, float] | None = None,
    total: bool = True,
) -> pd.DataFrame:
    """Sum up a table over seeds, with each head's role in place of its number.

    A `receiver_head` gets a role too.

    Args:
        table: as from patching. With `by="head"` it has the columns `layer` and `head`.
        roles: the table of `head_roles` for the same runs. Roles from one step serve a table of
            many. Leave them out for a table without heads, such as one of the residual stream.
        column: the one to sum up.
        bounds: the least and the greatest value that a network's result could have, as in
            `over_seeds`.
        total: in each network, sum over a layer's heads of one role. If false, average them.

    Returns:
        A row for each layer, role and other label. `value`, `low` and `high` are the mean and its
        95% interval, over the `seeds` that have such a head. `prevalence`, with its own interval,
        is the share of all seeds that have one.
    """
    require_columns(table, column)
    if roles is None and table.filter(["head", "receiver_head"]).notna().any(axis=None):
        raise UsageError(
            "A head's number means nothing across seeds, so give the roles from head_roles."
        )
    rows = table if roles is None else _with_roles(table, roles)
    rows = rows.assign(network=rows.get("run_id", rows.get("run", 0)))
    rows = rows.assign(seed=rows.get("seed", rows["network"]))
    settings = [*_swept(table), *(name for name in ("step", "snapshot") if name in rows)]
    if "step" in settings and not rows.groupby("network")["step"].nunique().gt(1).any():
        settings.remove("step")  # runs that stopped at different steps belong together
    axes = [name for name in rows.columns if name.removeprefix("receiver_").startswith("axis_")]
    labels = [name for name in (*_LABELS, *axes) if name in rows]
    summaries = []
    for _, alike in rows.groupby(settings, dropna=False) if settings else [(None, rows)]:
        seeds = alike.groupby("network")["seed"].first()
        for key, own in alike.groupby([*settings, *labels], dropna=False):
            heads = own.groupby("network")[column]
            values = heads.sum(skipna=False) if total else heads.mean(skipna=False)
            mean = over_seeds(values, seeds[values.index], bounds=bounds)
            share = share_over_seeds(seeds.index.isin(values.index), seeds)
            summaries.append((*key, *mean, *share[:3]))
    estimates = ["value", "low", "high", "seeds", "prevalence", "prevalence_low", "prevalence_high"]
    return pd.DataFrame(summaries, columns=[*settings, *labels, *estimates])


def _with_roles(table: pd.DataFrame, roles: pd.DataFrame) -> pd.DataFrame:
    if "head" not in table:
        raise UsageError("This table has no heads, so leave the roles out.")
    require_columns(table, "layer")
    require_columns(roles, "layer", "head", "role")
    if any(name in table and name not in roles for name in ("run_id", "run")):
        raise UsageError(
            "Each run needs roles of its own: score the same runs as in the table, given in the "
            "same way, as Runs or as a stack."
        )
    keys = [name for name in ("run_id", "run", "layer", "head") if name in table and name in roles]
    if roles.duplicated(keys).any():
        keys += [name for name in ("step", "snapshot") if name in table and name in roles]
    if roles.duplicated(keys).any():
        raise UsageError("The roles are of more networks or steps than the table can tell apart.")
    known = roles[[*keys, "role"]]
    rows = (
        table.drop(columns="role", errors="ignore").dropna(subset="head").merge(known, how="left")
    )
    if "receiver_head" in rows:
        names = {name: f"receiver_{name}" for name in ("layer", "head", "role")}
        rows = rows.merge(known.rename(columns=names), how="left")
    if rows.filter(["role", "receiver_role"]).isna().any(axis=None):
        raise UsageError("Some heads of the table have no role. Score the same runs and steps.")
    return rows


def _swept(table: pd.DataFrame) -> list[str]:
    """In every table of runs, the swept settings lie between `seed` and `step`."""
    names = list(table.columns)
    return (
        names[names.index("seed") + 1 : names.index("step")] if {"seed", "step"} <= {*names} else []
    )
