"""Classify photos when some of the labels are wrong.

The function here writes the Cassava competition's submission. It needs no TensorFlow.
"""

from kagkeras.leaves.formats import write_cassava

__all__ = ["write_cassava"]
