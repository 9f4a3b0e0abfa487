"""Write curves to TensorBoard, through the metrics callback."""

from __future__ import annotations

import math
import re
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import UsageError, require_local
from ..sweeps.store.folder import Folder

if TYPE_CHECKING:
    import pandas as pd

_LONGEST_NAME = 200


def tensorboard(directory: str | Path) -> Callable[[pd.DataFrame], None]:
    """A `callback` for `train` or `run` that writes the curves for TensorBoard.

    Args:
        directory: a local folder. Each run gets one inside it, named by its settings and seed.
    """
    require_local("TensorBoard's folder", directory)
    try:
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.summary.writer.record_writer import RecordWriter
    except ImportError:
        raise UsageError(
            'This needs TensorBoard: pip install ".[tensorboard]" in the clone.'
        ) from None
    root = Folder(directory)
    root.require_writable()
    # TensorBoard reads a run's files in the order of their names, so a resume comes last.
    file_name = f"events.out.tfevents.{time.time():.6f}.{uuid.uuid4().hex[:8]}"
    last_steps: dict[Path, int] = {}

    def write(rows: pd.DataFrame) -> None:
        columns = list(rows.columns)
        labels, metrics = columns[: columns.index("step")], columns[columns.index("step") + 1 :]
        for row in rows.to_dict("records"):
            file = root.path / _name({key: row[key] for key in labels}) / file_name
            file.parent.mkdir(parents=True, exist_ok=True)
            values = [{"tag": name, "simple_value": row[name]} for name in metrics]
            event = partial(Event, wall_time=time.time(), step=row["step"])
            events = [] if file in last_steps else [event(file_version="brain.Event:2")]
            if row["step"] <= last_steps.get(file, math.inf):  # has TensorBoard drop redone steps
                events.append(event(session_log=SessionLog(status=SessionLog.START)))
            last_steps[file] = row["step"]
            with file.open("ab") as stream:  # closed each time, as there may be thousands
                for each in (*events, event(summary={"value": values})):
                    RecordWriter(stream).write(each.SerializeToString())

    return write


def _name(labels: dict[str, Any]) -> str:
    """The run's own name comes last, and survives however long the rest is."""
    (_, run), *others = labels.items()
    settings = ",".join(f"{key.rpartition('.')[2]}={value}" for key, value in others)
    return re.sub(r"[^\w=,.+-]", "_", settings, flags=re.ASCII)[:_LONGEST_NAME] + f",run={run}"
