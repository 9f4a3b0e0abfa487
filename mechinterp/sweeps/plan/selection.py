"""`--where.KEY`: run a part of a sweep, whose other points can be added to the folder later."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ...errors import UsageError, listing
from ..spec.config import StudyConfig
from ..spec.sweep import Config


def as_list(wanted: Any) -> list[Any]:
    return list(wanted) if isinstance(wanted, list | tuple | range) else [wanted]


def selected(
    points: Iterable[tuple[Config, int | None]], where: Mapping[str, Any], base: StudyConfig
) -> Iterator[tuple[Config, int | None]]:
    """The points at which every key has one of its wanted values. Each of those must be used."""
    tests = {
        key: {str(each): _test(key, each, base) for each in as_list(wanted)}
        for key, wanted in where.items()
    }
    unused = {key: set(own) for key, own in tests.items()}
    present: dict[str, dict[str, None]] = {key: {} for key in tests}
    for config, seed in points:
        met = {k: {text for text, test in tests[k].items() if test(config[k])} for k in tests}
        for key, texts in met.items():
            unused[key] -= texts
            present[key][str(config[key])] = None
        if all(met.values()):
            yield config, seed
    for key, texts in unused.items():
        if texts:
            shown = listing(list(present[key]), most=12)
            raise UsageError(f"No point has {key} = {min(texts)}. Choose from {shown}.")


def _test(key: str, wanted: Any, base: StudyConfig) -> Callable[[Any], bool]:
    """For a value, or for a range of numbers written as "A..B", which has both of its ends."""
    if isinstance(wanted, str) and ".." in wanted:
        low, high = (base.coerce(key, end) for end in wanted.split("..", 1))
        if isinstance(low, int | float):
            return lambda value: value is not None and low <= value <= high
    only = base.coerce(key, wanted)
    return lambda value: value == only
