"""`supervised`: `minimize`, for the mean loss of a model on labelled examples."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ...data.dataset import Dataset
from ...errors import UsageError, require_function, require_integer
from ...models.adapters.adapter import Adapter, Call
from ...models.model import AnyModel, adapter_of
from .. import stacks
from ..losses import accuracy, cross_entropy
from ..minimize import minimize
from ..optimizers import AnyOptimizer
from ..task import Context, Metrics, State, Stop, Task, Update, model_fields
from .examples import (
    USUAL_FRACTION,
    Examples,
    Sampler,
    checked_examples,
    require_drawn_from_key,
    rows_of,
)

Score = Callable[[PyTree, PyTree], Array]
Augment = Callable[[PRNGKeyArray, PyTree], PyTree]


@dataclass(frozen=True)
class LossFromPosition:
    """A loss on sequences that, in training, reads no output before position `first`."""

    loss: Score
    first: int

    def __call__(self, outputs: PyTree, labels: PyTree) -> Array:
        return self.loss(outputs, labels)


def supervised(
    model: AnyModel,
    data: Dataset | tuple[Any, Any] | Sampler,
    optimizer: AnyOptimizer | None = None,
    *,
    train_fraction: float = USUAL_FRACTION,
    train_size: int | None = None,
    batch_size: int | None = None,
    evaluation_size: int | None = None,
    loss: Score = cross_entropy,
    metrics: Mapping[str, Score] | None = None,
    vmappable: Sequence[str] = (),
    frozen: Sequence[str] = (),
    fast: bool = True,
    test_data: Dataset | tuple[Any, Any] | None = None,
    augment: Augment | None = None,
    evaluation_batch_size: int | None = None,
    stop: Stop | None = None,
) -> Task:
    """A `Task` that trains a model on labelled examples.

    Unless `test_data` is given, each run draws its own split.

    Args:
        model: a Linen module, or a `Model`. Dropout and batch statistics are switched for you.
        data: inputs and labels, each an array or a dict or tuple of arrays, with examples along the
            first axis. Or a function `sample(key, count)` that returns such a pair, for fresh
            examples at each step.
        optimizer: an `Optimizer` or any optax rule. AdamW at a rate of 1e-3 by default.
        train_fraction: the share of examples to train on, rounded down. The rest are the test set.
        train_size: the number of examples to train on, in place of the share. If it is all of them,
            no `test_` metric is logged.
        batch_size: the examples in each step: by default the whole training set, and a sampler
            needs it. Minibatches are reshuffled every epoch, and the remainder is left out.
        evaluation_size: evaluate on at most this many training examples and as many test examples,
            the same ones each time. Of a sampler 1,024 are drawn by default: a fixed test set for
            each run, and fresh ones for the `train_` metrics.
        loss: a function of outputs and labels. Its mean is minimised, and logged as `train_loss`
            and `test_loss`.
        metrics: more such functions by name, logged in the same way. Accuracy by default, where the
            loss is the cross-entropy.
        vmappable: fields of a Linen module that change no shape, so that a sweep over `model.NAME`
            shares one program. A module can also declare them, with their bounds, in `VMAPPABLE`.
        frozen: weights that keep their initial values, by path: "embed/W_E", "*/attn/*".
        fast: use the model's fast form where it has one: the same function, with less arithmetic.
        test_data: a test set for all runs. They then train on all of `data`, or on `train_size`.
        augment: `augment(key, inputs)` changes each training batch. Evaluation goes without.
        evaluation_batch_size: evaluate this many examples at a time, to bound memory.
        stop: `stop(metrics)` ends a run at the first evaluation where it is true. It is traced, so
            join conditions with & and |.

    Example:
        >>> import flax.linen as nn
        >>> import numpy as np
        >>> points = np.linspace(-1, 1, 20, dtype=np.float32)[:, None]
        >>> signs = (points[:, 0] > 0).astype(int)
        >>> task = mi.supervised(nn.Dense(2), (points, signs), mi.Optimizer(learning_rate=0.1))
        >>> trained = mi.train(task, seeds=2, steps=100, progress=False)
        >>> trained.table["train_accuracy"].tolist()
        [1.0, 1.0]
    """
    adapter = adapter_of(model)
    examples, like = checked_examples(
        data, test_data, train_fraction, train_size, batch_size, evaluation_size
    )
    if evaluation_batch_size is not None:
        require_integer("evaluation_batch_size", evaluation_batch_size, 1)
    if "loss" in (metrics or {}):
        raise UsageError("The name 'loss' is taken: pass that function as `loss=`, or rename it.")
    scores = {"loss": loss, **(metrics or {})}
    for name, score in scores.items():
        require_function(name, score, "outputs", "labels")
    fields = {f"model.{k}": v for k, v in adapter.vmappable_fields(tuple(vmappable)).items()}
    if examples.data:
        adapter.check_inputs(examples.data.inputs)
    if augment:
        _check_augment(augment, like.inputs)
    outputs = output_shapes(adapter, like.inputs)
    if loss is cross_entropy:
        _check_classes(outputs, like.labels, examples.data)
        scores |= {"accuracy": accuracy} if metrics is None else {}
    elif metrics is None and _look_like_classes(outputs, like.labels):
        warnings.warn(
            "With a loss of your own, accuracy is not logged. Pass "
            "metrics={'accuracy': mi.accuracy} to have it, or metrics={} to go without.",
            stacklevel=2,
        )

    fit = _Fit(adapter, examples, scores, augment, evaluation_batch_size, fast)
    descent = minimize(
        fit.init,
        fit.batch_loss,
        optimizer,
        data=examples.data,
        settings={key: field.value for key, field in fields.items()},
        bounds={key: field.bounds for key, field in fields.items()},
        frozen=frozen,
        model=model,
        stop=stop,
    )
    return dataclasses.replace(
        descent,
        init=functools.partial(fit.with_shuffle, descent.init),
        step=functools.partial(fit.on_a_batch, descent.step),
        restart=descent.restart and functools.partial(fit.restart, descent.restart),
        evaluate=fit.evaluate,
        loss=fit.training_loss,
        examples=examples.for_loss,
        shortcuts={k: v.shortcut for k, v in fields.items() if fast and v.shortcut is not None},
    )


@dataclass(frozen=True)
class _Fit:
    """`State.optimizer` is a pair: the optimiser's own state, and this epoch's shuffle."""

    model: Adapter
    examples: Examples
    scores: Mapping[str, Score]
    augment: Augment | None
    evaluation_batch_size: int | None
    fast: bool

    def init(self, context: Context) -> State:
        inputs, fields = self.examples.first_inputs(context), model_fields(context.settings)
        params, extras = self.model.init(context.key, inputs, fields)
        return State(params, None, extras, self.examples.draw_split(context))

    def with_shuffle(self, init: Callable[[Context], State], context: Context) -> State:
        state, shuffle = init(context), self.examples.first_shuffle(context.key)
        return state._replace(optimizer=(state.optimizer, shuffle))

    def restart(self, restart: Update, state: State, context: Context) -> State:
        return self.with_shuffle(functools.partial(restart, state), context)

    def on_a_batch(self, descend: Update, state: State, context: Context) -> State:
        moments, shuffle = state.optimizer
        batch_key, model_key = jax.random.split(context.key)
        batch, shuffle = self.examples.batch(context.of(state), batch_key, shuffle)
        if self.augment:
            augment_key = jax.random.fold_in(context.key, 2)  # 0 and 1 are the two above
            batch = batch._replace(inputs=self.augment(augment_key, batch.inputs))
        on_batch = context._replace(key=model_key, data=batch)
        state = descend(state._replace(optimizer=moments), on_batch)
        return state._replace(optimizer=(state.optimizer, shuffle))

    def batch_loss(self, params: PyTree, context: Context) -> tuple[Array, Metrics, PyTree]:
        inputs, labels = context.data
        outputs, extras = self._forward(params, context, inputs, training=True)
        return self._mean("loss", outputs, labels), {}, extras

    def training_loss(self, params: PyTree, context: Context) -> Float[Array, ""]:
        """On the whole training set, in evaluation mode."""
        inputs, labels = self.examples.for_loss(context) if context.batch is None else context.batch
        return self._mean("loss", self._outputs(params, context, inputs), labels)

    def evaluate(self, state: State, context: Context) -> Metrics:
        context = context.of(state)
        (inputs, labels), split = self.examples.for_evaluation(context)
        outputs = self._outputs(state.params, context, inputs)
        count = stacks.length(inputs, "The inputs")
        is_by_example = all(jnp.shape(leaf)[:1] == (count,) for leaf in jax.tree.leaves(outputs))
        metrics = {}
        for part, rows in split._asdict().items():
            if not len(rows):
                continue
            if is_by_example:
                own = rows_of(outputs, rows)
            else:  # an output of the whole batch, such as a penalty, must not mix the two parts
                own = self._outputs(state.params, context, rows_of(inputs, rows))
            for name in self.scores:
                metrics[f"{part}_{name}"] = self._mean(name, own, rows_of(labels, rows))
        return metrics

    def _mean(self, name: str, outputs: PyTree, labels: PyTree) -> Float[Array, ""]:
        _refuse_pairing(name, self.scores[name], outputs, labels)
        return jnp.mean(self.scores[name](outputs, labels))

    def _outputs(self, params: PyTree, context: Context, inputs: PyTree) -> PyTree:
        """Scores see all the outputs at once, since one may be a mean over a mask."""

        def forward(batch: PyTree) -> PyTree:
            return self._forward(params, context, batch, training=False)[0]

        count, size = stacks.length(inputs, "The inputs"), self.evaluation_batch_size
        if size is None or count <= size:
            return forward(inputs)
        batches = stacks.padded_rows(count, count + -count % size).reshape(-1, size)
        # Recomputed for a gradient, which would otherwise keep every batch's activations.
        outputs = jax.lax.map(jax.checkpoint(lambda rows: forward(rows_of(inputs, rows))), batches)
        if any(leaf.shape[1:2] != (size,) for leaf in jax.tree.leaves(outputs)):
            raise UsageError(
                "With evaluation_batch_size, each of the model's outputs needs a row for each "
                "example. Return a value for each, and take their mean in the loss."
            )
        return jax.tree.map(lambda leaf: jax.lax.collapse(leaf, 0, 2)[:count], outputs)

    def _forward(
        self, params: PyTree, context: Context, inputs: PyTree, *, training: bool
    ) -> tuple[PyTree, PyTree]:
        loss, fields = self.scores["loss"], model_fields(context.settings)
        first = loss.first if training and isinstance(loss, LossFromPosition) else 0
        call = Call(training, context.key, fields=fields, fast=self.fast, first_read=first)
        return self.model.forward(params, context.extras or {}, inputs, call)


def _refuse_pairing(name: str, score: Score, outputs: PyTree, labels: PyTree) -> None:
    """A column and a vector broadcast to all pairs of examples, and their mean hides it."""
    count = stacks.length(labels, "The labels")
    shapes = {jnp.shape(leaf) for leaf in jax.tree.leaves((outputs, labels))}
    # With two examples, a square may as well be the logits of two classes.
    if count > 2 and {(count,), (count, 1)} <= shapes:
        program = str(jax.make_jaxpr(lambda: jnp.mean(score(outputs, labels)))())
        if f"[{count},{count}]" in program:
            raise UsageError(
                f"The {name} broadcasts the shapes ({count}, 1) and ({count},) to ({count}, "
                f"{count}), so each output meets every label. Give the two the same shape."
            )


def output_shapes(model: Adapter, inputs: PyTree) -> PyTree:
    """The shapes of the outputs for these shapes of inputs. Nothing is computed."""

    def traced(inputs: PyTree) -> PyTree:
        key = jax.random.key(0)
        params, extras = model.init(key, inputs, {})
        model.check_modes(params, extras, inputs)
        return model.forward(params, extras, inputs, Call(key=key))[0]

    return jax.eval_shape(traced, inputs)


def _check_augment(augment: Augment, inputs: PyTree) -> None:
    def draw(key: PRNGKeyArray) -> PyTree:
        return augment(key, jax.tree.map(jnp.zeros_like, inputs))

    require_function("augment", augment, "key", "inputs")
    try:
        augmented = jax.eval_shape(draw, jax.random.key(0))
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise UsageError("augment is traced: write it with jax.numpy and jax.random.") from error
    before, after = (jax.tree.map(lambda x: x.shape[:1], tree) for tree in (inputs, augmented))
    if before != after:
        raise UsageError("augment(key, inputs) must return inputs like those it was given.")
    require_drawn_from_key("augment", draw)


def _look_like_classes(logits: PyTree, labels: PyTree) -> bool:
    if not all(isinstance(each, jax.ShapeDtypeStruct) for each in (logits, labels)):
        return False
    return labels.dtype.kind in "iu" and logits.shape[:-1] == labels.shape and logits.shape[-1] > 1


def _check_classes(logits: PyTree, labels: PyTree, data: Dataset | None) -> None:
    """A label outside the model's classes would train silently on a wrong loss."""
    if not isinstance(labels, jax.ShapeDtypeStruct) or labels.dtype.kind not in "iu":
        raise UsageError("The cross-entropy needs integer labels. For other labels, pass `loss=`.")
    if getattr(logits, "shape", ())[:-1] != labels.shape:
        raise UsageError(
            f"For labels of shape {labels.shape} the model must return logits of shape "
            f"{labels.shape} + (classes,); got {jax.tree.map(np.shape, logits)}."
        )
    if data and (data.labels.min() < 0 or data.labels.max() >= logits.shape[-1]):
        raise UsageError(
            f"The labels run from {data.labels.min()} to {data.labels.max()}, "
            f"but the model has {logits.shape[-1]} classes."
        )
