"""Videos as cameras and editors write them, and flashes that a tiny network can learn."""

from fractions import Fraction

import av
import numpy as np
import pandas as pd

import kagkeras
from tests.animals import FIXED
from tests.helpers import tiny_backbone


def record(path, pictures, times=None, rate=25, codec="libx264", rotation=0, sound=0, **options):
    """``times`` are the timestamps as stored, and ``sound`` the seconds of a silent track."""
    pixel_format = options.pop("pixel_format", "yuv420p")
    muxing = {"movflags": "faststart"} if str(path).endswith(("mp4", "mov")) else {}
    with av.open(str(path), "w", options=muxing) as container:
        stream = container.add_stream(codec, Fraction(rate).limit_denominator(1001), options)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *pictures[0].shape[:2], pixel_format
        encoder.thread_count = 1
        if rotation:
            stream.set_display_rotation(rotation)
        if times is not None:
            encoder.time_base = Fraction(1, 1000)
        track = container.add_stream("aac", 8000, layout="mono") if sound else None
        for number, pixels in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts = number if times is None else round(1000 * times[number])
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if track:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), "f4"), "fltp", "mono")
            silence.rate, silence.pts = 8000, 0
            container.mux([*track.encode(silence), *track.encode()])
    return str(path)


def numbered(count, shape=(32, 48)):
    """Each picture's bright columns spell its number in binary."""
    bits = (np.arange(count)[:, None] >> np.arange(8)) & 1
    rows = np.repeat(bits * 200 + 20, shape[1] // 8, axis=1).astype("uint8")
    return np.broadcast_to(rows[:, None, :, None], (count, *shape, 3))


def number_of(pixels):
    bits = pixels.reshape(len(pixels), 8, -1).mean(axis=(0, 2)) > 120
    return int(bits @ (1 << np.arange(8)))


def flashing(count, events, rng):
    """Grey pictures, in which ``events`` says for some frames what happens: "bright" or "dark"."""
    pictures = rng.normal(125, 3, (count, 24, 32, 1)).repeat(3, axis=3)
    for frame, name in events.items():
        pictures[frame] += 100 if name == "bright" else -100
    return pictures.clip(0, 255).astype("uint8")


def flashes(folder, count, seed=0):
    """Short videos with one flash each."""
    rng, rows = np.random.default_rng(seed), []
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        frame, name = int(rng.integers(2, 10)), ("bright", "dark")[number % 2]
        path = record(folder / f"{seed}_{number:03}.mp4", flashing(12, {frame: name}, rng))
        rows.append((path, frame / 25, name))
    return pd.DataFrame(rows, columns=["path", "time", "event"])


def tiny_spotter(**params):
    small = {"backbone": tiny_backbone(), "epochs": 3, "batch_size": 8, "learning_rate": 1e-2}
    small |= {"temporal": kagkeras.TemporalNetwork(layers=2, width=16, batches=120, views=1)}
    return kagkeras.FrameEventDetector(**small | {"tolerances": [0.03]} | FIXED | params)
