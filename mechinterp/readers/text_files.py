"""Bytes as text, in whatever encoding an editor or a spreadsheet saved them."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import UsageError
from .names import simplified

_MAX_BYTES = 50_000_000


def read_text(path: Path, kind: str) -> str:
    """A small file, whole. `kind` names it in messages."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise UsageError(f"{path} is over the limit of {_MAX_BYTES // 10**6} MB for a {kind}.")
        raw = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read the {kind} {path}: {error.strerror}.") from error
    encoding = encoding_of(raw)
    if encoding is None or "\0" in (text := raw.decode(encoding, errors="replace")):
        raise UsageError(f"The {kind} {path} is not a text file. Save it as text in UTF-8.")
    return text


def encoding_of(start: bytes, expected: Sequence[str] = ()) -> str | None:
    """None if these first bytes of a file are not text. `expected` has words that it may hold."""
    import chardet

    # In a short file, chardet takes DOS's end mark or a terminal's colours for binary data.
    sample = start.translate(bytes.maketrans(b"\x1a\x1b", b"  "))
    guesses = chardet.detect_all(
        sample, ignore_threshold=True, compat_names=False, max_bytes=len(sample) + 1
    )
    words = [simplified(word) for word in expected if not word.isascii()]

    def merit(encoding: str | None) -> tuple[bool, bool]:
        """Numbers have too few letters for statistics, which take "T (°C)" for Thai."""
        shown = (word in simplified(start.decode(encoding or "ascii", "replace")) for word in words)
        return any(shown), encoding == "cp1252"

    best = max((guess["encoding"] for guess in guesses), key=merit)
    return "utf-8" if best == "ascii" else best  # other letters may come further on
