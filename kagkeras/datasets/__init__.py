"""Generated data, for demos and tests."""

from kagkeras.datasets.birds import make_birdsong, make_soundscape
from kagkeras.datasets.events import make_bounces
from kagkeras.datasets.individuals import make_individuals
from kagkeras.datasets.leaves import make_leaves

__all__ = ["make_birdsong", "make_bounces", "make_individuals", "make_leaves", "make_soundscape"]
