"""Read a video's frames as a player shows them, each with its time."""

import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import av
import cv2
import numpy as np

from kagkeras.errors import MediaError
from kagkeras.media.images import MAX_PIXELS, resize
from kagkeras.paths import expanded

SUFFIXES = frozenset([".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi"])

# These read only the file itself. A playlist's reader would open other files, or the network.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi"}
_MISSING_SECONDS, _MISSING_FRAMES = 0.25, 3
_STRAY_BYTES = 1024


class Frame(NamedTuple):
    """A decoded frame, and its time in seconds from the video's first frame.

    ``aspect`` is the width of one of its pixels over the height.
    """

    time: float
    picture: Any
    aspect: float = 1.0


class VideoInfo(NamedTuple):
    """The time of every frame, and the upright size of the first."""

    times: np.ndarray
    height: int
    width: int


class Painter:
    """Turns frames into upright 8-bit pixels, RGB or grey. Threads must not share one."""

    def __init__(self, size: tuple[int, int] | None, *, colour: bool) -> None:
        self._size = size
        self._format = "rgb24" if colour else "gray"
        self._converter = av.video.reformatter.VideoReformatter()

    def __call__(self, frame: Frame) -> np.ndarray:
        picture = frame.picture
        pixels = self._converter.reformat(picture, format=self._format, threads=1).to_ndarray()
        if frame.aspect != 1 and not self._size:
            pixels = resize(pixels, len(pixels), max(1, round(pixels.shape[1] * frame.aspect)))
        if (matrix := picture.side_data.get("DISPLAYMATRIX")) is not None:
            pixels = _as_displayed(pixels, np.frombuffer(matrix, np.int32))
        return np.ascontiguousarray(resize(pixels, *self._size) if self._size else pixels)


