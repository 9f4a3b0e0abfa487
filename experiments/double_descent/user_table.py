"""A user's table as a regression problem, with an account of what was left out."""

from __future__ import annotations

import bisect
import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

import mechinterp as mi

MAX_FEATURES = 500
MAX_CATEGORIES = 200
MAX_CELLS = 100_000_000
SPARE_ROWS = 4
_LARGEST = 1e100  # so that squares of products stay finite
_ILL_CONDITIONED = 1e13
_ROUNDING = 1e-20
_SLOW_FEATURES = 200
_PILOT_DRAWS = 21
_FEW_VALUES = 20
_REASONS = {"text": "text", "date": "dates", "empty": "empty"}


@dataclass(frozen=True)
class Options:
    """The keys under `data`. The README describes them."""

    path: str = ""
    target: str = ""
    drop: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    one_hot: bool = False
    standardize: bool = False
    intercept: bool = False
    header: bool | None = None
    decimal: str = ""
    sheet: str = ""


@dataclass(frozen=True)
class Problem:
    regression: mi.analysis.Regression
    target: str
    features: list[str]
    rows_read: int
    threshold: int
    is_exact: bool
    account: str


def load(data: ConfigDict) -> Problem:
    return _load(Options(**data), mi.file_stamp(data.path))


@functools.lru_cache(1)
def _load(options: Options, _: int) -> Problem:
    if not options.path:
        return prepare(_example(), options, "progression")
    table = mi.read_table(
        options.path,
        header=options.header,
        decimal=options.decimal,
        sheet=options.sheet,
        missing=options.missing,
        expected=[options.target],
    )
    return prepare(table, options)


def _example() -> mi.Table:
    from sklearn.datasets import load_diabetes

    frame = load_diabetes(as_frame=True, scaled=False).frame.rename(
        columns={"target": "progression"}
    )
    said = "No data.path was given, so this is an example: the Diabetes table, in its own units."
    return mi.Table(frame.astype(float), dict.fromkeys(frame, "number"), said)


def prepare(table: mi.Table, options: Options, default_target: str = "") -> Problem:
    if not (wanted := options.target or default_target):
        raise mi.UsageError(
            "Name the column to predict with --config.data.target=COLUMN, by name or by position "
            f"from 0. The columns are {_listed(list(table.kinds), 60)}."
        )
    target = table.column(wanted, "target column")
    table.numbers(target)
    used, left_out = _choose_columns(table, target, options)
    gaps = table.frame[[target, *(name for name in used if table.kinds[name] == "number")]].isna()
    complete = ~gaps.any(axis=1).to_numpy()
    counts = gaps.sum().loc[lambda count: count > 0].sort_values(ascending=False, kind="stable")
    by_column = _listed([f"{name} {count:,}" for name, count in counts.items()], 6)
    lines = [table.description]
    lines += [f"Left out as {reason}: {_listed(names)}." for reason, names in left_out.items()]
    if not complete.all():
        lines.append(f"Dropped {np.sum(~complete):,} incomplete rows. Gaps by column: {by_column}.")
    if not used:
        raise mi.UsageError("\n".join([*lines, f"No feature is left to predict {target!r} from."]))
    if complete.sum() <= SPARE_ROWS:
        raise _too_few(lines, complete.sum(), len(used))

    targets = table.frame[target].to_numpy()[complete]
    if np.ptp(targets) == 0:
        raise mi.UsageError(
            f"The target {target!r} is constant: every row used has {targets[0]:g}."
        )
    features, inputs = _design(table, used, complete, options)
    targets = targets - targets.mean() if options.standardize else targets
    regression = mi.analysis.Regression(inputs, targets)
    if not regression.rank:
        raise mi.UsageError("Every feature is zero, or constant and standardized to zero.")
    if len(targets) < regression.rank + SPARE_ROWS:
        raise _too_few(lines, len(targets), len(features))
    lines.append(
        f"Predicting {target!r} in {len(targets):,} rows from {len(features):,} features of rank "
        f"{regression.rank}: {_listed(features)}."
    )
    threshold = interpolation_threshold(regression)
    is_exact = regression.ideal_mse < _ROUNDING * np.mean(targets**2)
    lines += _warnings(regression, features, threshold, is_exact=is_exact)
    account = "\n".join(lines)
    return Problem(regression, target, features, len(complete), threshold, is_exact, account)


def interpolation_threshold(regression: mi.analysis.Regression) -> int:
    """The median number of random rows that are independent, so that any targets can be fitted.

    It is the rank, unless some features are rare, as categories often are.
    """
    generator, rank, found = np.random.default_rng(0), regression.rank, []
    for _ in range(_PILOT_DRAWS):
        rows = regression.inputs[generator.choice(len(regression.inputs), rank, replace=False)]

        def is_dependent(count: int, rows: np.ndarray = rows) -> bool:
            return bool(mi.analysis.LeastSquares(rows[:count]).rank < count)

        sizes = range(1, rank + 1)
        found.append(bisect.bisect(sizes, False, key=is_dependent) if is_dependent(rank) else rank)
    return max(1, int(np.median(found)))


