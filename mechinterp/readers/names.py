"""Find what a user names, and choose among a file's candidates."""

import re
from collections.abc import Iterable

from ..errors import UsageError, unknown_name


def simplified(name: object) -> str:
    """A name without what people vary: letter case, spaces and underscores."""
    return re.sub(r"[\s_\ufeff]+", " ", str(name)).strip().casefold()


def find_name(wanted: str, names: Iterable[str], what: str) -> str:
    """Whatever its letter case and spacing."""
    known = list(names)
    for name in sorted(known, key=lambda name: name != wanted):
        if simplified(name) == simplified(wanted):
            return name
    raise unknown_name(what, wanted, known)


def choose(wanted: str, names: Iterable[str], what: str, key: str) -> str:
    """The candidate that is wanted, or else the only one. `key` is the setting that names it."""
    known = list(names)
    if wanted:
        return find_name(wanted, known, what)
    if len(known) > 1:
        raise UsageError(f"Choose the {what} with {key}. There are several: {', '.join(known)}.")
    return known[0]
