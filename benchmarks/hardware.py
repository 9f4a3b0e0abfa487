"""What this machine is, and how fast it multiplies matrices."""

import platform
import time
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata, util
from pathlib import Path

import jax
import numpy as np

from mechinterp.machine import usable_cores
from mechinterp.training.devices.executor import Backend


def describe() -> dict[str, object]:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    precisions = ["highest"] + ["high"] * (jax.default_backend() != "cpu")
    return {
        "processor": names[0] if names else platform.machine(),
        "cores": usable_cores(),
        "backend": jax.default_backend(),
        "devices": f"{jax.local_device_count()} × {jax.local_devices()[0].device_kind}",
        "jax": jax.__version__,
        "torch": util.find_spec("torch") and metadata.version("torch"),
        "torch backend": _torch_backend(),
        "matmul GFLOP/s": {name: round(matmul_rate(name) / 1e9) for name in precisions},
    }


def _torch_backend() -> str | None:
    """In JAX's words. PyTorch takes part only where it has the same kind of device."""
    if not util.find_spec("torch"):
        return None
    import torch

    return "gpu" if torch.cuda.is_available() else "cpu"


def matmul_rate(precision: str) -> float:
    """The best of ten tries with large float32 matrices, on every device or core at once."""
    size = 2048 if jax.default_backend() == "cpu" else 8192
    devices = jax.local_devices() * Backend.local().workers
    matrix = np.random.default_rng(0).normal(size=(size, size)).astype(np.float32)
    copies = [jax.device_put(matrix, device) for device in devices]
    square = jax.jit(lambda x: jax.numpy.dot(x, x, precision=precision))
    seconds = []
    with ThreadPoolExecutor(len(copies)) as pool:
        for _ in range(10):
            began = time.perf_counter()
            list(pool.map(lambda x: square(x).block_until_ready(), copies))
            seconds.append(time.perf_counter() - began)
    return len(copies) * 2 * size**3 / min(seconds)
