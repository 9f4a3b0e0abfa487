"""`next_token`: `supervised`, where each position's label is the token after it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Integer, PRNGKeyArray

from ...data.dataset import Dataset
from ...errors import UsageError, require_integer
from ...models.adapters.adapter import uses_key
from ...models.model import AnyModel, adapter_of
from ...models.parts import check_tokens, tokens_and_mask
from ..losses import cross_entropy
from ..optimizers import AnyOptimizer
from ..task import Task
from .examples import sampled_shapes
from .task import LossFromPosition, Score, output_shapes, supervised

UNSCORED = -1

Logits = Float[Array, "example position class"]
Labels = Integer[Array, "example position"]


def next_token(
    model: AnyModel,
    data: Any,
    optimizer: AnyOptimizer | None = None,
    *,
    logged_positions: Sequence[int] = (),
    test_data: Any = None,
    metrics: Mapping[str, Score] | None = None,
    **options: Any,
) -> Task:
    """A `Task` that trains a causal model to predict each token from those before it.

    The loss and the accuracy are means over the scored tokens.

    Args:
        model: maps tokens [example, position] to logits [example, position, class].
        data: tokens [example, position], or a pair of them and a mask that is true at those to be
            scored. Pad on the right, and leave the padding unscored. Or a function
            `sample(key, count)` that returns either, as those of `mechinterp.sequences` do.
        optimizer: an `Optimizer` or any optax rule. AdamW at a rate of 1e-3 by default.
        logged_positions: also log the loss on the token at each of these, as `test_loss_at_5`.
        test_data: a test set for all runs: tokens, or a pair of them and a mask.
        metrics: more functions of logits and labels. An unscored position has the label −1.
        options: the other arguments of `supervised`, such as `batch_size` and `stop`.
    """
    if getattr(model, "causal", True) is False:
        raise UsageError("A model with causal=False sees the token that it is to predict.")
    if callable(data):
        examples: Any = functools.partial(_sampled, data)
        sampled_shapes(examples, 2)
        first = jax.device_get(jax.jit(examples, static_argnums=1)(jax.random.key(0), 256))
    else:
        examples = first = shifted(_as_arrays(data))
    test = None if test_data is None else shifted(_as_arrays(test_data))
    for each in filter(None, (first, test)):
        _check_examples(model, each)

    scores: dict[str, Score] = {"accuracy": _accuracy}
    for position in logged_positions:
        require_integer("A logged position", position, 1, first.labels.shape[1])
        if (first.labels[:, position - 1] == UNSCORED).all():
            raise UsageError(f"The token at position {position} is not scored, so it has no loss.")
        scores[f"loss_at_{position}"] = functools.partial(_loss_at, position)
    loss = LossFromPosition(_loss, _first_scored(data, options.get("batch_size")))
    options = {"loss": loss, "metrics": {**scores, **(metrics or {})}, **options}
    return supervised(model, examples, optimizer, test_data=test, **options)


def shifted(sequences: Any) -> Dataset:
    """All tokens but the last, each labelled with the next, or with −1 if that is not scored."""
    # As a plain pair: a model refuses `Sequences`, whose mask it would take for padding.
    tokens, scored = tokens_and_mask((*sequences,) if isinstance(sequences, tuple) else sequences)
    if tokens.dtype.kind not in "iu" or tokens.shape[1] < 2:
        raise UsageError(
            f"Sequences need two or more integer tokens; got {tokens.dtype} {tokens.shape}."
        )
    if scored is not None and scored.dtype != bool:
        raise UsageError(
            f"Beside the tokens goes a boolean mask of those to score; got {scored.dtype}."
        )
    library: Any = np if isinstance(tokens, np.ndarray) else jnp
    labels = tokens[:, 1:].astype(np.int32)
    if scored is not None:
        labels = library.where(scored[:, 1:], labels, UNSCORED)
    return Dataset(tokens[:, :-1], labels)


def _sampled(sample: Callable[..., Any], key: PRNGKeyArray, count: int) -> Dataset:
    return shifted(sample(key, count))


def _first_scored(data: Any, batch_size: Any) -> int:
    """No batch has a label before this position. It is 0 unless a sampler's mask is fixed.

    Arrays of tokens say nothing for certain, since a task's `data` can be replaced.
    """
    if not callable(data) or not isinstance(batch_size, int) or batch_size < 1:
        return 0

    def mask(key: PRNGKeyArray) -> Any:
        drawn = data(key, batch_size)
        return drawn[1] if isinstance(drawn, tuple) else None

    if uses_key(mask) or (scored := jax.jit(mask)(jax.random.key(0))) is None:
        return 0
    return int(np.asarray(scored)[:, 1:].any(axis=0).argmax())


def _as_arrays(data: Any) -> Any:
    try:
        return tuple(map(np.asarray, data)) if isinstance(data, tuple) else np.asarray(data)
    except ValueError as error:
        raise UsageError("The sequences differ in length. Pad them, and add a mask.") from error


def _check_examples(model: AnyModel, examples: Dataset) -> None:
    adapter = adapter_of(model)
    adapter.check_inputs(examples.inputs)
    is_scored = examples.labels != UNSCORED
    if not is_scored.any():
        raise UsageError("No token after the first is scored, so there is nothing to predict.")
    logits = output_shapes(adapter, examples.inputs[:2])
    if getattr(logits, "shape", ())[:-1] != examples.labels[:2].shape:
        raise UsageError(
            "The model must give logits [example, position, class], as mechinterp.Decoder does; "
            f"for tokens {examples.inputs[:2].shape} it gives {jax.tree.map(np.shape, logits)}."
        )
    check_tokens(examples.labels[is_scored][None], logits.shape[-1])


def _mean_where_scored(
    values: Float[Array, "example position"], labels: Labels
) -> Float[Array, ""]:
    """0 for a batch without a scored token, which must not end the run."""
    is_scored = labels != UNSCORED
    return jnp.sum(values, where=is_scored) / jnp.maximum(is_scored.sum(), 1)


def _loss(logits: Logits, labels: Labels) -> Float[Array, ""]:
    return _mean_where_scored(cross_entropy(logits, labels), labels)


def _loss_at(position: int, logits: Logits, labels: Labels) -> Float[Array, ""]:
    return _loss(logits[:, position - 1, None], labels[:, position - 1, None])


def _accuracy(logits: Logits, labels: Labels) -> Float[Array, ""]:
    # As in `accuracy`: a NaN is wrong, and counting mistakes keeps a perfect score at exactly 1.
    is_wrong = (logits.argmax(axis=-1) != labels) | jnp.isnan(logits).any(axis=-1)
    return jnp.maximum(1 - _mean_where_scored(is_wrong.astype(jnp.float32), labels), 0)
