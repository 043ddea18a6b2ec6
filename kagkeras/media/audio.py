"""Read recordings as mono float32 at a chosen rate, a block at a time."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import av
import numpy as np
import soxr

from kagkeras.errors import MediaError
from kagkeras.paths import expanded

SUFFIXES = frozenset([".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aif", ".aiff"])
# Without these, a playlist that is named like a recording could open other files or addresses.
_OPTIONS = {"format_whitelist": "wav,flac,ogg,mp3,mov,aiff", "protocol_whitelist": "file"}
# Formats whose header states the length exactly. An MP3's may be a guess from its bit rate.
_EXACT_LENGTH = ("flac", "mov")
# Codecs need a run-up after a seek, and so does the resampler.
_RUN_UP = 0.5
_LONGEST_JUMP = 0.15


@dataclass(frozen=True)
class AudioReader:
    """Reads at ``rate``. ``channel`` counts from 0; None is the mean of all channels."""

    rate: int
    channel: int | None = None
    block_seconds: float = 10.0

    def blocks(self, path: str | os.PathLike[str], start: float = 0.0) -> Iterator[np.ndarray]:
        """The sound from ``start`` seconds on. Raises `MediaError` where it is damaged."""
        with _opened(path) as stream:
            resampler, source_rate, empty = None, 0, True
            for source_rate, block in self._decoded(stream, start):
                if source_rate != self.rate:
                    resampler = resampler or soxr.ResampleStream(source_rate, self.rate, 1)
                    block = resampler.resample_chunk(block)
                empty &= not len(block)
                yield block
            if resampler:
                block = resampler.resample_chunk(np.zeros(0, np.float32), last=True)
                empty &= not len(block)
                yield block
            if empty:
                raise ValueError("it holds no sound")

    def excerpt(self, path: str | os.PathLike[str], start: float, samples: int) -> np.ndarray:
        """At most ``samples`` samples from ``start`` seconds on, found by seeking."""
        parts: list[np.ndarray] = []
        reader = AudioReader(self.rate, self.channel, block_seconds=1.0)
        for block in reader.blocks(path, start):
            parts.append(block)
            if sum(map(len, parts)) >= samples:
                break
        return np.concatenate(parts)[:samples]

    def _decoded(self, stream: Any, start: float) -> Iterator[tuple[int, np.ndarray]]:
        """Mono blocks at the file's own rate. Frames are joined before NumPy sees them."""
        origin = stream.start_time or 0
        seeking = start > _RUN_UP
        if seeking:
            try:
                stream.container.seek(
                    origin + int((start - _RUN_UP) / stream.time_base), stream=stream
                )
            except av.FFmpegError:  # as in some short FLAC files
                stream.container.seek(origin, stream=stream)
        queue, position, rate = av.AudioFifo(), None, 0
        for frame in _frames(stream):
            if position is None:
                rate = frame.sample_rate
                position = round((frame.pts - origin) * stream.time_base * rate) if seeking else 0
            frame.pts = None
            queue.write(frame)
            if queue.samples >= self.block_seconds * rate:
                block = self._mono(queue.read())
                yield rate, block[max(0, round(start * rate) - position) :]
                position += len(block)
        if position is None:
            return
        if queue.samples:
            block = self._mono(queue.read())
            yield rate, block[max(0, round(start * rate) - position) :]
            position += len(block)
        stated = float((stream.duration or 0) * stream.time_base)
        if stream.container.format.name.startswith(_EXACT_LENGTH) and position / rate < stated - 1:
            raise ValueError(f"it breaks off at {position / rate:.1f} s of {stated:.1f} s")

    def _mono(self, frame: Any) -> np.ndarray:
        channels = frame.layout.nb_channels
        if self.channel is not None and self.channel >= channels:
            raise ValueError(f"channel={self.channel}, but it has {channels}, counted from 0")
        raw = frame.to_ndarray()
        raw = raw if frame.format.is_planar else raw.reshape(-1, channels).T
        rows = raw if self.channel is None else raw[self.channel : self.channel + 1]
        sound = sum((row.astype(np.float32) for row in rows[1:]), rows[0].astype(np.float32))
        sound /= len(rows)
        if raw.dtype.kind == "f":
            return np.nan_to_num(sound, copy=False, posinf=0, neginf=0)
        half = 2.0 ** (8 * raw.dtype.itemsize - 1)
        return (sound - half if raw.dtype.kind == "u" else sound) / np.float32(half)


def stated_duration(path: str | os.PathLike[str]) -> float:
    """The length in seconds that the header claims, good enough for a progress bar."""
    with _opened(path) as stream:
        return float((stream.duration or 0) * stream.time_base)


def windows(
    blocks: Iterable[np.ndarray], length: int, hop: int
) -> Iterator[tuple[int, np.ndarray]]:
    """Windows every ``hop`` samples, each with the position of its end.

    Nothing is padded with silence. The last window is moved back to end where the sound ends, and
    a sound shorter than a window is looped.
    """
    held, offset, start, end = np.zeros(0, np.float32), 0, 0, 0
    for block in blocks:
        held = np.concatenate([held, block])
        while start + length <= offset + len(held):
            end = start + length
            yield end, held[start - offset : end - offset]
            start += hop
        spent = max(0, len(held) - length)
        held, offset = held[spent:], offset + spent
    if offset + len(held) > end:
        yield offset + len(held), np.resize(held, length)


def _frames(stream: Any) -> Iterator[Any]:
    """Rubbish before or after the sound, such as a tag, is passed over. Inside it, it is damage."""
    seconds, broken, began = 0.0, False, None
    # A damaged Ogg page is dropped without an error, and shows only as a jump in time.
    unit = float(stream.time_base) if stream.container.format.name == "ogg" else 0.0
    for packet in stream.container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            broken = seconds > 0
            continue
        for frame in frames:
            stamp = (frame.pts or 0) * unit
            began = stamp if began is None else began
            if (broken and packet.size) or stamp - began > seconds + _LONGEST_JUMP:
                raise ValueError(f"it is damaged at {seconds:.1f} s")
            seconds += frame.samples / frame.sample_rate
            yield frame


def _misread_by_ffmpeg(path: str | os.PathLike[str], container: Any) -> bool:
    codec = getattr(container.streams.audio[0].codec_context, "name", "")
    with expanded(path).open("rb") as file:
        return "g726" in codec or (file.read(4) == b"RIFX" and codec.endswith("le"))


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[Any]:
    """The first audio stream. Any failure inside becomes a `MediaError`."""
    name = f"file:{expanded(path)}"
    try:
        container = av.open(name, container_options=_OPTIONS)
    except FileNotFoundError as error:
        raise MediaError(os.fspath(path), "missing") from error
    except OSError as error:
        raise MediaError(os.fspath(path), str(error.strerror)) from error
    except (av.FFmpegError, ValueError) as error:
        reason = "not a whole WAV, FLAC, Ogg, MP3, m4a or AIFF recording"
        raise MediaError(os.fspath(path), reason) from error
    try:
        with container:
            if not container.streams.audio:
                raise ValueError("it holds no sound")
            if container.format.name == "wav" and _misread_by_ffmpeg(path, container):
                raise ValueError("it is a big-endian or G.721 WAV; save it as a plain one")
            yield container.streams.audio[0]
    except (av.FFmpegError, ValueError) as error:
        raise MediaError(os.fspath(path), getattr(error, "strerror", None) or str(error)) from error
