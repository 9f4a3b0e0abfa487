"""What algorithm did this network learn? From a checkpoint, or from one of our runs."""

import dataclasses
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from .. import analysis
from ..analysis.groups.composer import predictions
from ..data.dataset import Dataset
from ..data.groups.group import Group
from ..data.groups.tables import counterexample
from ..data.operations import modular_arithmetic
from ..errors import UsageError
from ..models.mlp import MLP
from ..models.network import Network
from ..models.transformer import Transformer
from ..readers.checkpoints.networks import Imported
from ..reporting.plot.networks import irrep_bars, isolated_circles
from ..reporting.style import literal, style
from ..sweeps.read.run import Run
from .loading import MAX_ELEMENTS, Checkpoint, ModelConfig, best_reading

MAX_MODULUS = 400  # for Clock and Pizza, whose metrics hold all p³ logits several times over

_MEANINGS = {
    "Pizza": "Gradients are symmetric in a and b, and the logits depend on a − b.",
    "Clock": "Gradients are asymmetric in a and b, and the logits hardly depend on a − b.",
    "metrics disagree": "One metric says Pizza and the other Clock. The paper goes by distance "
    "irrelevance.",
    "non-circular": "The leading components are not pure circles, so the paper gives no label. "
    "PCA also mixes clean circles of similar size: see them apart in the figure.",
    "not solved": "Some pairs are wrong, so the paper gives no label. If you expected none, check "
    "the operation, the attention rate, the activation, the norms and the mask.",
    "undefined": "Clock and Pizza need addition under some names, with a modulus of at most "
    f"{MAX_MODULUS}, and four embedding components.",
}


def inspect(source: Checkpoint | Run, model_config: ModelConfig = None) -> "Inspection":
    """Find out which algorithm a network has learned for a binary operation.

    Args:
        source: a checkpoint or a state dict, as `load_network` takes it; or one `Run`.
        model_config: a JSON file or a dict that gives what a checkpoint's weights cannot reveal.
            Not for a run.

    Returns:
        An `Inspection`, which prints as a report.
    """
    if isinstance(source, Run):
        if model_config is not None:
            raise UsageError("A run knows its own settings: leave out the model config.")
        name, imported = f"run {source.id} at step {source.step:,}", _of_run(source)
    else:
        imported = best_reading(source, model_config)
        name = "state dict" if isinstance(source, Mapping) else Path(source).name
    network, data, assumed, _ = imported
    if data is None:
        raise UsageError(
            f"{name} is a model of sequences, and inspect takes one of a binary operation. If it "
            'is one, give "modulus" in the model config. If not, use mechinterp.load_network.'
        )
    if len(data.labels) > MAX_ELEMENTS**2:
        raise UsageError(f"inspect takes an operation on at most {MAX_ELEMENTS} elements.")
    with jax.default_matmul_precision("highest"):
        if len(data.labels) <= MAX_MODULUS**2:
            diagnosis = analysis.diagnose(network, data)
        else:
            accuracy = float(np.mean(predictions(network, data.inputs) == data.labels))
            verdict = "undefined" if accuracy == 1 else "not solved"
            diagnosis = analysis.Diagnosis(verdict, accuracy, math.nan)
    return Inspection(**vars(diagnosis), name=name, network=network, data=data, assumed=assumed)


