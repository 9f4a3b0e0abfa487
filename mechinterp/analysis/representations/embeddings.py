"""How good, and how collapsed, a set of embeddings is. These can be traced, as in `evaluate`."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from jaxtyping import Array, Bool, Float, Int

_QUERIES_AT_ONCE = 256


def knn_predictions(
    bank: Float[Array, "known feature"],
    labels: Int[Array, "known"],
    queries: Float[Array, "query feature"],
    classes: int,
    *,
    neighbours: int = 200,
    temperature: float = 0.1,
    allowed: Bool[Array | np.ndarray, "query class"] | None = None,
) -> Int[Array, "query"]:
    """Classify embeddings by a weighted vote of their nearest neighbours (Wu et al. 2018).

    Each neighbour votes for its class with exp(cosine / temperature). Where a cosine is NaN, the
    prediction is −1, which matches no label.

    Args:
        bank: the embeddings whose classes are known, as [example, feature].
        labels: their classes, from 0.
        queries: the embeddings to classify, as [query, feature].
        classes: the number of classes.
        neighbours: how many vote, or the whole bank if it is smaller.
        temperature: the lower it is, the more the nearest count.
        allowed: a mask [query, class] of the classes that each query may see. By default all.
    """
    import jax
    import jax.numpy as jnp

    bank, labels = _unit(bank), jnp.asarray(labels)

    def predict(arguments: tuple[Array, Array | None]) -> Array:
        query, own = arguments
        cosines = jnp.matmul(bank, query, precision="highest")
        cosines = cosines if own is None else jnp.where(own[labels], cosines, -jnp.inf)
        nearest, places = jax.lax.top_k(cosines, min(neighbours, len(bank)))
        votes = jnp.zeros(classes).at[labels[places]].add(jnp.exp((nearest - 1) / temperature))
        return jnp.where(jnp.isnan(cosines).any(), -1, votes.argmax())

    return jnp.asarray(jax.lax.map(predict, (_unit(queries), allowed), batch_size=_QUERIES_AT_ONCE))


def effective_rank(embeddings: Float[Array, "example feature"]) -> Float[Array, ""]:
    """The number of dimensions that embeddings spread over (Roy and Vetterli 2007).

    It is exp of the entropy of the centred singular values, as shares of their sum; and 1 for no
    spread.

    Args:
        embeddings: [example, feature].
    """
    import jax
    import jax.numpy as jnp

    values = jnp.linalg.svdvals(embeddings - embeddings.mean(axis=0)[None])
    return jnp.exp(jax.scipy.special.entr(values / jnp.maximum(values.sum(), 1e-30)).sum())


def normalized_spread(embeddings: Float[Array, "example feature"]) -> Float[Array, ""]:
    """How far embeddings are from collapse: 1 if spread over a sphere, and 0 at one point.

    It is √d times the mean deviation of a coordinate of z/‖z‖ (Chen and He 2021). A last batch norm
    keeps it near 1 even as the rank falls.

    Args:
        embeddings: z, as [example, feature], with d features.
    """
    import jax.numpy as jnp

    return _unit(embeddings).std(axis=0).mean() * jnp.sqrt(embeddings.shape[1])


def stable_rank(matrix: Float[Array, "row column"]) -> Float[Array, ""]:
    """A matrix's stable rank: ‖W‖² in Frobenius's norm over ‖W‖² in the spectral norm.

    Args:
        matrix: W, with two axes. It is not centred.
    """
    import jax.numpy as jnp

    values = jnp.linalg.svdvals(matrix)
    return jnp.sum((values / jnp.maximum(values[0], 1e-30)) ** 2)


def _unit(rows: Array) -> Array:
    import jax.numpy as jnp

    return jnp.asarray(rows / jnp.maximum(jnp.linalg.norm(rows, axis=-1, keepdims=True), 1e-12))
