"""Which points share a compiled program: those that differ only in vmappable settings."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property

import jax
import numpy as np

from ..errors import UsageError, require_integer
from ..training.packing import Cost, estimate_cost
from ..training.seeds import MAX_SEED
from ..training.task import State, Task
from ..training.timetable import Timetable
from ..training.trainer import Trainer
from .config import nested
from .files import digest
from .loading import users_code
from .study import Study
from .sweep import CADENCE_KEYS, PARENT_RUN, PARENT_STEP, STEPS, Config

_MAX_PROGRAMS = 1000
_NEVER_STATIC = frozenset({*CADENCE_KEYS, PARENT_RUN, PARENT_STEP, "task.data_seed"})


@dataclass(frozen=True, eq=False)
class Program:
    trainer: Trainer

    @property
    def task(self) -> Task:
        return self.trainer.task

    @cached_property
    def cost(self) -> Cost:
        with users_code("Tracing the task"):
            return estimate_cost(self.trainer)

    @cached_property
    def shapes(self) -> State:
        """One run's state, with a shape and a type in place of each array."""
        run = jax.tree.map(lambda column: column[0], self.trainer.population([(0, {})], 1))
        with self.trainer.numerics(), users_code("Tracing the task"):
            state: State = jax.eval_shape(self.trainer.init_one, run, self.task.data, np.int32(0))
        return state


class Programs:
    """A study's programs, each built when a point first needs it."""

    def __init__(self, study: Study) -> None:
        self._build_task = study.task
        self._by_dynamic_keys: dict[frozenset[str], dict[str, Program]] = {}

    def find(self, config: Config) -> Program | None:
        """None for a study with nothing to train."""
        if self._build_task is None:
            return None
        for dynamic, programs in self._by_dynamic_keys.items():
            if program := programs.get(_static_digest(config, dynamic)):
                return program
        if sum(map(len, self._by_dynamic_keys.values())) >= _MAX_PROGRAMS:
            raise UsageError(
                f"This sweep needs over {_MAX_PROGRAMS:,} compiled programs, one for each "
                "combination of settings that do not vmap. Sweep fewer values of those."
            )
        task = self._task(config)
        dynamic = _NEVER_STATIC.union(task.settings, () if task.reads_total_steps else [STEPS])
        program = Program(Trainer(task, config["train.precision"]))
        self._by_dynamic_keys.setdefault(dynamic, {})[_static_digest(config, dynamic)] = program
        return program

    def check(self, config: Config) -> bool:
        """Refuse a point that cannot be trained. Return whether its task reads the total steps."""
        if self._build_task is None:
            return False
        timetable(config)
        if config.get("task.data_seed") is not None:
            require_integer("task.data_seed", config["task.data_seed"], 0, MAX_SEED)
        program = self.find(config)
        assert program
        program.task.check_settings(config)
        return program.task.reads_total_steps

    def _task(self, config: Config) -> Task:
        assert self._build_task
        visible = {key: value for key, value in config.items() if key not in CADENCE_KEYS}
        with users_code("Building the task"):
            try:
                task = self._build_task(nested({k: v for k, v in visible.items() if k != STEPS}))
            except (AttributeError, KeyError):
                # A builder that needs train.steps has put the length of the run into the task.
                task = self._build_task(nested(visible))
                task = dataclasses.replace(task, reads_total_steps=True)
        if not isinstance(task, Task):
            raise UsageError(f"A study's task function must return a Task; got {type(task)}.")
        for key in task.settings.keys() & config.keys():
            # Runs get the config's value, so whatever the builder did to it would be lost.
            if task.settings[key] != config[key]:
                raise UsageError(
                    f"The config has {key} = {config[key]}, but the task was built with "
                    f"{task.settings[key]}. Pass it on unchanged; to scale it, derive it in the "
                    "config from another key."
                )
        return task


def timetable(config: Config) -> Timetable:
    return Timetable(**{key.partition(".")[2]: config[key] for key in (STEPS, *CADENCE_KEYS)})


def _static_digest(config: Config, dynamic: frozenset[str]) -> str:
    return digest({key: value for key, value in config.items() if key not in dynamic}, 32)
