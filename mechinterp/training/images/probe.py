"""The linear probe of a frozen encoder: one dense layer, trained by the one trainer."""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray, PyTree

from ...errors import UsageError, require_integer
from ...models.vision import Linear
from ..devices.memory import MemoryLimit
from ..losses import accuracy, cross_entropy
from ..memory_recorder import train_in_memory
from ..minibatches import reshuffled_minibatch
from ..minimize import minimize
from ..optimizers import Optimizer
from ..schedule import Schedule
from ..seeds import resolve_seeds
from ..task import Context, State
from ..trainer import Trainer

_BATCH_SIZE = 256

Examples = tuple[ArrayLike, ArrayLike]
Encode = Callable[[PyTree, PRNGKeyArray, Array], Float[Array, "batch feature"]]


def probe_accuracy(
    train_data: Examples,
    test_data: Examples,
    *,
    epochs: int = 100,
    learning_rate: float = 0.3,
    seed: int = 0,
    encode: Encode | None = None,
    weights: PyTree = None,
    precision: str = "highest",
) -> float:
    """The test accuracy of a linear classifier that is trained on features.

    It takes SGD with momentum 0.9 and a cosine schedule, in batches of 256. The features are not
    standardised.

    Args:
        train_data, test_data: each a pair of [example, feature] features and integer labels.
        epochs: the number of passes over the training data.
        learning_rate: the rate at the start of the schedule.
        seed: draws the classifier's first weights, the minibatches and the keys for `encode`.
        encode: if given, `train_data` holds raw inputs, and `encode(weights, key, inputs)` makes
            each batch's features afresh, so that it can augment them. A bar shows the progress.
        weights: the encoder's, for `encode`. They are an argument so that they are not compiled in.
        precision: that of float32 matmuls on accelerators: "highest", "high" or "default".
    """
    require_integer("epochs", epochs, 1)
    for name, (inputs, labels) in (("train_data", train_data), ("test_data", test_data)):
        _check_labels(name, inputs, np.asarray(labels))
    (inputs, labels), (test_features, test_labels) = train_data, test_data
    shapes = np.shape(inputs), np.shape(test_features)
    if len(shapes[1]) != 2 or (encode is None and shapes[0][1:] != shapes[1][1:]):
        raise UsageError(f"A probe needs [example, feature] arrays of one width; got {shapes}.")

    count, batch_size = np.size(labels), min(_BATCH_SIZE, np.size(labels))
    epoch_steps = count // batch_size
    head = Linear(int(max(np.max(labels), np.max(test_labels))) + 1)
    optimizer = Optimizer("sgd", learning_rate, momentum=0.9, schedule="cosine")

    def logits(params: PyTree, features: Array) -> Float[Array, "batch class"]:
        return jnp.asarray(head.apply(params, features))

    def init(context: Context) -> PyTree:
        return head.init(context.key, context.data["test"][0][:1])

    def loss(params: PyTree, context: Context) -> Array:
        rows = reshuffled_minibatch(context.data_key, context.step, count, batch_size)
        batch, labels = (each[rows] for each in context.data["train"])
        if encode:
            batch = encode(context.data["weights"], context.key, batch)
        return cross_entropy(logits(params, batch), labels).mean()

    def evaluate(state: State, context: Context) -> dict[str, Array]:
        features, labels = context.data["test"]
        return {"accuracy": accuracy(logits(state.params, features), labels)}

    data = {"train": train_data, "test": test_data, "weights": weights}
    task = dataclasses.replace(minimize(init, loss, optimizer, data=data), evaluate=evaluate)
    steps = epochs * epoch_steps
    outcome = train_in_memory(
        Trainer(task, precision),
        [(resolve_seeds([seed])[0], {})],
        Schedule(steps, eval_every=steps, checkpoint_every=steps),
        MemoryLimit(),
        progress=encode is not None,
    )
    return float(outcome.curves["accuracy"].iloc[-1])


def _check_labels(name: str, inputs: ArrayLike, labels: np.ndarray) -> None:
    is_one_each = labels.size > 0 and labels.shape == np.shape(inputs)[:1]
    if not is_one_each or labels.dtype.kind not in "iu" or labels.min() < 0:
        raise UsageError(f"{name} needs a label for each example: a whole number from 0 up.")
