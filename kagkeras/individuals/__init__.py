"""Tell which animal a photo shows, or that it is a new one.

The functions here read and write the Happywhale competition's tables. They need no TensorFlow.
"""

from kagkeras.individuals.formats import read_happywhale, write_happywhale

__all__ = ["read_happywhale", "write_happywhale"]
