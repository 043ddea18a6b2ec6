"""Progress bars with the time left, on stderr."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress(
    items: Iterable[Any] | None,
    *,
    total: int,
    title: str,
    verbose: int,
    initial: int = 0,
    leave: bool = True,
) -> tqdm:
    """A bar that appears only once the work has taken a second, and is sparing in a log file."""
    return tqdm(
        items,
        total=total,
        initial=initial,
        desc=title,
        leave=leave,
        disable=not verbose or sys.stderr is None,
        delay=1,
        mininterval=0.2 if sys.stderr and sys.stderr.isatty() else 2,
        smoothing=0.1,
        bar_format="{desc:<16}{percentage:3.0f}%|{bar:24}| {n}/{total}, {remaining} left{postfix}",
    )
