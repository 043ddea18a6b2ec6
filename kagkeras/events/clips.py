"""Short videos of single events, to look through or pass on."""

import itertools
import os
import re
from pathlib import Path

import pandas as pd

from kagkeras.errors import InputError
from kagkeras.events.formats import checked
from kagkeras.media.video import Painter, between
from kagkeras.media.video_writing import write_video
from kagkeras.paths import expanded
from kagkeras.settings import number


def cut_clips(
    events: pd.DataFrame,
    folder: str | os.PathLike[str],
    *,
    before: float = 2.0,
    after: float = 2.0,
    skip_existing: bool = False,
) -> pd.DataFrame:
    """Save the seconds around each event as an upright H.264 MP4, without sound.

    Returns the table with a column ``clip``. A file that is already there is never overwritten:
    the clip gets another name or, with ``skip_existing``, that file is taken to be it.
    """
    number(0).check("before", before)
    number(0).check("after", after)
    events, clips = checked(events), []
    for row, path, time, name in events[["path", "time", "event"]].itertuples():
        around = between(path, max(0, time - before), time + after)
        first = next(around, None)
        if first is None:
            raise InputError(f"Row {row} is at {time:g} s, after the end of {path}.")
        stem = re.sub(r"[^\w.-]+", "_", f"{Path(path).stem[:40]}_{time:08.2f}s_{str(name)[:30]}")
        names = (f"{stem.lstrip('.-')}{f'_{n}' if n > 1 else ''}.mp4" for n in itertools.count(1))
        files = (expanded(Path(folder, name)) for name in names)
        clips.append(next(f for f in files if f not in clips and (skip_existing or not f.exists())))
        if clips[-1].exists():
            continue
        paint = Painter(None, colour=True)
        write_video(clips[-1], ((f.time, paint(f)) for f in itertools.chain([first], around)))
    return events.assign(clip=[str(clip) for clip in clips])
