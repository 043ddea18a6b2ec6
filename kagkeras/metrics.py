"""The metrics behind each estimator's ``score``. They need no TensorFlow."""

from kagkeras.birds.metric import row_f1, species_average_precision
from kagkeras.leaves.metric import accuracy

__all__ = ["accuracy", "row_f1", "species_average_precision"]
