"""Which seeds to run."""

import itertools
import numbers
from collections.abc import Iterable, Sequence

from ..errors import UsageError, require_integer

MAX_RUNS = 1_000_000
MAX_SEED = 2**32 - 1

Seeds = int | Iterable[int]


def resolve_seeds(seeds: Seeds) -> Sequence[int]:
    """A count N means 0 to N − 1."""
    if isinstance(seeds, numbers.Real | str) or not isinstance(seeds, Iterable):
        require_integer("The number of seeds", seeds, 1, MAX_RUNS)
        return range(int(seeds))  # type: ignore[arg-type]
    listed = list(itertools.islice(seeds, MAX_RUNS + 1))
    require_integer("The number of seeds", len(listed), 1, MAX_RUNS + 1)
    require_plannable(len(listed), exact=False)
    for seed in listed:
        require_integer("Each seed", seed, 0, MAX_SEED)
    return list(dict.fromkeys(map(int, listed)))


def require_plannable(run_count: int, *, exact: bool = True) -> None:
    if run_count > MAX_RUNS:
        size = f"{run_count:,} runs" if exact else "too many runs"
        raise UsageError(
            f"This sweep has {size}; the limit is {MAX_RUNS:,}. Use fewer seeds or axis values."
        )
