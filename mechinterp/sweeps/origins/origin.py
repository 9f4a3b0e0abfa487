"""One record of what a stored value depends on, and one rule for its being out of date.

Training, each measure, and the figures and claims all keep such a record. A record has subjects,
such as "the task's data". A subject is fingerprinted in one or more ways, and each way lists the
digests that are known to stand for the same thing:

    {"the task's data at inputs": {"exactly, on 5f0c…": ["9be1…"], "rounded": ["03aa…"]}}

A way that is valid only with one set of libraries, or on one machine, has those in its name. It
then meets no counterpart elsewhere, and the other ways decide.
"""

import functools
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from .digests import content_digest, digest

Origin = Mapping[str, Mapping[str, list[str]]]

TRAINING, METRIC, DATA = "the training", "the metric ", "the task's data"

EXACTLY = "exactly"
"""A way whose name begins so is proof. Where both records have one, it overrules the others."""


def changes(stored: Origin, present: Origin) -> list[str]:
    """The subjects in which they differ. What only one of them knows of is no difference."""
    changed = []
    for subject in [subject for subject in present if subject in stored]:
        old, new = stored[subject], present[subject]
        shared = old.keys() & new.keys()
        exact = [way for way in shared if way.startswith(EXACTLY)]
        if any(set(old[way]).isdisjoint(new[way]) for way in exact or shared):
            changed.append(subject)
    return changed


def joined(stored: Origin, present: Origin) -> Origin:
    """The record that takes both for the same."""
    joint: dict[str, dict[str, list[str]]] = {}
    for origin in (stored, present):
        for subject, ways in origin.items():
            for way, digests in ways.items():
                known = joint.setdefault(subject, {}).setdefault(way, [])
                known += [each for each in digests if each not in known]
    return joint


@functools.cache
def libraries() -> str:
    """A name for this very mechinterp, its papers apart, and the libraries that it trains with."""
    core = Path(__file__).parents[2]
    files = sorted(core.rglob("*.py"))
    own = [content_digest(file) for file in files if not file.is_relative_to(core / "experiments")]
    return digest([own, [metadata.version(name) for name in ("jax", "flax", "optax", "numpy")]], 8)
