"""The metrics behind each estimator's ``score``. They need no TensorFlow."""

from kagkeras.birds.metric import row_f1, species_average_precision
from kagkeras.events.metric import event_average_precision
from kagkeras.individuals.metric import box_iou, map_at_5
from kagkeras.leaves.metric import accuracy

__all__ = [
    "accuracy",
    "box_iou",
    "event_average_precision",
    "map_at_5",
    "row_f1",
    "species_average_precision",
]
