"""A group's values of one measure, in one .npz file.

A record is one run at one step. Each output's values over the records are flattened and joined,
with their shapes beside them. A table is stored as one such output for each of its columns.
Floats are stored as planes of bytes (all first bytes, then all second bytes), which deflate better.
"""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import UsageError
from ..origins.origin import Origin, changes
from .checksums import read_arrays, write_arrays
from .contents import Contents
from .group import RunGroup
from .measure_versions import group_origin

if TYPE_CHECKING:
    import pandas as pd

Outputs = dict[str, "np.ndarray | pd.DataFrame"]
Records = dict[tuple[str, int], Outputs]  # by run id and step


def as_outputs(name: str, result: Any) -> Outputs:
    """What a measure returned, checked and named."""
    import pandas as pd

    if hasattr(result, "_fields") and len({np.shape(part) for part in result}) > 1:
        result = result._asdict()  # a named tuple that cannot be one array
    outputs: Outputs = {}
    for key, value in (result if isinstance(result, Mapping) else {name: result}).items():
        if isinstance(value, pd.DataFrame):
            table = value.reset_index(drop=not any(value.index.names))
            columns = {str(column): _array(key, table[column].tolist()) for column in table}
            outputs[str(key)] = pd.DataFrame(columns)
        else:
            outputs[str(key)] = _array(key, value)
    return outputs


def write_records(
    group: RunGroup, name: str, version: str, records: Records, origin: Origin
) -> None:
    import pandas as pd

    series: dict[tuple[str, str | None], list[tuple[int, np.ndarray]]] = defaultdict(list)
    keys = sorted(records)
    for index, key in enumerate(keys):
        for output, value in records[key].items():
            if isinstance(value, pd.DataFrame):
                for column in value.columns:
                    series[output, column].append((index, _array(output, value[column].tolist())))
            else:
                series[output, None].append((index, value))
    arrays = {}
    listing: list[dict[str, object]] = []
    for (output, part), entries in series.items():
        filled = [array.ravel() for _, array in entries if array.size]
        values = np.concatenate(filled or [entries[0][1].ravel()])
        shapes = [(index, array.shape) for index, array in entries]
        listing.append({"output": output, "column": part, "shapes": shapes})
        if values.dtype.kind == "f":
            listing[-1]["planes_of"] = values.dtype.str
            values = values.view(np.uint8).reshape(-1, values.itemsize).T.copy()
        arrays[f"values_{len(listing) - 1}"] = values
    head = {"version": version, "origin": origin, "records": keys, "series": listing}
    write_arrays(group.measure_file(name), {"index": np.array(json.dumps(head)), **arrays})


class MeasureFile:
    """It holds nothing if its values are lost or out of date. Only `records` decodes them."""

    def __init__(self, contents: Contents, group: RunGroup, name: str, version: str) -> None:
        self._arrays = read_arrays(group.measure_file(name))
        index = json.loads(self._arrays["index"].item()) if self._arrays else {}
        present = group_origin(contents.progress[group], contents.steps_of(group))
        if index.get("version") != version or changes(index.get("origin", {}), present):
            index = {}
        self._series = index.get("series", [])
        self.origin: Origin = index.get("origin", {})
        self.keys = [(run, step) for run, step in index.get("records", [])]
        self.outputs = {series["output"] for series in self._series}

    def records(self) -> Records:
        import pandas as pd

        outputs: list[dict[str, Any]] = [{} for _ in self.keys]
        for number, series in enumerate(self._series):
            values, start = self._arrays[f"values_{number}"], 0
            if "planes_of" in series:
                values = values.T.flatten().view(series["planes_of"])
            for record, shape in series["shapes"]:
                array = values[start : (start := start + math.prod(shape))].reshape(shape)
                if series["column"] is None:
                    outputs[record][series["output"]] = array
                else:
                    outputs[record].setdefault(series["output"], {})[series["column"]] = array
        return {
            key: {k: pd.DataFrame(v) if isinstance(v, dict) else v for k, v in found.items()}
            for key, found in zip(self.keys, outputs, strict=True)
        }


def current_records(
    contents: Contents, name: str, version: str, groups: Iterable[RunGroup] | None = None
) -> Records:
    """One measure's values, for the runs that count in these groups, or in any."""
    found: Records = {}
    for group in contents.progress if groups is None else groups:
        records = MeasureFile(contents, group, name, version).records()
        found |= {key: each for key, each in records.items() if contents.rows[key[0]][0] == group}
    return found


def _array(name: object, value: object) -> np.ndarray:
    array = np.asarray(value)
    if array.dtype.name == "bfloat16":  # which NumPy cannot store
        array = array.astype(np.float32)
    if array.dtype.kind not in "biufcU":
        raise UsageError(
            f"The measure's output {name!r} must be a number, text, an array or a DataFrame; "
            f"got {type(value).__name__}."
        )
    return array
