"""Compiled graphs of stored models, kept on disk so that a later process needs no TensorFlow.

Nothing depends on the cache: what can't be read or written is compiled again.
"""

import hashlib
import os
import zlib
from contextlib import suppress
from pathlib import Path

from kagkeras.atomic import replacing
from kagkeras.paths import expanded

_MOST_BYTES = 2_000_000_000


def fetch(key: str) -> bytes | None:
    if (file := _file(key)) is None:
        return None
    try:
        content = file.read_bytes()
    except OSError:
        return None
    with suppress(OSError):
        os.utime(file)
    graph = content[4:]
    return graph if graph and content[:4] == _checksum(graph) else None


def keep(key: str, graph: bytes) -> None:
    """Store a graph, and drop those that have gone unused longest if there are too many."""
    if (file := _file(key)) is None:
        return
    with suppress(OSError):
        file.parent.mkdir(0o700, parents=True, exist_ok=True)  # graphs hold the weights
        with replacing(file) as draft:
            draft.write_bytes(_checksum(graph) + graph)
        total = 0
        for other in sorted(file.parent.glob("*.graph"), key=os.path.getmtime, reverse=True):
            if (total := total + other.stat().st_size) > _MOST_BYTES:
                other.unlink()


def _file(key: str) -> Path | None:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "kagkeras")
    if not (folder := os.environ.get("KAGKERAS_CACHE", usual)):
        return None
    return Path(expanded(folder), "graphs", f"{hashlib.sha256(key.encode()).hexdigest()}.graph")


def _checksum(graph: bytes) -> bytes:
    return zlib.crc32(graph).to_bytes(4)
