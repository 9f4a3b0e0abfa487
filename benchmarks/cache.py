"""Cache the MLP's neurons for 256 networks of the published size on all pairs, and weigh it."""

import resource
import sys
import time

import jax

import mechinterp as mi

from .processes import apart

RUNS, SITE = 256, "blocks.0.mlp.hook_post"


def tables(options, machine):
    yield f"{SITE} of {RUNS} networks, on all pairs", [apart("cache", "measure")]


def measure():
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
    return {"result GB": cached[SITE].nbytes / 1e9, "peak GB": peak / 1e9, "seconds": seconds}
