"""PyTorch with fused optimisers: eager or compiled, one seed or all under vmap."""

import numpy as np
import torch

from ..cases import Start
from . import torch_networks
from .torch_views import three_views

_ONE_AT_A_TIME = 8  # more would only take longer, at the same rate
_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def _tensor(array):
    kinds = {"b": torch.float32, "i": torch.int64}
    return torch.tensor(np.array(array), dtype=kinds.get(array.dtype.kind), device=_DEVICE)


def _optimizer(weights, config):
    options = {"lr": config["optimizer.learning_rate"], "fused": True}
    decay = config["optimizer.weight_decay"]
    if config.get("optimizer.name") == "sgd":
        momentum = config.get("optimizer.momentum", 0)
        return torch.optim.SGD(weights, weight_decay=decay, momentum=momentum, **options)
    if config.get("optimizer.name") == "adam":
        return torch.optim.Adam(weights, weight_decay=2 * decay, **options)
    return torch.optim.AdamW(
        weights, betas=(0.9, config["optimizer.beta2"]), weight_decay=decay, **options
    )


class _Learner:
    """One run, or all of them with a leading axis. The optimisers treat every number apart."""

    def __init__(self, start: Start, part: int | slice, loss) -> None:
        self._config, self._loss, self._step = start.config, loss, 0
        self._weights = {name: _tensor(array[part]) for name, array in start.params.items()}
        for name, weight in self._weights.items():
            is_convolution = "/Conv_" in name
            self._weights[name] = (
                weight.permute(3, 2, 0, 1).contiguous() if is_convolution else weight
            )
        self._optimizer = _optimizer(
            [w.requires_grad_() for w in self._weights.values()], start.config
        )
        arrays = (start.inputs, start.labels, start.rates, start.batches, start.draws)
        self._inputs, self._labels, self._rate, self._batches, self._draws = (
            None if array is None else _tensor(array[part]) for array in arrays
        )
        self._each = (
            () if isinstance(part, int) else (torch.arange(start.case.runs)[:, None].to(_DEVICE),)
        )
        self._recent = None

    def step(self) -> None:
        if warmup := self._config.get("optimizer.warmup_steps"):
            peak = self._config["optimizer.learning_rate"]
            self._optimizer.param_groups[0]["lr"] = peak * min(self._step / warmup, 1)
        self._optimizer.zero_grad()
        loss = self._loss(self._weights, *self._batch())
        loss.sum().backward()
        self._optimizer.step()
        if self._draws is not None:  # PhiNet logs a running mean
            self._recent = torch.lerp(loss if self._step == 0 else self._recent, loss, 0.1).detach()
        self._step += 1

    def _batch(self):
        if self._batches is None:
            return self._inputs, self._labels, self._rate
        turn = self._step % self._batches.shape[-2]
        rows = (*self._each, self._batches[..., turn, :])
        if self._draws is None:
            return self._inputs[rows], self._labels[rows], self._rate
        return three_views(self._inputs[rows], self._draws[turn]), self._config["model.strides"]

    @torch.no_grad()
    def loss(self, function) -> np.ndarray:
        if self._recent is not None:
            return self._recent.cpu().numpy()
        rows = (*[slice(None)] * len(self._each), slice(self._config.get("train.evaluation_size")))
        return (
            function(self._weights, self._inputs[rows], self._labels[rows], self._rate)
            .cpu()
            .numpy()
        )


class PyTorch:
    step_flops = None  # those of the plain model

    def __init__(self, start: Start, *, vmapped: bool, compiled: bool) -> None:
        torch.set_float32_matmul_precision(
            start.config["train.precision"].replace("default", "high")
        )
        torch.backends.cudnn.allow_tf32 = start.config["train.precision"] != "highest"
        torch.backends.cuda.enable_flash_sdp(not vmapped)  # vmap would loop over it, on a CPU too
        self.runs = start.case.runs if vmapped else min(start.case.runs, _ONE_AT_A_TIME)
        self._loss = getattr(torch_networks, start.case.network)
        self._loss = torch.func.vmap(self._loss) if vmapped else self._loss
        loss = torch.compile(self._loss) if compiled else self._loss
        parts = [slice(None)] if vmapped else range(self.runs)
        self._learners = [_Learner(start, part, loss) for part in parts]

    def advance(self, steps: int) -> None:
        torch.set_flush_denormal(True)  # as XLA does
        for learner in self._learners:
            for _ in range(steps):
                learner.step()
        torch.set_flush_denormal(False)
        if _DEVICE == "cuda":
            torch.cuda.synchronize()

    def losses(self) -> np.ndarray:
        return np.hstack([learner.loss(self._loss) for learner in self._learners])
