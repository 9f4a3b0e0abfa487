"""Keys and lists in prose, for readers who never saw the config."""

from collections.abc import Sequence


def key_in_words(key: str) -> str:
    """`model.attention_rate` as "attention rate"."""
    return key.rpartition(".")[2].replace("_", " ")


def listed(items: Sequence[str]) -> str:
    """As "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
