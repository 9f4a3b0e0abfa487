"""The errors that a user can act on, and the checks that raise them."""

import difflib
import inspect
import math
import numbers
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


class UsageError(ValueError):
    """A mistake in what was asked for. The command line exits with status 2."""


class RunError(RuntimeError):
    """Work failed after it began; what was saved can be resumed. Exit status 1."""


class NoDataError(Exception):
    """There is nothing for a figure, a claim or a point. The message says what is missing."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a name that does not exist, suggesting the nearest one that does."""
    names = sorted(known)
    same_ending = [other for other in names if other.endswith(f".{name.rpartition('.')[2]}")]
    same_start = [other for other in names if name and other.lower().startswith(name.lower())]
    nearest = same_ending or difflib.get_close_matches(name, names, n=1) or same_start
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Known: {', '.join(names) or 'none'}."
    return UsageError(f"Unknown {kind} {name!r}. {hint}")


def listing(values: Sequence[object], most: int) -> str:
    """The first few, for a message."""
    shown = ", ".join(map(str, values[:most]))
    return f"{shown}, …" if len(values) > most else shown


def is_address(location: object) -> bool:
    """Such as gs://bucket/folder; also once `Path` has dropped one of its slashes."""
    return bool(re.match(r"(gs|gcs|s3):/|[A-Za-z][\w+.:-]+://", str(location)))


def require_local(name: str, location: object) -> None:
    if is_address(location):
        raise UsageError(f"{name} must be a local path, not an address; got {location}.")


def require_columns(table: Iterable[object], *names: str) -> None:
    columns = list(table)
    for name in names:
        if name not in columns:
            raise unknown_name("column", name, map(str, columns))


def require_choice(key: str, value: str, choices: Iterable[str]) -> None:
    if value not in choices:
        raise UsageError(f"{key} must be one of {', '.join(choices)}; got {value!r}.")


def require_function(name: str, function: object, *arguments: str) -> None:
    """One that can be called with this many positional arguments."""
    wanted = f"{name} must be a function of ({', '.join(arguments)})"
    if not callable(function):
        raise UsageError(f"{wanted}; got {function!r}.")
    try:
        inspect.signature(function, follow_wrapped=False).bind(*arguments)
    except TypeError as error:
        raise UsageError(f"{wanted}; this one takes {inspect.signature(function)}.") from error
    except ValueError:
        pass  # a compiled function may have no signature


def require_integer(key: str, value: object, low: int, high: int = 2**31 - 1) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise UsageError(f"{key} must be a whole number; got {value!r}.")
    if int(value) < low:
        raise UsageError(f"{key} must be at least {low}; got {value}.")
    if int(value) > high:
        raise UsageError(f"{key} must be at most {high:,}; got {value}.")


@dataclass(frozen=True)
class Bounds:
    """The finite values that a real-valued setting may take.

    Attributes:
        low: the least value, which is itself allowed.
        high: the greatest value.
        include_high: whether `high` itself is allowed.
    """

    low: float = -math.inf
    high: float = math.inf
    include_high: bool = True

    def check(self, key: str, value: object) -> None:
        """Raise `UsageError` unless a value is a finite number within these bounds.

        Args:
            key: what the message calls the value, such as "model.dropout".
            value: what was given, of any type.
        """
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise UsageError(f"{key} must be a number; got {value!r}.")
        number = float(value)
        if not math.isfinite(number):
            raise UsageError(f"{key} must be finite; got {value}.")
        if not self.low <= number <= self.high or (number == self.high and not self.include_high):
            upper = "at most" if self.include_high else "below"
            limits = [f"at least {self.low:g}"] if self.low > -math.inf else []
            limits += [f"{upper} {self.high:g}"] if self.high < math.inf else []
            raise UsageError(f"{key} must be {' and '.join(limits)}; got {value}.")
