"""A folder of result files that people may edit, in which only our own are ever replaced.

A hidden file there notes what each result was made from, and its checksums.
"""

import hashlib
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from kagkeras.atomic import replacing
from kagkeras.errors import InputError
from kagkeras.paths import File, expanded

_LEDGER = ".kagkeras-written"


def write_results(folder: File, results: Mapping[Path, tuple[Path, str]]) -> list[Path]:
    """Write each name's text below the folder. With the text comes the file that it is about."""
    root, contents = expanded(folder), {}
    entries = _entries(root)
    for name, (source, text) in results.items():
        file, earlier = root / name, entries.get(name.as_posix(), {"source": None, "sums": []})
        contents[file] = text.encode(errors="backslashreplace")
        sums = [_sum(contents[file]), *([_sum(file.read_bytes())] if file.exists() else [])]
        if sums[-1] != sums[0] and sums[-1] not in earlier["sums"]:
            raise InputError(f"{file} exists, and may hold someone's labels. Give a new folder.")
        if file.exists() and earlier["source"] not in (None, str(source)):
            raise InputError(f"{file} holds the results of {earlier['source']}. Give a new folder.")
        entries[name.as_posix()] = {"source": str(source), "sums": sums}
    # The ledger comes first, with old and new sums, so that a kill leaves every file in it.
    for file, content in ({root / _LEDGER: json.dumps(entries).encode()} | contents).items():
        if not file.exists() or file.read_bytes() != content:
            with replacing(file) as draft:
                draft.write_bytes(content)
    return list(contents)


def withdraw_results(folder: File, sources: Collection[File]) -> None:
    """Remove what was written about these files, unless someone has changed it."""
    root, names = expanded(folder), set(map(str, sources))
    for name, entry in _entries(root).items():
        file = root / name
        if entry["source"] in names and file.exists() and _sum(file.read_bytes()) in entry["sums"]:
            file.unlink()


def _entries(root: Path) -> dict[str, Any]:
    try:
        entries = json.loads((root / _LEDGER).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return {
        n: entries[n] for n in entries if not Path(n).is_absolute() and ".." not in Path(n).parts
    }


def _sum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
