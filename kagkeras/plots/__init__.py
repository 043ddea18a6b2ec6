"""Matplotlib figures of each job's results.

Each function returns a figure that shows itself in a notebook, and has ``savefig``. None of them
touches pyplot.
"""

from kagkeras.plots.birds import precision_recall, spectrogram
from kagkeras.plots.events import event_frames, timeline
from kagkeras.plots.individuals import boxes, candidates, known_against_new
from kagkeras.plots.leaves import activation_maps, confusion, doubtful_labels

__all__ = [
    "activation_maps",
    "boxes",
    "candidates",
    "confusion",
    "doubtful_labels",
    "event_frames",
    "known_against_new",
    "precision_recall",
    "spectrogram",
    "timeline",
]
