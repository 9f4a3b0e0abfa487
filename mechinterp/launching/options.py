"""The values of a launcher's flags."""

from ..errors import UsageError, require_integer


def whole_number(flag: str, text: str, low: int, high: int) -> int:
    try:
        number = int(text)
    except ValueError:
        raise UsageError(f"{flag} must be a whole number; got {text!r}.") from None
    require_integer(flag, number, low, high)
    return number
