"""Find species in long recordings.

The functions here are the steps of `kagkeras.CallFilter`, and readers and writers for other
tools' files. Each can be used alone, and none needs TensorFlow.
"""

from kagkeras.birds.formats import (
    read_audacity,
    read_birdclef,
    read_raven,
    write_audacity,
    write_birdclef,
    write_raven,
)
from kagkeras.birds.postprocess import allow_species, detect, merge_detections
from kagkeras.birds.prior import apply_prior, range_distances, range_weights
from kagkeras.birds.thresholds import choose_thresholds, damping_factors, species_thresholds

__all__ = [
    "allow_species",
    "apply_prior",
    "choose_thresholds",
    "damping_factors",
    "detect",
    "merge_detections",
    "range_distances",
    "range_weights",
    "read_audacity",
    "read_birdclef",
    "read_raven",
    "species_thresholds",
    "write_audacity",
    "write_birdclef",
    "write_raven",
]
