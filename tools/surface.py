"""The public interface, as the code has it now: commands, config keys and Python names."""

import argparse
import dataclasses
import inspect
from collections.abc import Iterator
from functools import cache, cached_property
from types import ModuleType

import flax.linen as nn

import mechinterp as mi
from mechinterp.cli.parser import parsers
from mechinterp.evidence.comparison import Comparison
from mechinterp.inspection import Inspection
from mechinterp.sweeps.in_memory.trained import Trained
from mechinterp.sweeps.spec.catalog import SCALES
from mechinterp.sweeps.spec.config import StudyConfig
from mechinterp.sweeps.spec.loading import load_study
from mechinterp.training.optimizers import UpdateRule

from .papers import published_studies

# What `compare`, `inspect` and `train` return. Like `Run` and `Runs`, only the core makes them.
_RETURNED = {each.__name__: each for each in (Comparison, Inspection, Trained)}
_FOR_THE_CORE = {
    *("Measure.stored_version", "Measure.source", "Measure.steps_among", "Study.named_measures"),
    *("Task.check_settings", "Task.shortcuts_at", "Task.step_at", "Task.network", "Network.check"),
    *("Recordings.note", "Optimizer.numbers", "Context.of", "MLP.first_layer_tables"),
    *("Decoder.check_inputs", "Decoder.fast_form_from", "Run.has_network"),
    *(
        f"{model}.{name}"
        for model in ("MLP", "Transformer")
        for name in ("check_inputs", "fast_form", "has_fast_form")
    ),
}


def commands() -> dict[str, argparse.ArgumentParser]:
    return parsers()[1]


def arguments(command: argparse.ArgumentParser) -> dict[str, argparse.Action]:
    actions = [action for action in command._actions if action.dest != "help"]
    return {(action.option_strings or [action.metavar])[0]: action for action in actions}


@cache
def config_keys() -> dict[str, list[str]]:
    """Each key, and the published studies that have it at some scale."""
    keys = {}
    for study in published_studies():
        file = load_study(study)
        for key in {key for scale in SCALES for key in StudyConfig(file, scale).values()}:
            keys.setdefault(key, []).append(study)
    return dict(sorted(keys.items()))


def namespaces() -> dict[str, dict[str, object]]:
    inner = {f"mi.{name}": getattr(mi, name) for name in mi.__all__}
    modules = {"mi": mi} | {name: each for name, each in inner.items() if inspect.ismodule(each)}
    return {prefix: _names(module) for prefix, module in modules.items()} | {"returned": _RETURNED}


def members(value: object) -> dict[str, object]:
    """The public methods and properties that a class defines itself."""
    own = vars(value) if inspect.isclass(value) else {}
    if value is mi.Optimizer:  # what `Optimizer.of` returns has these too
        own = {**vars(UpdateRule), **own}
    kinds = (property, cached_property, classmethod, staticmethod)
    return {
        name: getattr(value, name)
        for name, each in own.items()
        if name[0] != "_"
        and f"{value.__name__}.{name}" not in _FOR_THE_CORE
        and (isinstance(each, kinds) or inspect.isfunction(each))
    }


def call(name: str, value: object) -> str:
    """A name with its parameters and their defaults, if it has any."""
    is_error = inspect.isclass(value) and issubclass(value, Exception)
    if not callable(value) or is_error or name in ("Run", "Runs", "Trained"):
        return name
    hidden = ("self", "parent", "name") if _is_flax_module(value) else ("self",)
    parameters = [
        each.replace(annotation=each.empty, default=_shown(each.default))
        for each in inspect.signature(value).parameters.values()
        if each.name not in hidden and each.name[0] != "_"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def lines() -> Iterator[str]:
    for name, command in commands().items():
        yield from (f"mechinterp {name} {argument}" for argument in arguments(command))
    yield from (f"{key} in {' '.join(studies)}" for key, studies in config_keys().items())
    for prefix, names in namespaces().items():
        for name, value in names.items():
            yield f"{prefix}.{call(name, value)}"
            yield from (f"{prefix}.{name}.{call(*each)}" for each in members(value).items())


class _Name(str):
    __repr__ = str.__str__


def _names(module: ModuleType) -> dict[str, object]:
    found = {name: getattr(module, name) for name in sorted(module.__all__, key=str.casefold)}
    return {name: value for name, value in found.items() if not inspect.ismodule(value)}


def _is_flax_module(value: object) -> bool:
    return inspect.isclass(value) and issubclass(value, nn.Module)


def _shown(default: object) -> object:
    """Without an address, which would differ from process to process."""
    if callable(default) and default is not inspect.Parameter.empty:
        return _Name(default.__name__)
    return _Name("…") if default is dataclasses._HAS_DEFAULT_FACTORY else default


if __name__ == "__main__":
    print("\n".join(lines()))
