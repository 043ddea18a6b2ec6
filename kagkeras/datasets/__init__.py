"""Generated data, for demos and tests."""

from kagkeras.datasets.leaves import make_leaves

__all__ = ["make_leaves"]
