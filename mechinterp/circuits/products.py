"""Circuits read from the weights alone (Elhage et al. 2021).

The weights need TransformerLens's names. A norm's gain and centring are folded into the weights
that read from it; its scale, which depends on the input, and all biases are left out.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Integer

from ..errors import UsageError
from ..models.network import Network
from ..models.parts import check_tokens
from ..models.weights import by_path
from .populations import Networks, Rows, Steps, Table, grid, joined, tabulate

_MOST_TOKENS = 512

Reading = Float[Array, "head width size"]


class _Heads(NamedTuple):
    """A layer's matrices. W_O is transposed, so that all have one shape."""

    W_Q: Reading
    W_K: Reading
    W_V: Reading
    W_O: Reading


def qk_circuit(
    networks: Networks, tokens: Sequence[int] | None = None, *, steps: Steps = None
) -> Table:
    """Each head's attention score between every two tokens, from the weights alone.

    The `value` of a `query_token` for a `key_token` is W_E W_Q W_Kᵀ W_Eᵀ / √(head size) (Elhage et
    al. 2021). With rotary positions it is that at distance 0.

    The weights need TransformerLens's names. A norm's gain and centring are folded in; its scale
    and all biases are left out.

    Args:
        tokens: those to tabulate, at most 512. By default the whole vocabulary.
    """

    def rows_of(network: Network) -> Rows:
        chosen, W_E = _embeddings(network, tokens)
        rows = []
        for layer, (W_Q, W_K, _, _) in enumerate(_layers(network)):
            scores = jnp.einsum("qd,hde,hfe,kf->hqk", W_E, W_Q, W_K, W_E) / math.sqrt(W_Q.shape[2])
            labels = grid(layer=[layer], head=len(W_Q), query_token=chosen, key_token=chosen)
            rows.append(Rows(labels, {"value": scores.ravel()}))
        return joined(rows)

    return tabulate(rows_of, networks, steps)


def ov_circuit(
    networks: Networks, tokens: Sequence[int] | None = None, *, steps: Steps = None
) -> Table:
    """What each head adds to each logit by attending to each token, from the weights alone.

    The `value` of a `source_token` for an `output_token` is W_E W_V W_O W_U (Elhage et al. 2021). A
    head that copies has a large diagonal. Norms are treated as in `qk_circuit`.

    Args:
        tokens: those to tabulate, at most 512. By default the whole vocabulary.
    """

    def rows_of(network: Network) -> Rows:
        (chosen, W_E), weights = _embeddings(network, tokens), by_path(network.params)
        W_U = weights["unembed/W_U"] if "unembed/W_U" in weights else weights["embed/W_E"].T
        classes = chosen[chosen < W_U.shape[1]]
        W_U = _through_norm(network, "ln_final", jnp.asarray(W_U)[None, :, classes])[0]
        rows = []
        for layer, (_, _, W_V, W_O) in enumerate(_layers(network)):
            logits = jnp.einsum("sd,hde,hfe,fo->hso", W_E, W_V, W_O, W_U)
            labels = grid(layer=[layer], head=len(W_V), source_token=chosen, output_token=classes)
            rows.append(Rows(labels, {"value": logits.ravel()}))
        return joined(rows)

    return tabulate(rows_of, networks, steps)


def composition_scores(networks: Networks, *, steps: Steps = None) -> Table:
    """How much each head feeds the queries (`q`), keys (`k`) and values (`v`) of each later one.

    Each is ‖AB‖ / (‖A‖ ‖B‖) in Frobenius norms, where A is the sender's W_V W_O, and B the
    receiver's W_Q W_Kᵀ, its transpose, or its W_V W_O. Random weights give about 1/√width.

    This is read from the weights alone (Elhage et al. 2021). Norms are treated as in `qk_circuit`.
    """

    def rows_of(network: Network) -> Rows:
        if len(layers := _layers(network)) < 2:
            raise UsageError("Composition needs two layers or more.")
        writes = [_unit_factor(each.W_O, each.W_V) for each in layers]
        reads = [
            {"q": _unit_factor(Q, K), "k": _unit_factor(K, Q), "v": _unit_factor(V, O)}
            for Q, K, V, O in layers  # noqa: E741
        ]
        rows = []
        for first, written in enumerate(writes):
            for second in range(first + 1, len(layers)):
                scores = {
                    name: jnp.linalg.norm(jnp.einsum("sde,rdf->sref", written, read), axis=(2, 3))
                    for name, read in reads[second].items()
                }
                senders, receivers = scores["q"].shape
                labels = grid(
                    layer=[first], head=senders, receiver_layer=[second], receiver_head=receivers
                )
                rows.append(Rows(labels, {name: each.ravel() for name, each in scores.items()}))
        return joined(rows)

    return tabulate(rows_of, networks, steps)


def _unit_factor(near: Reading, far: Reading) -> Reading:
    """near · farᵀ over its norm, turned so that its far side needs only `size` columns."""
    factor = jnp.einsum("hde,hfe->hdf", near, jnp.linalg.qr(far, mode="r"))
    return jnp.asarray(factor / jnp.linalg.norm(factor, axis=(1, 2), keepdims=True))


def _layers(network: Network) -> list[_Heads]:
    weights, layers = by_path(network.params), list[_Heads]()
    while f"{(block := f'blocks_{len(layers)}')}/attn/W_O" in weights:
        reading = [weights[f"{block}/attn/W_{letter}"] for letter in "QKV"]
        folded = [_through_norm(network, f"{block}/ln1", each) for each in reading]
        layers.append(_Heads(*folded, weights[f"{block}/attn/W_O"].swapaxes(1, 2)))  # type: ignore[call-arg]
    if not layers or "embed/W_E" not in weights:
        raise UsageError(
            "This needs weights named as in mechinterp.Decoder: embed/W_E, blocks_0/attn/W_Q, ..."
        )
    return layers


def _through_norm(network: Network, norm: str, weight: Reading) -> Reading:
    if (gain := by_path(network.params).get(f"{norm}/w")) is not None:
        weight = weight * gain[None, :, None]
    is_centred = getattr(network.module, "norm", None) == "layer"
    return weight - weight.mean(axis=1, keepdims=True) if is_centred else weight


def _embeddings(
    network: Network, tokens: Sequence[int] | None
) -> tuple[Integer[np.ndarray, "token"], Float[Array, "token width"]]:
    _layers(network)
    W_E = jnp.asarray(by_path(network.params)["embed/W_E"])
    chosen = np.arange(len(W_E)) if tokens is None else np.ravel(tokens)
    if not 0 < len(chosen) <= _MOST_TOKENS:
        raise UsageError(
            f"Choose from 1 to {_MOST_TOKENS} tokens with tokens=; there are {len(chosen):,}."
        )
    check_tokens(chosen[None], len(W_E))
    return chosen, W_E[chosen]
