"""Find the moments when something happens in a video.

The functions here read and write other tools' files, and cut clips. None needs TensorFlow.
"""

from kagkeras.events.clips import cut_clips
from kagkeras.events.formats import read_dfl, write_dfl, write_soccernet

__all__ = ["cut_clips", "read_dfl", "write_dfl", "write_soccernet"]
