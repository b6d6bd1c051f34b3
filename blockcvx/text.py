"""Pieces of the summaries that results print."""

from collections.abc import Iterable
from itertools import islice


def plain(name: object) -> str:
    """A user's name for something, with control characters spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))


def listing(items: Iterable[str], count: int, most: int = 40) -> str:
    """The first few of `count` items, joined by commas."""
    shown = ", ".join(islice(items, most)) or "none"
    return shown if count <= most else f"{shown} and {count - most} more"
