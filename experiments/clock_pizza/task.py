"""Modular addition on the paper's transformer."""

from __future__ import annotations

from ml_collections import ConfigDict

import mechinterp as mi


def modular_addition(config: ConfigDict) -> mi.Task:
    data = mi.modular_addition(
        config.task.modulus,
        separate_embeddings=config.task.separate_embeddings,
        equals_token=config.task.equals_token,
    )
    # As in the authors' code, the softmax runs over every token, not only the p residues.
    model = mi.Transformer(vocabulary=int(data.inputs.max()) + 1, **config.model)
    optimizer = mi.Optimizer(**config.optimizer)
    return mi.supervised(model, data, optimizer, train_fraction=config.task.train_fraction)
