"""Cache the MLP's neurons for 256 networks of the published size on all pairs, and weigh it.

Usage: python benchmarks/cache.py
"""

import resource
import sys
import time

import jax
from timing import hardware

import mechinterp as mi
from mechinterp.machine import format_bytes

RUNS, SITE = 256, "blocks.0.mlp.hook_post"


def main() -> None:
    model, inputs = mi.Transformer(59), mi.modular_arithmetic(59).inputs
    keys = jax.random.split(jax.random.key(0), RUNS)
    networks = mi.Network(model, jax.vmap(lambda key: model.init(key, inputs[:1])["params"])(keys))

    began = time.perf_counter()
    cached = mi.interventions.over_runs(
        lambda one: mi.interventions.cache(one, inputs, SITE), networks
    )
    seconds = time.perf_counter() - began
    unit = 1 if sys.platform == "darwin" else 1024
    peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(hardware())
    print(f"{SITE} {cached[SITE].shape}: {format_bytes(cached[SITE].nbytes)} in {seconds:.0f} s")
    print(f"Peak memory of the whole process: {format_bytes(peak)}")


if __name__ == "__main__":
    main()
