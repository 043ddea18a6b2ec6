"""Keras losses, for an estimator's ``loss`` parameter or for a model of your own."""

from kagkeras.nn.losses import BiTemperedLoss
from kagkeras.nn.margins import ArcFaceLoss

__all__ = ["ArcFaceLoss", "BiTemperedLoss"]
