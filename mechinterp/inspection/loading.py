"""Load a checkpoint, and let its predictions settle what neither weights nor config say."""

import math
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from ..analysis.groups.composer import predictions
from ..data.dataset import Dataset
from ..data.groups.group import Group
from ..data.groups.repair import nearest_group
from ..errors import UsageError, require_local
from ..models.network import Network
from ..readers.checkpoints import networks
from ..readers.checkpoints.networks import Imported

MAX_ELEMENTS = 720  # S6

Checkpoint = str | Path | Mapping[str, Any]
ModelConfig = str | Path | Mapping[str, Any] | None

_OF_THE_LABELS = ("operation", "numbering")
_WEIGHTLESS_NORMS = {"LNPre": "LayerNorms", "RMSPre": "RMSNorms"}


class _Trial(NamedTuple):
    imported: Imported
    is_right: Bool[np.ndarray, "pair"]


def load_network(
    checkpoint: Checkpoint, model_config: ModelConfig = None
) -> tuple[Network, Dataset | Any]:
    """Load a network that was trained elsewhere, from a checkpoint or a state dict.

    A setting that had to be guessed, and that changes the output, is named in a warning.

    Args:
        checkpoint: a file of NumPy, safetensors, PyTorch or Flax, a folder of Orbax or Hugging
            Face, or a dict of arrays. Its keys may be those of TransformerLens, GPT-2, the
            Clock/Pizza release, Nanda et al., Chughtai et al., or our own models.
        model_config: a JSON file or a dict that gives what the weights cannot reveal. If it gives
            no operation, that is the group that the network predicts, if any.

    Returns:
        The `Network`, and a `Dataset` of all its pairs, which is None if it reads sequences.
    """
    network, data, assumed, guessed = best_reading(checkpoint, model_config)
    if guessed:
        settings = "; ".join(f"{name} = {assumed[name]}" for name in guessed)
        warnings.warn(
            f"The weights cannot reveal these settings, so they were assumed: {settings}. "
            "Give them in the model config.",
            stacklevel=2,
        )
    return network, data


def best_reading(source: Checkpoint, model_config: ModelConfig) -> Imported:
    if not isinstance(source, str | Path | Mapping):
        raise UsageError(
            f"A checkpoint is a path or a state dict; got a {type(source).__name__}. inspect "
            "also takes one run, as from next(iter(runs)). For a Network, use analysis.diagnose."
        )
    if not isinstance(model_config, str | Path | Mapping | None):
        raise UsageError(
            f"A model config is a path or a dict; got a {type(model_config).__name__}. For a "
            "library's config object, pass vars(config)."
        )
    checkpoint = networks.Checkpoint(_expanded(source), _expanded(model_config))
    imported = checkpoint.imported()
    if imported.data is None or len(imported.data.labels) > MAX_ELEMENTS**2:
        return imported
    # An attention rate other than 1 belongs to a model that has no norms.
    has_rate = imported.network.attributes.get("attention_rate", 1) != 1
    if imported.assumed.get("norm") == "none" and not has_rate:
        return _with_best_norm(checkpoint, imported)
    if imported.assumed.keys().isdisjoint(_OF_THE_LABELS):
        return imported
    return _tried(imported).imported


def _expanded(source: Any) -> Any:
    if not isinstance(source, str | Path):
        return source
    require_local("This file", source)
    return Path(source).expanduser()


def _with_best_norm(checkpoint: networks.Checkpoint, without: Imported) -> Imported:
    """Norms without weights leave no trace in a file, but the network fails without them."""
    best = _tried(without)
    for norm, words in _WEIGHTLESS_NORMS.items():
        if best.is_right.all():
            break
        imported, is_right = _tried(checkpoint.imported(norm=norm))
        gained, lost = np.sum(is_right & ~best.is_right), np.sum(best.is_right & ~is_right)
        # Four standard deviations of McNemar's test, which an untrained network does not reach.
        if is_right.all() or gained - lost > 4 * math.sqrt(gained + lost):
            note = f"{norm} ({words} without weights, with which it gets more pairs right)"
            assumed, guessed = {"norm": note} | imported.assumed, (*imported.guessed, "norm")
            best = _Trial(imported._replace(assumed=assumed, guessed=guessed), is_right)
    return best.imported


def _tried(imported: Imported) -> _Trial:
    """Labels that were only assumed give way to a group that fits the predictions better."""
    network, data, assumed, _ = imported
    assert data is not None
    inputs, labels = data
    predicted = predictions(network, inputs)
    as_it_is = _Trial(imported, labels == predicted)
    if assumed.keys().isdisjoint(_OF_THE_LABELS):
        return as_it_is
    order = math.isqrt(len(labels))
    table = nearest_group(predicted.reshape(order, order).clip(0, order - 1))
    if table is None or np.sum(table.ravel() == predicted) <= np.sum(as_it_is.is_right):
        return as_it_is
    found = Group(table).name
    if "numbering" in assumed and found != (named := Group(labels.reshape(order, -1)).name):
        raise UsageError(
            f"The model config's group is {named}, but the network composes in {found}. Does it "
            "belong to another checkpoint?"
        )
    others = {key: value for key, value in assumed.items() if key not in _OF_THE_LABELS}
    operation = {"operation": f"the group nearest to its predictions, {found}"}
    own = Dataset(inputs, table.ravel().astype(np.int32))
    return _Trial(imported._replace(data=own, assumed=others | operation), own.labels == predicted)
