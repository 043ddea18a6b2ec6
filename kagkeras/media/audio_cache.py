"""Random excerpts of training recordings, with nothing stored on disk."""

import numpy as np

from kagkeras.media.audio import AudioReader

_BUDGET_BYTES = 512 * 2**20
_LONGEST_KEPT = 120


class AudioCache:
    """Keeps short recordings in memory up to a budget, and seeks in the others."""

    def __init__(self, reader: AudioReader) -> None:
        self.reader = reader
        self.lengths: dict[str, int] = {}
        self._sounds: dict[str, np.ndarray] = {}
        self._room = _BUDGET_BYTES

    def check(self, path: str) -> tuple[str, np.ndarray | None]:
        """Decode the whole recording and note its length. Threads may call this at once."""
        length, blocks = 0, []
        for block in self.reader.blocks(path):
            length += len(block)
            if length <= _LONGEST_KEPT * self.reader.rate:
                blocks.append(block)
        self.lengths[path] = length
        return path, np.concatenate(blocks) if length == sum(map(len, blocks)) else None

    def keep(self, path: str, sound: np.ndarray | None) -> None:
        """Take what `check` returned. In the table's order, the same files are always kept."""
        if sound is not None and sound.nbytes <= self._room:
            self._sounds[path] = sound
            self._room -= sound.nbytes

    def excerpt(self, path: str, start: int, samples: int) -> np.ndarray:
        """At most ``samples`` samples from sample ``start`` on."""
        if path in self._sounds:
            return self._sounds[path][start : start + samples]
        return self.reader.excerpt(path, start / self.reader.rate, samples)
