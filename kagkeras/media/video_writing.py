"""Write pictures as a video that any player shows."""

import itertools
import os
from collections.abc import Iterable
from fractions import Fraction

import av
import numpy as np

from kagkeras.atomic import replacing
from kagkeras.media.images import resize

_TICKS = 90_000


def write_video(path: str | os.PathLike[str], timed: Iterable[tuple[float, np.ndarray]]) -> None:
    """Write times and RGB pictures as an H.264 MP4, atomically. It starts at the first time."""
    rest = iter(timed)
    start, first = next(rest)
    height, width = (side + side % 2 for side in first.shape[:2])  # H.264 needs even sides
    with (
        replacing(path) as draft,
        av.open(f"file:{draft}", "w", "mp4", options={"movflags": "faststart"}) as container,
    ):
        stream = container.add_stream("libx264", options={"crf": "20", "preset": "veryfast"})
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = height, width, "yuv420p"
        stream.time_base = encoder.time_base = Fraction(1, _TICKS)
        for time, pixels in itertools.chain([(start, first)], rest):
            picture = av.VideoFrame.from_ndarray(resize(pixels, height, width), "rgb24")
            picture.pts = round((time - start) * _TICKS)
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
