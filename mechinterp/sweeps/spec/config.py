"""A study's ConfigDict as flat dotted keys, with typed overrides."""

import contextlib
import dataclasses
import math
import numbers
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ml_collections import ConfigDict, config_dict

from ...errors import UsageError, require_choice, unknown_name
from ...training.schedule import Schedule
from .catalog import SCALES
from .loading import StudyFile, users_code

_TRUTH = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a finite number", str: "text"}


class StudyConfig:
    """One fresh result of `get_config(scale)`. Setting a key recomputes those derived from it."""

    def __init__(self, file: StudyFile, scale: str) -> None:
        require_choice("The scale", scale, SCALES)
        with users_code(f"get_config({scale!r}) of {file.name}"):
            config = file.get_config(scale)
        if not isinstance(config, ConfigDict):
            raise UsageError(f"get_config of {file.name} must return an ml_collections.ConfigDict.")
        self.seeds = config.get("seeds", 1)
        self.sweep = config.get("sweep", [])
        self._config = config.unlock()
        if file.study.task:
            self._add_common_keys()
        elif "steps" in config.get("train", {}):
            raise UsageError(f"{file.name} has no task, so its config cannot have train.steps.")
        self._fields = dict(_fields(config))

    def values(self) -> dict[str, Any]:
        return {key: _stored(key, owner[name]) for key, (owner, name) in self._fields.items()}

    def update(self, values: Mapping[str, Any]) -> None:
        for key, value in values.items():
            owner, name = self._field(key)
            with owner.ignore_type():
                owner[name] = self.coerce(key, value)

    def coerce(self, key: str, value: Any) -> Any:
        """`value` as the type of the key's default. Text is parsed, as from a command line."""
        owner, name = self._field(key)
        default = owner[name]
        if default is None and (value is None or value in ("None", "none", "")):
            return None
        kind = owner.get_type(name) if default is None else type(_stored(key, default))
        if kind not in (list, tuple):
            return coerce_scalar(key, value, kind)
        if isinstance(value, str):
            value = _items(value)
        items = value if isinstance(value, Iterable) else [value]
        item_kind = type(_stored(key, default[0])) if default else object
        return tuple(coerce_scalar(f"Each of {key}", item, item_kind) for item in items)

    def _field(self, key: str) -> tuple[ConfigDict, str]:
        if key in ("seed", "seeds"):
            raise UsageError("Choose seeds with --seeds=N or --seeds=A:B (in Python, seeds=).")
        if key not in self._fields:
            raise unknown_name("config key", key, self._fields)
        return self._fields[key]

    def _add_common_keys(self) -> None:
        config = self._config
        if "steps" not in config.get("train", {}):
            raise UsageError("A study with a task must set config.train.steps.")
        defaults = dataclasses.asdict(Schedule(steps=1)) | {"precision": "highest"}
        defaults["keep_checkpoints"] = 2  # the older is the fallback if the newer is damaged
        for name, default in defaults.items():
            if name not in config.train:
                config.train[name] = default
        if "task" not in config:
            config.task = ConfigDict()
        if isinstance(config.task, ConfigDict) and "data_seed" not in config.task:
            config.task.data_seed = config_dict.placeholder(int)


class _Watched(ConfigDict):  # type: ignore[misc]
    """A ConfigDict that notes which of its keys are read."""

    def __getitem__(self, name: str) -> Any:
        if "note" in vars(self):  # not yet, while it is being filled
            vars(self)["note"](name)
        return super().__getitem__(name)


def nested(values: Mapping[str, Any], read: set[str] | None = None) -> ConfigDict:
    """The locked ConfigDict that has these dotted keys. `read` collects those that get read."""
    kind = ConfigDict if read is None else _Watched
    sections = {"": kind()}
    for key, value in values.items():
        *parents, name = key.split(".")
        prefix = ""
        for parent in parents:
            owner, prefix = sections[prefix], f"{prefix}{parent}."
            if prefix not in sections:
                owner[parent] = sections[prefix] = kind()
        sections[prefix][name] = tuple(value) if isinstance(value, list) else value
    config = sections[""].lock()
    if read is not None:
        for prefix, section in sections.items():
            section.__dict__["note"] = lambda name, prefix=prefix: read.add(prefix + name)
    return config


def coerce_scalar(key: str, given: Any, kind: type) -> Any:
    value = given.item() if getattr(given, "shape", None) == () else given
    if hasattr(value, "__fspath__"):
        value = str(value)
    if isinstance(value, str) and kind is bool:
        value = _TRUTH.get(value.strip().lower(), value)
    elif isinstance(value, str) and kind is not str:
        value = _as_number(value, keep_infinite=kind in _TYPE_NAMES)  # elsewhere "inf" is a word
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if is_number and kind is str:  # such as a column's position, or a marker
        return str(value)
    if is_number and abs(value) < 1e300:
        if kind is float or (kind is int and value == math.floor(value)):
            return kind(value) + 0  # −0.0 and 0.0 must name the same run
    elif is_number:
        raise UsageError(f"{key} must be a finite number; got {given!r}.")
    if kind not in _TYPE_NAMES or (kind in (bool, str) and isinstance(value, kind)):
        return _stored(key, value)
    raise UsageError(f"{key} must be {_TYPE_NAMES[kind]}; got {given!r}.")


def _items(text: str) -> list[str]:
    """`a,b`, `(a, b)` or `["a", "b, c"]`. Brackets within an item, as in CO(GT), are kept."""
    text = text.strip()
    text = text[1:-1] if text[:1] + text[-1:] in ("()", "[]") else text
    items = re.findall(r"""\s*("[^"]*"|'[^']*'|[^,]+)""", text)
    return [item.strip().strip("'\"") for item in items if item.strip()]


def _as_number(text: str, *, keep_infinite: bool) -> Any:
    for kind in (int, float):
        with contextlib.suppress(ValueError, OverflowError):
            if math.isfinite(number := kind(text)) or keep_infinite:
                return number
    return text


def _fields(config: ConfigDict, prefix: str = "") -> Iterable[tuple[str, tuple[ConfigDict, str]]]:
    for name, value in config.items():
        if isinstance(value, ConfigDict):
            yield from _fields(value, f"{prefix}{name}.")
        elif prefix or name not in ("seeds", "sweep"):
            if not prefix and name in ("seed", "run_id", "status", "step"):
                raise UsageError(f"config.{name} is the name of a column of runs.csv: rename it.")
            yield f"{prefix}{name}", (config, name)


def _stored(key: str, value: Any) -> Any:
    """`value` as it comes back from JSON."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [_stored(key, item) for item in value]
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    raise UsageError(f"{key} must hold finite numbers, text, or tuples of them; got {value!r}.")
