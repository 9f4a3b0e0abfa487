"""Losses and scores, one value an example."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Integer


def cross_entropy(
    logits: Float[Array, "*batch classes"], labels: Integer[Array, "*batch"]
) -> Float[Array, "*batch"]:
    """Each example's cross-entropy, −log softmax(logits)[label], accurate at large margins.

    It is computed as softplus(logsumexp(wrong logits) − correct logit). The usual form computes
    log(1 + tiny), which is 0 in float32 beyond a margin of about 17, and loses the correct class's
    gradient with it. This form keeps both to float32's precision.

    Args:
        logits: [..., class]. Those of half precision are first made float32.
        labels: a class for each row of logits. One past the classes gives NaN. A negative one marks
            padding, for the caller to mask.
    """
    if logits.dtype.itemsize < 4:
        logits = logits.astype(jnp.float32)
    labels = jnp.asarray(labels, int)  # a narrow type may not hold the number of classes
    is_label = jax.nn.one_hot(labels, logits.shape[-1], dtype=bool)
    correct = jnp.sum(jnp.where(is_label, logits, 0), axis=-1)
    wrong = jax.nn.logsumexp(jnp.where(is_label, -jnp.inf, logits), axis=-1)
    return jnp.where(labels < logits.shape[-1], jax.nn.softplus(wrong - correct), jnp.nan)


def accuracy(
    logits: Float[Array, "*batch classes"], labels: Integer[Array, "*batch"]
) -> Float[Array, ""]:
    """The share of examples whose largest logit is the label's.

    Args:
        logits: [..., class]. An example with a NaN logit is wrong.
        labels: a class for each row of logits. One past the classes makes the share NaN.
    """
    labels = jnp.asarray(labels, int)
    # argmax takes the first NaN for the largest logit.
    is_wrong = (jnp.argmax(logits, axis=-1) != labels) | jnp.isnan(logits).any(axis=-1)
    # Counting mistakes keeps a perfect score at exactly 1, however the division is compiled.
    share = jnp.maximum(1 - jnp.mean(is_wrong, dtype=jnp.float32), 0)
    return jnp.where((labels < logits.shape[-1]).all(), share, jnp.nan)