@dataclass(frozen=True, kw_only=True, eq=False)
class Inspection(analysis.Diagnosis):
    """A `Diagnosis`, with the network that it is about. `print` shows the evidence.

    Attributes:
        name: says which checkpoint or run it is, in titles.
        network: the one that was inspected.
        data: all pairs of its operation.
        assumed: the settings that nobody gave, and their defaults.
    """

    name: str
    network: Network = field(repr=False)
    data: Dataset = field(repr=False)
    assumed: dict[str, Any]

    @cached_property
    def circles(self) -> list[analysis.Circle]:
        """The embedding's six largest circles, or none if the operation is no addition.

        They are isolated by principal components if those are circular, else by frequency.
        """
        if self._elements > MAX_MODULUS or analysis.cyclic_order(self.data.labels) is None:
            return []
        with jax.default_matmul_precision("highest"):
            return analysis.Adder(self.network, self.data).circles(6, self._isolated_by)

    @cached_property
    def clusters(self) -> analysis.Clusters | None:
        """The first layer's neurons by frequency, for a network that adds."""
        adds = np.array_equal(self.data.labels, modular_arithmetic(self._elements).labels)
        is_ours = isinstance(self.network.module, MLP | Transformer)
        return analysis.Clusters(self.network, self.data) if adds and is_ours else None

    @cached_property
    def group(self) -> Group | None:
        """The operation as a `Group`, or None if it is no group."""
        table = np.reshape(self.data.labels, (self._elements, -1))
        return None if table.max() >= len(table) or counterexample(table) else Group(table)

    @cached_property
    def irreps(self) -> pd.DataFrame | None:
        """What `analysis.irreps` gives, if the operation is a group."""
        return analysis.irreps(self.network, self.group, self.data) if self.group else None

    def to_json(self) -> dict[str, Any]:
        """The verdict and the metrics, with None for what is undefined."""
        values = {f.name: getattr(self, f.name) for f in dataclasses.fields(analysis.Diagnosis)}
        undefined = [k for k, v in values.items() if isinstance(v, float) and math.isnan(v)]
        extra: dict[str, Any] = {"assumed": self.assumed}
        if self.clusters:
            extra |= {"n_clusters": len(self.clusters.frequencies), "clusters": self._cluster_rows}
        if self.group and self.irreps is not None:
            rows = json.loads(self.irreps.to_json(orient="records"))  # with null for NaN
            extra |= {"group": self.group.name, "irreps": rows}
        return values | dict.fromkeys(undefined) | extra

    def draw(self, figure: Figure | None = None) -> Figure:
        """Draw each of `circles` above the correct logits that it gives alone, or else `irreps`.

        Args:
            figure: an empty matplotlib figure to fill. By default a new one. It is returned.
        """
        if not self.circles and self.group and self.irreps is not None:
            with style():
                figure = figure or Figure((7, 3.6), layout="constrained")
                irrep_bars(self.irreps, figure)
                figure.suptitle(f"{literal(self.name)}: the irreps of {self.group.name}", wrap=True)
            return figure
        if not self.circles:
            raise UsageError(
                "This operation is not addition under any names, so it has no circles. Nor is it "
                "a group."
            )
        with style():
            figure = figure or Figure((0.4 + 2.1 * len(self.circles), 4.4), layout="constrained")
            isolated_circles(self.circles, figure)
            title = f"{literal(self.name)}: {self.verdict}. Circles isolated by {self._isolated_by}"
            figure.suptitle(title, wrap=True)
        return figure

    def __str__(self) -> str:
        pairs = len(self.data.labels)
        rows = [
            ("accuracy", self.accuracy, f"{round(self.accuracy * pairs):,} of {pairs:,} pairs"),
            (
                "gradient symmetricity",
                self.gradient_symmetricity,
                f"Pizza above {analysis.PIZZA_SYMMETRICITY}",
            ),
            ("distance irrelevance", self.distance_irrelevance, ""),
            (
                "  of the top wrong logit",
                self.distance_irrelevance_wrong_logit,
                f"Pizza below {analysis.PIZZA_DISTANCE_IRRELEVANCE}",
            ),
            ("operand circularity", self.operand_circularity, f"circular from {analysis.CIRCULAR}"),
        ]
        if abs(self.circularity - self.operand_circularity) > 1e-9:
            rows.append(("circularity", self.circularity, "of all tokens, as the authors code it"))
        lines = [f"{self.name}: {self.verdict}", _MEANINGS[self.verdict], ""]
        is_other_group = self.group is not None and not self.circles
        if self.group and is_other_group:
            verb = "composes" if self.accuracy == 1 else "has not solved composition"
            lines, rows = [f"{self.name}: {verb} in {self.group.name}", ""], rows[:1]
        lines += [f"{name:<26}{_shown(value, 5):<11}{note}".rstrip() for name, value, note in rows]
        if not is_other_group:
            frequencies = ", ".join(map(str, self.key_frequencies)) or "none"
            lines.append(f"{'key frequencies':<26}{frequencies}")
        lines += [f"{'assumed':<26}{key} = {value}" for key, value in self.assumed.items()]
        if self.circles:
            lines += ["", f"Each circle alone, by {self._isolated_by}."]
            lines.append("The variance that a formula explains is 1 at best, and −1 if unrelated.")
            lines.append("frequency   accuracy      Clock      Pizza")
            lines += map(_circle_row, self.circles)
        if self.clusters:
            lines += ["", "First-layer neurons, by the frequency of the sinusoid that fits best."]
            lines.append("frequency    neurons importance  median R²")
            row = "{frequency:>9}{neurons:>11}{share:>11.1%}{median_r_squared:>11.4f}"
            lines += [row.format(**each) for each in self._cluster_rows]
            lines.append(
                f"Accuracy with fits for neurons: {self.clusters.substituted_accuracy():.4f}"
            )
        if self.group and self.irreps is not None:
            lines += ["", *_key_irrep_lines(self.irreps, self.group.name)]
        return "\n".join(lines)

    @property
    def _elements(self) -> int:
        return math.isqrt(len(self.data.labels))

    @property
    def _cluster_rows(self) -> list[dict[str, float]]:
        if (clusters := self.clusters) is None:
            return []
        return [
            {
                "frequency": f,
                "neurons": int(clusters.members(f).sum()),
                "share": clusters.shares[f],
                "median_r_squared": float(np.median(clusters.fits.r_squared[clusters.members(f)])),
            }
            for f in clusters.frequencies
        ]

    @property
    def _isolated_by(self) -> str:
        return "components" if self.operand_circularity >= analysis.CIRCULAR else "frequency"


