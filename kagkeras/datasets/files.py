"""Where generated files go."""

import itertools
import os

from kagkeras.paths import expanded


def new_paths(folder: str | os.PathLike[str], pattern: str, count: int) -> list[str]:
    """The first numbered names that are free in ``folder``, which is made if need be."""
    root = expanded(folder).absolute()
    root.mkdir(parents=True, exist_ok=True)
    names = (root / pattern.format(number) for number in itertools.count())
    return list(itertools.islice((str(name) for name in names if not name.exists()), count))
