"""Medal-winning Kaggle methods as scikit-learn estimators, on Keras 3.

Public names are imported on first use, so that ``import kagkeras`` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kagkeras import birds, datasets, errors, events, individuals, losses, metrics
    from kagkeras.base import load
    from kagkeras.birds.estimator import BirdCallDetector
    from kagkeras.birds.front_end import PCEN, Mel
    from kagkeras.birds.postprocess import CallFilter
    from kagkeras.events.estimator import FrameEventDetector
    from kagkeras.events.postprocess import PeakPicker
    from kagkeras.events.temporal import TemporalNetwork
    from kagkeras.individuals.cropping.estimator import BoxCropper
    from kagkeras.individuals.estimator import IndividualMatcher
    from kagkeras.individuals.postprocess import CandidateRanker, ClassBalancing
    from kagkeras.individuals.techniques import ArcFace, Distillation, PseudoLabels
    from kagkeras.leaves.estimator import NoisyLeafClassifier
    from kagkeras.leaves.postprocess import ShareCorrection
    from kagkeras.leaves.samples import SoftLabels
    from kagkeras.media.images import read_image
    from kagkeras.tables.reading import read_table
    from kagkeras.tables.splitting import GroupedKFold
    from kagkeras.training.augment import (
        Augmentation,
        RandomAffine,
        RandomBlur,
        RandomColour,
        RandomCrop,
        RandomFlip,
        RandomLight,
        RandomNoise,
        RandomPerspective,
    )
    from kagkeras.training.optimizers import StepDecay, WarmupCosine

__version__ = "0.1.0"

__all__ = [
    "PCEN",
    "ArcFace",
    "Augmentation",
    "BirdCallDetector",
    "BoxCropper",
    "CallFilter",
    "CandidateRanker",
    "ClassBalancing",
    "Distillation",
    "FrameEventDetector",
    "GroupedKFold",
    "IndividualMatcher",
    "Mel",
    "NoisyLeafClassifier",
    "PeakPicker",
    "PseudoLabels",
    "RandomAffine",
    "RandomBlur",
    "RandomColour",
    "RandomCrop",
    "RandomFlip",
    "RandomLight",
    "RandomNoise",
    "RandomPerspective",
    "ShareCorrection",
    "SoftLabels",
    "StepDecay",
    "TemporalNetwork",
    "WarmupCosine",
    "birds",
    "datasets",
    "errors",
    "events",
    "individuals",
    "load",
    "losses",
    "metrics",
    "read_image",
    "read_table",
]

# Where each public name is defined. The others in __all__ are modules.
_HOMES = {
    "ArcFace": "individuals.techniques",
    "Augmentation": "training.augment",
    "BirdCallDetector": "birds.estimator",
    "BoxCropper": "individuals.cropping.estimator",
    "CallFilter": "birds.postprocess",
    "CandidateRanker": "individuals.postprocess",
    "ClassBalancing": "individuals.postprocess",
    "Distillation": "individuals.techniques",
    "FrameEventDetector": "events.estimator",
    "GroupedKFold": "tables.splitting",
    "IndividualMatcher": "individuals.estimator",
    "Mel": "birds.front_end",
    "NoisyLeafClassifier": "leaves.estimator",
    "PCEN": "birds.front_end",
    "PeakPicker": "events.postprocess",
    "PseudoLabels": "individuals.techniques",
    "RandomAffine": "training.augment",
    "RandomBlur": "training.augment",
    "RandomColour": "training.augment",
    "RandomCrop": "training.augment",
    "RandomFlip": "training.augment",
    "RandomLight": "training.augment",
    "RandomNoise": "training.augment",
    "RandomPerspective": "training.augment",
    "ShareCorrection": "leaves.postprocess",
    "SoftLabels": "leaves.samples",
    "StepDecay": "training.optimizers",
    "TemporalNetwork": "events.temporal",
    "WarmupCosine": "training.optimizers",
    "load": "base",
    "read_image": "media.images",
    "read_table": "tables.reading",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"kagkeras.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"kagkeras.{name}")
    raise AttributeError(f"module 'kagkeras' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