def _of_run(run: Run) -> Imported:
    if run.status == "diverged":
        raise UsageError(f"Run {run.id} diverged, so its weights mean nothing.")
    network, data = run.network, run.data
    if not isinstance(data, Dataset) or data.inputs.dtype.kind not in "iu":
        raise UsageError(f"Run {run.id} was not trained on the tokens of a binary operation.")
    return Imported(network, data, {})


def _key_irrep_lines(irreps: pd.DataFrame, group: str) -> list[str]:
    key = irreps[irreps["is_key"]].drop(columns="is_key")
    if key.empty:
        return [f"No irrep of {group} is key."]
    explained = np.sum(key["logit_similarity"] ** 2)
    headers = ["irrep", "dimension", "logit similarity", "left", "right", "neurons", "unembedding"]
    return [
        f"Key irreps: {len(key)} of {group}'s {len(irreps)}, whose characters explain "
        f"{explained:.1%} of the logits' variance.",
        "The last four columns are shares of the two embeddings, the neurons and the unembedding.",
        key.to_string(index=False, header=headers, float_format="{:.4f}".format, col_space=8),
    ]


def _circle_row(circle: analysis.Circle) -> str:
    explained = circle.variance_explained
    values = (circle.accuracy, explained["clock"], explained["pizza"])
    row = f"{circle.frequency:>9}" + "".join(f"{_shown(value, 4):>11}" for value in values)
    if circle.accompanies:
        fit = _shown(explained["accompanying"], 4)
        row += f"   twice {circle.accompanies}; as its accompanying pizza {fit}"
    return row


def _shown(value: float, digits: int) -> str:
    return "undefined" if math.isnan(value) else f"{value:.{digits}f}"
