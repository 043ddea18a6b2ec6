"""When and where a recording was made, from its GUANO metadata or its AudioMoth name."""

import re
import struct
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from kagkeras.paths import expanded

_NAMED_TIME = re.compile(r"(?<!\d)(\d{8})_(\d{6})(?!\d)")
# Early AudioMoth firmware named a file by its Unix time, in eight hexadecimal digits.
_HEX_TIME = re.compile(r"5[89A-F][0-9A-F]{6}\.WAV")
_LONGEST_METADATA = 2**20


class Origin(NamedTuple):
    """``time`` has a time zone only if the recorder stated one."""

    time: datetime | None = None
    latitude: float | None = None
    longitude: float | None = None


def read_origin(path: str) -> Origin:
    """What the file says about itself. What is absent or malformed is None."""
    file = expanded(path)
    fields = _guano(file)
    return Origin(_stated_time(fields) or _named_time(file.name), *_position(fields))


def _guano(file: Path) -> dict[str, str]:
    """The fields of a WAV file's ``guan`` chunk, which may come after the samples."""
    try:
        with file.open("rb") as stream:
            if stream.read(12)[:4] not in (b"RIFF", b"RF64"):
                return {}
            long_size = 0
            while len(header := stream.read(8)) == 8:
                name, size = struct.unpack("<4sI", header)
                if name == b"ds64":  # RF64 keeps the size of the samples here
                    long_size, size = (
                        int.from_bytes(stream.read(16)[8:], "little"),
                        max(0, size - 16),
                    )
                if name == b"data" and long_size:
                    size = min(long_size, file.stat().st_size)
                if name == b"guan":
                    text = stream.read(min(size, _LONGEST_METADATA)).decode(errors="replace")
                    pairs = (line.partition(":") for line in text.splitlines())
                    return {key.strip(): value.strip(" \t\0") for key, _, value in pairs}
                if not name.strip(b"\0"):  # samples of a file whose sizes were never filled in
                    break
                stream.seek(size + size % 2, 1)
    except OSError:  # stored scores may be post-processed without their recordings
        pass
    return {}


def _stated_time(fields: dict[str, str]) -> datetime | None:
    try:
        return datetime.fromisoformat(re.sub(r"([+-])(\d:\d\d)$", r"\g<1>0\2", fields["Timestamp"]))
    except (KeyError, ValueError):
        return None


def _named_time(name: str) -> datetime | None:
    if _HEX_TIME.fullmatch(name) and not name[:8].isdigit():
        return datetime.fromtimestamp(int(name[:8], 16), UTC)
    match = _NAMED_TIME.search(name)
    try:
        return datetime.strptime(match[0], "%Y%m%d_%H%M%S") if match else None
    except ValueError:
        return None


def _position(fields: dict[str, str]) -> tuple[float | None, float | None]:
    try:
        latitude, longitude = map(float, fields["Loc Position"].split())
    except (KeyError, ValueError):
        return None, None
    # Recorders with no fix write 0 0.
    known = abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude)
    return (latitude, longitude) if known else (None, None)
