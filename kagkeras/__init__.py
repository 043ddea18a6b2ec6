"""Medal-winning Kaggle methods as scikit-learn estimators, on Keras 3.

Public names are imported on first use, so that ``import kagkeras`` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kagkeras import (
        birds,
        datasets,
        errors,
        events,
        individuals,
        leaves,
        losses,
        metrics,
        plots,
        recipes,
    )
    from kagkeras.base import load
    from kagkeras.batch import BatchRun
    from kagkeras.birds.estimator import BirdCallDetector
    from kagkeras.birds.front_end import PCEN, Mel
    from kagkeras.birds.postprocess import CallFilter
    from kagkeras.ensemble.estimator import Ensemble
    from kagkeras.events.estimator import FrameEventDetector
    from kagkeras.events.postprocess import PeakPicker
    from kagkeras.events.temporal import TemporalNetwork
    from kagkeras.individuals.cropping.estimator import BoxCropper
    from kagkeras.individuals.estimator import IndividualMatcher
    from kagkeras.individuals.postprocess import CandidateRanker, ClassBalancing
    from kagkeras.individuals.techniques import ArcFace, Distillation, PseudoLabels
    from kagkeras.leaves.estimator import NoisyLeafClassifier
    from kagkeras.leaves.labels import DistilledLabels, DropLabels, Relabel, SoftLabels
    from kagkeras.leaves.mixing import CutMix, FMix, MixUp, SnapMix
    from kagkeras.leaves.postprocess import ShareCorrection
    from kagkeras.media.images import read_image
    from kagkeras.report import write_report
    from kagkeras.tables.reading import read_table
    from kagkeras.tables.splitting import GroupedKFold
    from kagkeras.tables.writing import write_table
    from kagkeras.training.appearance import (
        CoarseDropout,
        Cutout,
        RandomBlur,
        RandomColour,
        RandomHSV,
        RandomLight,
        RandomNoise,
        RandomRGBShift,
    )
    from kagkeras.training.augment import (
        Augmentation,
        GridDistortion,
        RandomAffine,
        RandomCrop,
        RandomFlip,
        RandomPerspective,
    )
    from kagkeras.training.methods import SAM, StepDecay, WarmupCosine

__version__ = "0.1.0"

__all__ = [
    "PCEN",
    "SAM",
    "ArcFace",
    "Augmentation",
    "BatchRun",
    "BirdCallDetector",
    "BoxCropper",
    "CallFilter",
    "CandidateRanker",
    "ClassBalancing",
    "CoarseDropout",
    "CutMix",
    "Cutout",
    "Distillation",
    "DistilledLabels",
    "DropLabels",
    "Ensemble",
    "FMix",
    "FrameEventDetector",
    "GridDistortion",
    "GroupedKFold",
    "IndividualMatcher",
    "Mel",
    "MixUp",
    "NoisyLeafClassifier",
    "PeakPicker",
    "PseudoLabels",
    "RandomAffine",
    "RandomBlur",
    "RandomColour",
    "RandomCrop",
    "RandomFlip",
    "RandomHSV",
    "RandomLight",
    "RandomNoise",
    "RandomPerspective",
    "RandomRGBShift",
    "Relabel",
    "ShareCorrection",
    "SnapMix",
    "SoftLabels",
    "StepDecay",
    "TemporalNetwork",
    "WarmupCosine",
    "birds",
    "datasets",
    "errors",
    "events",
    "individuals",
    "leaves",
    "load",
    "losses",
    "metrics",
    "plots",
    "read_image",
    "read_table",
    "recipes",
    "write_report",
    "write_table",
]

# Where each public name is defined. The others in __all__ are modules.
_HOMES = {
    "ArcFace": "individuals.techniques",
    "Augmentation": "training.augment",
    "BatchRun": "batch",
    "BirdCallDetector": "birds.estimator",
    "BoxCropper": "individuals.cropping.estimator",
    "CallFilter": "birds.postprocess",
    "CandidateRanker": "individuals.postprocess",
    "ClassBalancing": "individuals.postprocess",
    "CoarseDropout": "training.appearance",
    "CutMix": "leaves.mixing",
    "Cutout": "training.appearance",
    "Distillation": "individuals.techniques",
    "DistilledLabels": "leaves.labels",
    "DropLabels": "leaves.labels",
    "Ensemble": "ensemble.estimator",
    "FMix": "leaves.mixing",
    "FrameEventDetector": "events.estimator",
    "GridDistortion": "training.augment",
    "GroupedKFold": "tables.splitting",
    "IndividualMatcher": "individuals.estimator",
    "Mel": "birds.front_end",
    "MixUp": "leaves.mixing",
    "NoisyLeafClassifier": "leaves.estimator",
    "PCEN": "birds.front_end",
    "PeakPicker": "events.postprocess",
    "PseudoLabels": "individuals.techniques",
    "RandomAffine": "training.augment",
    "RandomBlur": "training.appearance",
    "RandomColour": "training.appearance",
    "RandomCrop": "training.augment",
    "RandomFlip": "training.augment",
    "RandomHSV": "training.appearance",
    "RandomLight": "training.appearance",
    "RandomNoise": "training.appearance",
    "RandomPerspective": "training.augment",
    "RandomRGBShift": "training.appearance",
    "Relabel": "leaves.labels",
    "SAM": "training.methods",
    "ShareCorrection": "leaves.postprocess",
    "SnapMix": "leaves.mixing",
    "SoftLabels": "leaves.labels",
    "StepDecay": "training.methods",
    "TemporalNetwork": "events.temporal",
    "WarmupCosine": "training.methods",
    "load": "base",
    "read_image": "media.images",
    "read_table": "tables.reading",
    "write_report": "report",
    "write_table": "tables.writing",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"kagkeras.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"kagkeras.{name}")
    raise AttributeError(f"module 'kagkeras' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
