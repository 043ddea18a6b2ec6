"""Keras losses, for an estimator's ``loss`` parameter or for a model of your own."""

from kagkeras.nn.losses import BiTemperedLoss, FocalCosineLoss, SymmetricCrossEntropy
from kagkeras.nn.margins import ArcFaceLoss

__all__ = ["ArcFaceLoss", "BiTemperedLoss", "FocalCosineLoss", "SymmetricCrossEntropy"]
