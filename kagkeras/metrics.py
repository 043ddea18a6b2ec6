"""The metrics behind each estimator's ``score``. They need no TensorFlow."""

from kagkeras.leaves.metric import accuracy

__all__ = ["accuracy"]
