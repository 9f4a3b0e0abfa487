"""The task of fitting any Flax model to labelled examples."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from ..data.dataset import Dataset
from ..errors import Bounds, UsageError, require_integer, unknown_name
from ..models.network import mode_arguments
from ..models.weights import by_path, map_weights
from .losses import accuracy, cross_entropy
from .minibatches import apply_shuffle, draw_shuffle
from .optimizers import Optimizer
from .task import Context, State, Task, model_fields

Score = Callable[[Array, Array], Array]


class Split(NamedTuple):
    """The rows of the data set that one run trains and tests on."""

    train: Int[Array, "train"]
    test: Int[Array, "test"]


def supervised(
    model: nn.Module,
    data: Dataset | tuple[Any, Any],
    optimizer: Optimizer | None = None,
    *,
    train_fraction: float = 0.8,
    train_size: int | None = None,
    batch_size: int | None = None,
    evaluation_size: int | None = None,
    loss: Score = cross_entropy,
    metrics: Mapping[str, Score] | None = None,
    vmappable: Sequence[str] = (),
    frozen: Sequence[str] = (),
    fast: bool = True,
) -> Task:
    """Train `model` on a random split of `data`, which each run draws for itself.

    Args:
        model: any Linen module of one input. Dropout and batch statistics work; a `train`,
            `training` or `deterministic` argument is set for you. If it has a method
            `check_inputs`, that is called once with all the inputs.
        data: inputs and labels, with examples along the first axis.
        optimizer: AdamW at a rate of 1e-3 by default.
        train_fraction: the share of examples to train on, rounded down. The rest are the test set.
        train_size: their number, in place of the share. If it is all of them, no `test_` metric is
            logged.
        batch_size: the full training set by default. Minibatches are reshuffled every epoch, and
            the remainder is left out.
        evaluation_size: evaluate on at most this many training examples and as many test examples,
            the same ones each time, where the whole data set would not fit in memory.
        loss: a function of outputs and labels. Its mean is minimised, and logged as `train_loss`
            and `test_loss`.
        metrics: more such functions by name, logged in the same way. Accuracy by default, where
            the loss is the cross-entropy.
        vmappable: fields of `model` that change no shape, so that a sweep over `model.NAME` shares
            one program. A model can also declare them, with their bounds, in `VMAPPABLE`.
        frozen: weights that keep their initial values, by path: "embed/W_E", "*/attn/*".
        fast: use the model's fast form where it has one.
    """
    if not isinstance(model, nn.Module):
        raise UsageError(f"The model must be an instance of a flax.linen.Module; got {model!r}.")
    if not isinstance(optimizer := optimizer or Optimizer(), Optimizer):
        raise UsageError("The optimizer must be a mechinterp.Optimizer; for others, write a Task.")
    dataset = _checked_dataset(data)
    if train_size is not None:
        require_integer("train_size", train_size, 1, len(dataset.labels))
    train_count = train_size or _train_count(len(dataset.labels), train_fraction)
    if batch_size is not None:
        require_integer("batch_size", batch_size, 1, train_count)
    if evaluation_size is not None:
        require_integer("evaluation_size", evaluation_size, 1)
    if hasattr(type(model), "check_inputs"):
        model.check_inputs(dataset.inputs)
    if loss is cross_entropy:
        _check_classes(model, dataset)
    if metrics is None:
        metrics = {"accuracy": accuracy} if loss is cross_entropy else {}
    if "loss" in metrics:
        raise UsageError("The name 'loss' is taken: pass that function as `loss=`, or rename it.")

    fields = dict.fromkeys(vmappable, Bounds()) | getattr(model, "VMAPPABLE", {})
    if unknown := sorted(fields.keys() - vars(model).keys()):
        raise unknown_name("model field", unknown[0], model.__dataclass_fields__)
    has_fast_form = fast and hasattr(type(model), "fast_form")
    shortcuts = getattr(model, "SHORTCUTS", {}) if has_fast_form else {}
    scores = {"loss": loss, **metrics}
    fit = _Fit(model, optimizer, train_count, batch_size, evaluation_size, scores, frozen, fast)
    return Task(
        fit.init,
        fit.step,
        fit.evaluate,
        settings=optimizer.settings | {f"model.{name}": getattr(model, name) for name in fields},
        bounds=optimizer.bounds | {f"model.{name}": bounds for name, bounds in fields.items()},
        data=dataset,
        model=model,
        reads_total_steps=optimizer.reads_total_steps,
        shortcuts={f"model.{name}": value for name, value in shortcuts.items()},
    )


@dataclass(frozen=True)
class _Fit:
    model: nn.Module
    optimizer: Optimizer
    train_count: int
    batch_size: int | None
    evaluation_size: int | None
    scores: Mapping[str, Score]
    frozen: Sequence[str]
    fast: bool

    def init(self, context: Context) -> State:
        order = jax.random.permutation(context.data_key, len(context.data.labels))
        split = Split(order[: self.train_count], order[self.train_count :])
        model = self.model.clone(**model_fields(context.settings))
        mode: dict[str, Any] = mode_arguments(model, training=False)
        extras = dict(model.init(context.key, context.data.inputs[:1], **mode))
        params = extras.pop("params")
        shuffle = jnp.zeros_like(draw_shuffle(context.key)) if self.batch_size else None
        return State(params, (self.optimizer.init(params), shuffle), extras, split)

    def step(self, state: State, context: Context) -> State:
        moments, shuffle = state.optimizer
        shuffle_key, model_key = jax.random.split(context.key)
        rows = state.split.train
        if self.batch_size:
            position = context.step % (self.train_count // self.batch_size)
            shuffle = jax.lax.cond(
                position == 0, lambda: draw_shuffle(shuffle_key), lambda: shuffle
            )
            places = position * self.batch_size + jnp.arange(self.batch_size)
            rows = rows[apply_shuffle(shuffle, places, self.train_count)]
        inputs, labels = context.data.inputs[rows], context.data.labels[rows]

        def mean_loss(params: PyTree) -> tuple[Float[Array, ""], PyTree]:
            current, at = state._replace(params=params), context._replace(key=model_key)
            outputs, extras = self._forward(current, at, inputs, training=True)
            return jnp.mean(self.scores["loss"](outputs, labels)), extras

        gradients, extras = jax.grad(mean_loss, has_aux=True)(state.params)
        params, moments = self.optimizer.update(gradients, moments, state.params, context)
        if self.frozen:  # put back afterwards, since weight decay acts without a gradient
            before = by_path(state.params)
            params = map_weights(lambda path, _: before[path], params, self.frozen)
        return State(params, (moments, shuffle), extras, state.split)

    def evaluate(self, state: State, context: Context) -> dict[str, Float[Array, ""]]:
        inputs, labels = context.data
        split = state.split
        if self.evaluation_size:  # a split is in random order, so its head is a fair sample
            train, test = (rows[: self.evaluation_size] for rows in split)
            sample = jnp.concatenate([train, test])
            inputs, labels = inputs[sample], labels[sample]
            split = Split(*jnp.split(jnp.arange(len(sample)), [len(train)]))
        outputs, _ = self._forward(state, context, inputs, training=False)
        return {
            f"{part}_{name}": jnp.mean(score(outputs[rows], labels[rows]))
            for name, score in self.scores.items()
            for part, rows in split._asdict().items()
            if len(rows)
        }

    def _forward(
        self, state: State, context: Context, inputs: Array, *, training: bool
    ) -> tuple[Array, PyTree]:
        model: Any = self.model.clone(**model_fields(context.settings))
        extras = dict(state.extras or {})
        if self.fast and hasattr(type(model), "fast_form") and model.has_fast_form(len(inputs)):
            return model.fast_form(state.params, inputs), extras
        # What a model sows is appended on every call, so it cannot be carried through a loop.
        mutable = [name for name in extras if training and not _is_sown(extras[name])]
        outputs, changed = model.apply(
            {"params": state.params, **extras},
            inputs,
            rngs=context.key,
            mutable=mutable,
            **mode_arguments(model, training=training),
        )
        return outputs, extras | changed


def _is_sown(collection: PyTree) -> bool:
    leaves = jax.tree.leaves(collection, is_leaf=lambda node: isinstance(node, tuple))
    return any(isinstance(leaf, tuple) for leaf in leaves)


def _checked_dataset(data: Dataset | tuple[Any, Any]) -> Dataset:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise UsageError("The data must be a pair: (inputs, labels).")
    inputs, labels = (np.atleast_1d(np.asarray(part)) for part in data)
    if len(inputs) != len(labels):
        raise UsageError(f"There are {len(inputs)} inputs but {len(labels)} labels.")
    for name, array in (("inputs", inputs), ("labels", labels)):
        if array.dtype.kind in "OSU":
            raise UsageError(f"The {name} must be numbers; got an array of {array.dtype}.")
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise UsageError(f"The {name} hold NaN or infinite values.")
    return Dataset(inputs, labels)


def _train_count(examples: int, fraction: float) -> int:
    Bounds(0, 1).check("task.train_fraction", fraction)
    count = math.floor(round(fraction * examples, 6))  # 0.29 × 100 is 28.999… in floating point
    if not 0 < count < examples:
        raise UsageError(
            f"task.train_fraction = {fraction} leaves no {'test' if count else 'training'} "
            f"examples out of {examples:,}. Choose a value that leaves at least one of each."
        )
    return count


def _check_classes(model: nn.Module, data: Dataset) -> None:
    """A label outside the model's classes would train silently on a wrong loss."""
    if data.labels.dtype.kind not in "iu":
        raise UsageError("The cross-entropy needs integer labels. For other labels, pass `loss=`.")
    mode: dict[str, Any] = mode_arguments(model, training=False)
    logits = jax.eval_shape(
        lambda inputs: model.init_with_output(jax.random.key(0), inputs, **mode)[0], data.inputs[:1]
    )
    if getattr(logits, "shape", ())[:-1] != data.labels[:1].shape:
        raise UsageError(
            f"For one example the model must return logits of shape "
            f"{data.labels[:1].shape} + (classes,); got {jax.tree.map(jnp.shape, logits)}."
        )
    if data.labels.min() < 0 or data.labels.max() >= logits.shape[-1]:
        raise UsageError(
            f"The labels run from {data.labels.min()} to {data.labels.max()}, "
            f"but the model has {logits.shape[-1]} classes."
        )