def _as_displayed(pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Turned and mirrored as a display matrix says, to the nearest quarter turn."""
    (x_to_x, x_to_y), (y_to_x, y_to_y) = matrix.reshape(3, 3)[:2, :2].tolist()
    if abs(x_to_y) > abs(x_to_x):
        pixels, x_to_x, y_to_y = cv2.transpose(pixels), y_to_x, x_to_y
    for code, factor in ((1, x_to_x), (0, y_to_y)):
        pixels = cv2.flip(pixels, code) if factor < 0 else pixels
    return pixels


def frames(path: str | os.PathLike[str], start: float = 0.0) -> Iterator[Frame]:
    """The frames in order, from a key frame at or before ``start``.

    Raises `MediaError`, with the time, if the video is damaged or ends before it should.
    """
    reached = None
    try:
        with _opened(path) as (container, stream):
            stamped, aspect = _stamped(container, stream), float(stream.sample_aspect_ratio or 1)
            origin, picture = next(stamped, (None, None))
            if origin is None:
                raise ValueError("it has no frames")
            source: Iterator[Any] = itertools.chain([(origin, picture)], stamped)
            if start > 0:
                source = _from(container, stream, origin, origin + int(start / stream.time_base))
            for stamp, picture in source:
                time = float((stamp - origin) * stream.time_base)
                if reached is None or time > reached:
                    reached = time
                    yield Frame(time, picture, aspect)
    except (av.FFmpegError, OSError, ValueError, EOFError) as error:
        raise MediaError(os.fspath(path), _reason(error, reached)) from error


def between(path: str | os.PathLike[str], start: float, end: float) -> Iterator[Frame]:
    """The frames that are on screen at some time from ``start`` to ``end``."""
    last = None
    for frame in frames(path, start):
        if last is not None and frame.time > start + 1e-6:
            yield last
        if frame.time > end + 1e-6:
            return
        last = frame
    if last is not None and last.time > start - 0.5:
        yield last


def pictures_at(
    path: str | os.PathLike[str], times: Sequence[float], height: int
) -> list[np.ndarray]:
    """The nearest frame to each of some close times, in colour and at this height."""
    nearest: dict[float, Frame] = {}
    for frame in between(path, max(0, min(times)), max(times) + 0.1):
        for time in times:
            if time not in nearest or abs(frame.time - time) < abs(nearest[time].time - time):
                nearest[time] = frame
    if not nearest:
        raise MediaError(os.fspath(path), f"it ends before {min(times):g} s")
    pictures = map(Painter(None, colour=True), map(nearest.__getitem__, times))
    return [resize(p, height, max(1, round(height * p.shape[1] / len(p)))) for p in pictures]


def scan(path: str | os.PathLike[str]) -> VideoInfo:
    """Decode the whole video, which checks it."""
    stream = frames(path)
    first = next(stream)
    height, width = Painter(None, colour=False)(first).shape
    return VideoInfo(np.array([first.time, *(frame.time for frame in stream)]), height, width)


def stated_duration(path: str | os.PathLike[str]) -> float:
    """The header's length in seconds, which is good for a progress bar only; 0 if it has none."""
    try:
        with _opened(path) as (container, _):
            return (container.duration or 0) / av.time_base
    except (av.FFmpegError, OSError, ValueError):
        return 0.0


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[tuple[Any, Any]]:
    name = f"file:{expanded(path).absolute()}"
    with av.open(name, container_options=_CONTAINERS) as container:
        cover = av.stream.Disposition.attached_pic
        streams = [stream for stream in container.streams.video if not stream.disposition & cover]
        if not streams or (decoder := streams[0].codec_context) is None:
            raise ValueError("it has no picture that can be decoded")
        if decoder.width * decoder.height > MAX_PIXELS:
            raise ValueError(f"its frames have more than the limit of {MAX_PIXELS:,} pixels")
        decoder.thread_type = "AUTO"
        yield container, streams[0]


def _from(container: Any, stream: Any, origin: int, target: int) -> Iterator[tuple[int, Any]]:
    """Seek to ``target`` or earlier. An index of decoding times can land a few frames late."""
    second = int(1 / stream.time_base) + 1
    for earlier in (0, second, target - origin + second):
        container.seek(max(target - earlier, min(origin, 0)), stream=stream)
        stamped = _stamped(container, stream)
        first = next(stamped, None)
        if first and first[0] <= target:
            return itertools.chain([first], stamped)
    raise ValueError("it can't be searched")


def _stamped(container: Any, stream: Any) -> Iterator[tuple[int, Any]]:
    """Pictures with their presentation timestamps. Raises EOFError if the file breaks off."""
    kind, end, read = container.format.name, None, 0
    slack = max(_MISSING_SECONDS, _MISSING_FRAMES / float(stream.average_rate or 25))
    # AVI has no presentation times. A picture is due when the packet that releases it is, and
    # those that the decoder still holds at the end follow at the same pace. If no packet did, they
    # are stamped so late that a seek tries again from earlier.
    recent, cut = [2**40, 2**40 + 1], False
    for packet in container.demux():
        if packet.size and (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
            begin, place = float(stamp * packet.time_base), packet.pos or read
            # Matroska's reader steps over damage in silence, which leaves a gap in bytes and time.
            if (
                kind.startswith("matroska")
                and end
                and begin > end + slack
                and place > read + _STRAY_BYTES
            ):
                raise EOFError
            end = max(end or 0, begin + float((packet.duration or 0) * packet.time_base))
            read = place + packet.size
        if packet.is_corrupt:
            cut = True
        elif packet.stream is stream:
            for picture in packet.decode():
                stamp = picture.dts if kind == "avi" else picture.pts
                recent = [recent[1], 2 * recent[1] - recent[0] if stamp is None else stamp]
                yield recent[1], picture
    stated = (container.duration or 0) + (container.start_time or 0) * kind.startswith("mov")
    if cut or stated / av.time_base > (end or 0) + slack:
        raise EOFError


def _reason(error: Exception, reached: float | None) -> str:
    if isinstance(error, FileNotFoundError):
        return "missing"
    if reached is not None:
        return f"breaks off or is damaged at {reached:.2f} s"
    if isinstance(error, OSError):
        return str(error.strerror)
    if isinstance(error, av.FFmpegError | EOFError):
        return "not an MP4, MOV, MKV, WebM or AVI video, or cut off before its first frame"
    return str(error)