def _warnings(
    regression: mi.analysis.Regression, features: Sequence[str], threshold: int, *, is_exact: bool
) -> Iterator[str]:
    if threshold < regression.rank:
        yield (
            f"Some features are rare, so random rows stop being independent at about {threshold}. "
            "That is taken as the interpolation threshold."
        )
    if is_exact:
        sizes = np.abs(regression.ideal_weights) * np.sqrt(
            np.einsum("rf,rf->f", regression.inputs, regression.inputs)
        )
        parts = [
            name for name, size in zip(features, sizes, strict=True) if size > 1e-6 * sizes.max()
        ]
        yield f"The target is an exact combination of {_listed(parts)}. See data.drop."
    if regression.singular_values[0] > _ILL_CONDITIONED * regression.singular_values[-1]:
        yield (
            "The columns' scales differ so much that float64 loses the smallest singular values. "
            "Set data.standardize=true."
        )
    if len(features) > _SLOW_FEATURES:
        yield "With so many features a seed takes seconds. --seeds=10 gives a first look sooner."


def _choose_columns(
    table: mi.Table, target: str, options: Options
) -> tuple[list[str], dict[str, list[str]]]:
    """The columns to use, and the others by reason."""
    dropped = {table.column(name, "column to drop") for name in options.drop}
    if target in dropped:
        raise mi.UsageError(f"The target {target!r} is also in data.drop.")
    used, left_out = list[str](), defaultdict(list)
    for name, kind in table.kinds.items():
        if name in dropped:
            left_out["asked"].append(name)
        elif options.one_hot and (
            kind == "text" or (kind == "mixed" and table.frame[name].nunique() <= _FEW_VALUES)
        ):
            many = table.frame[name].nunique() > min(MAX_CATEGORIES, len(table.frame) / 2)
            (left_out["text of too many values to encode"] if many else used).append(name)
        elif kind == "text" and _is_mostly_numbers(table.frame[name]):
            left_out["text, though mostly numbers (see data.missing)"].append(name)
        elif kind in _REASONS:
            left_out[_REASONS[kind]].append(name)
        else:
            try:
                largest = table.numbers(name).abs().max()
            except mi.UsageError as error:
                raise mi.UsageError(f"{error} Or leave it out with data.drop.") from error
            if largest > _LARGEST:
                raise mi.UsageError(f"The column {name!r} has {largest:g}, beyond {_LARGEST:g}.")
            if name != target:
                used.append(name)
    return used, left_out


def _is_mostly_numbers(column: pd.Series) -> bool:
    return bool(pd.to_numeric(column.dropna().head(1000), errors="coerce").notna().mean() > 0.5)


def _design(
    table: mi.Table, used: Sequence[str], rows: np.ndarray, options: Options
) -> tuple[list[str], np.ndarray]:
    """The features' names and their matrix, filled a column at a time to spare memory."""
    # In a category, no value is a value of its own.
    texts = {name: table.frame[name].fillna("NA") for name in used if table.kinds[name] != "number"}
    levels = {
        name: sorted(texts[name][rows].unique()) if name in texts else [None] for name in used
    }
    features = [(name, level) for name in used for level in levels[name]]
    count = len(features) + (1 if options.intercept else 0)
    if count > MAX_FEATURES or count * rows.sum() > MAX_CELLS:
        raise mi.UsageError(
            f"{rows.sum():,} rows of {count:,} features are over the limit of {MAX_FEATURES} "
            f"features or {MAX_CELLS:,} cells. Leave some out with data.drop."
        )
    inputs = np.ones((rows.sum(), count), order="F")
    for index, (name, level) in enumerate(features):
        column: pd.Series = table.frame[name] if level is None else texts[name] == level
        values = column.to_numpy(np.float64)[rows]
        if options.standardize:
            values = (values - values.mean()) / values.std() if np.ptp(values) else 0 * values
        inputs[:, index] = values
    names = [name if level is None else f"{name}={level}" for name, level in features]
    if options.intercept:
        names.append("intercept")
    return names, inputs


def _too_few(lines: Sequence[str], rows: int, features: int) -> mi.UsageError:
    problem = (
        f"Too few rows: {rows:,} complete ones for {features:,} features. To see both sides of the "
        f"interpolation threshold takes {SPARE_ROWS} more rows than the table's rank. Leave out "
        "columns with data.drop, those with gaps first."
    )
    return mi.UsageError("\n".join([*lines, problem]))


def _listed(names: Sequence[str], most: int = 25) -> str:
    printable = ["".join(c for c in name[:60] if c.isprintable()) for name in names[:most]]
    shown = ", ".join(printable)
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
