"""A case on our trainer, packed as a sweep would pack it."""

import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from flax import traverse_util

import mechinterp as mi
from mechinterp.sweeps.spec.compile_groups import CompileGroups
from mechinterp.sweeps.spec.config import StudyConfig
from mechinterp.sweeps.spec.loading import load_study
from mechinterp.training import stacks
from mechinterp.training.devices.memory import MemoryLimit
from mechinterp.training.schedule import Schedule
from mechinterp.training.supervised.next_token import shifted

from .baselines.plain_jax import loss_function
from .cases import Case, Start

_NEVER = 2**30
_IMAGES = 1000


class Ours:
    def __init__(self, case: Case) -> None:
        self.case, self.runs, file = case, case.runs, load_study(case.study)
        config = StudyConfig(file, case.scale)
        with tempfile.TemporaryDirectory() as folder:
            config.update({**case.config, **_noise_images(Path(folder), case)})
            self.config = config.values()
            self.compiled = CompileGroups(file.study).find(self.config)
        self.trainer, cost = self.compiled.trainer, self.compiled.cost
        self.rates = np.resize(np.float32(case.rates or [1]), case.runs)
        runs = [(seed, {"model.attention_rate": rate}) for seed, rate in enumerate(self.rates)]
        limit = MemoryLimit(runs_per_group=case.runs if case.runs_at_once else None)
        self.group_size = limit.group_size(cost, case.runs)
        if case.runs_at_once:
            self.trainer.executor.limit(case.runs_at_once)
        else:
            limit.apply(self.trainer.executor, cost)
        self.populations = [
            self.trainer.population(runs[first : first + self.group_size], self.group_size)
            for first in range(0, case.runs, self.group_size)
        ]
        self.carries = [self.trainer.init(each, _NEVER) for each in self.populations]
        self.step = 0

    @property
    def step_flops(self) -> int:
        settings = self.populations[0].settings
        return self.compiled.flops(frozenset(self.compiled.task.settings.keys() - settings.keys()))

    def advance(self, steps: int) -> None:
        times = Schedule(_NEVER, _NEVER, checkpoint_every=self.step + steps)
        for index, population in enumerate(self.populations):
            chunks = self.trainer.chunks(self.carries[index], population, times, self.step)
            self.carries[index] = next(c for c in chunks if c.step == self.step + steps).carry
        self.step += steps

    def keep_one_group(self) -> None:
        """A sweep trains one at a time. Shared among all, a turn would be mostly short calls."""
        del self.populations[1:], self.carries[1:]
        self.runs = self.group_size

    def losses(self) -> np.ndarray:
        if self.case.network == "decoder":  # an evaluation would draw sequences of its own
            start = self.start()
            losses = jax.vmap(loss_function(start), (0, 0, 0, None))
            return np.asarray(jax.jit(losses)(start.params, start.inputs, start.labels, 1))
        metrics = [self._evaluate(index).metrics for index in range(len(self.carries))]
        name = "objective" if self.case.network == "phinet" else "train_loss"
        return np.concatenate([each[name][0, : self.group_size] for each in metrics])[: self.runs]

    def overheads(self) -> tuple[float, float]:
        """The seconds of one run's evaluation, and of a group's pause between chunks of steps."""

        def seconds(steps: int, eval_every: int) -> float:
            times, began = Schedule(self.step + steps, eval_every), time.perf_counter()
            for chunk in self.trainer.chunks(
                self.carries[0], self.populations[0], times, self.step
            ):
                self.carries[0], self.step = chunk.carry, chunk.step
            return time.perf_counter() - began

        seconds(4, 1)  # compiles
        evaluations = [(seconds(31, 1) - seconds(31, _NEVER)) / 30 for _ in range(9)]
        evaluation, began = float(np.median(evaluations)), time.perf_counter()
        for _ in range(10):
            self._evaluate(0)
        return evaluation / self.group_size, (time.perf_counter() - began) / 10 - evaluation

    def start(self) -> Start:
        own = [stacks.take(each.state, np.arange(len(each.diverged_at))) for each in self.carries]
        state = stacks.take(stacks.concatenate(own), np.arange(self.runs))
        params, data = traverse_util.flatten_dict(state.params, sep="/"), self.compiled.task.data
        given = (self.case, self.config, params, self.rates)
        if self.case.network == "odors":
            inputs = state.split["train"]
            return Start(
                *given, inputs, np.broadcast_to(np.arange(inputs.shape[1]) == 0, inputs.shape[:2])
            )
        if self.case.network == "phinet":
            pixels = np.broadcast_to(data["pixels"], (self.runs, *data["pixels"].shape))
            return Start(*given, pixels, pixels[..., 0, 0, 0], *self._image_draws(len(pixels[0])))
        if self.case.network == "decoder":
            return Start(*given, *self._sequences())
        inputs, labels = (np.asarray(part)[state.split.train] for part in data)
        is_minibatch = self.case.network == "mlp"
        return Start(
            *given, inputs, labels, self._minibatches(len(labels[0])) if is_minibatch else None
        )

    def _evaluate(self, index: int):
        chunk = next(self.trainer.chunks(self.carries[index], self.populations[index], Schedule(1)))
        self.carries[index] = chunk.carry
        return chunk

    def _context(self, seed, step) -> mi.Context:
        seen, run = [], self.trainer.one_run.example()._replace(seeds=seed, data_seeds=seed)
        self.trainer.one_run.step(lambda _, context: seen.append(context), None, run, None, step, 0)
        return seen[0]

    def _each_checked_step(self, function):
        """`function` of the contexts that the trainer gives to the steps: [run, step, ...]."""

        def one(seed, step):
            return function(self._context(seed, step), self._context(seed, 0))

        over_steps = jax.vmap(one, in_axes=(None, 0))
        seeds, steps = np.arange(self.runs, dtype=np.uint32), np.arange(self.case.checked_steps)
        return jax.tree.map(np.asarray, jax.jit(jax.vmap(over_steps, (0, None)))(seeds, steps))

    def _minibatches(self, count: int) -> np.ndarray:
        size = self.config["train.batch_size"]

        def rows(now, first):  # all within the first epoch
            places = now.step * size + np.arange(size)
            return mi.shuffled(jax.random.split(first.key)[0], places, count)

        return self._each_checked_step(rows)

    def _sequences(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        sizes = (self.config[f"task.{name}"] for name in ("vocabulary", "length", "span"))
        sample, count = mi.sequences.repeated_tokens(*sizes), self.config["task.batch_size"]
        drawn = self._each_checked_step(
            lambda now, _: shifted(sample(jax.random.split(now.key)[0], count))
        )
        inputs, labels = (each.reshape(self.runs, -1, each.shape[-1]) for each in drawn)
        rows = np.arange(inputs.shape[1]).reshape(-1, count)
        return inputs, labels, np.tile(rows, (self.runs, 1, 1))

    def _image_draws(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        size = self.config["train.batch_size"]

        def draws(now, _):
            epoch_key = jax.random.fold_in(jax.random.fold_in(now.data_key, 0), 0)
            rows = mi.shuffled(epoch_key, now.step * size + np.arange(size), count)
            return rows, jax.random.uniform(now.key, (2 * size, 35), np.float32)

        return self._each_checked_step(draws)


def _noise_images(folder: Path, case: Case) -> dict[str, str]:
    """Smooth colour noise of CIFAR's size, so that the benchmark needs no download."""
    if case.network != "phinet":
        return {}
    coarse = np.random.default_rng(0).uniform(size=(_IMAGES, 4, 4, 3))
    pixels = np.asarray(255 * jax.image.resize(coarse, (_IMAGES, 32, 32, 3), "linear"), np.uint8)
    np.savez_compressed(folder / "noise.npz", x=pixels, y=np.arange(_IMAGES) % 10)
    return {"data.path": str(folder / "noise.npz")}
