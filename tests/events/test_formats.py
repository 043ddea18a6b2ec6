import datetime
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kagkeras.errors import InputError
from kagkeras.events import cut_clips, read_dfl, write_dfl, write_soccernet
from kagkeras.media.video import Painter, frames, scan
from kagkeras.tables.values import seconds
from tests.videos import number_of, numbered, record


@pytest.mark.parametrize("seed", range(5))
def test_times_may_be_typed_in_any_usual_way(seed):
    time = np.random.default_rng(seed).integers(0, 100_000) / 10
    minutes, second = int(time // 60), time % 60
    cells = [time, f" {time} ", str(time).replace(".", ","), f"{minutes}:{second:04.1f}"]
    cells += [f"{minutes // 60:02}:{minutes % 60:02}:{second:06.3f}", pd.Timedelta(seconds=time)]
    cells += [(datetime.datetime.min + datetime.timedelta(seconds=time)).time()]
    np.testing.assert_allclose(seconds(pd.DataFrame({"time": cells}), "time"), time)


@pytest.mark.parametrize("cell", ["1:75", "0:01:02:15", "-3", "soon", "1.2.3", "inf", "1,202"])
def test_an_unclear_time_is_named(cell):
    with pytest.raises(InputError, match=f"row 1 has '{cell}'"):
        seconds(pd.DataFrame({"time": ["1", cell]}), "time")


def test_dfl_tables_are_read_and_written(tmp_path):
    text = "video_id,time,event,score\n1e5_0,200.25,play,0.5\n007,3.0,throwin,1.0\n"
    (tmp_path / "in.csv").write_text(text)
    table = read_dfl(tmp_path / "in.csv")
    assert table.iloc[1].tolist() == [str(tmp_path / "train/007.mp4"), 3.0, "throwin", 1.0]
    write_dfl(table, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == text
    with pytest.raises(InputError, match="share one video_id"):
        write_dfl(table.assign(path=["a/x.mp4", "b/x.mp4"]), tmp_path / "out.csv")
    with pytest.raises(InputError, match="could not be read"):
        write_dfl(table.assign(event=None), tmp_path / "out.csv")


def test_soccernet_gets_a_file_for_each_game(tmp_path):
    paths = ["/sn/epl/game/2_720p.mkv", "/sn/epl/game/1_720p.mkv", "/sn/friendly.mp4"]
    events = pd.DataFrame({"path": paths, "time": [61.48, 5, 7], "event": "Goal", "score": 0.75})
    game, friendly = write_soccernet(events, tmp_path)
    assert friendly == tmp_path / "friendly/results_spotting.json"
    content = json.loads(game.read_text())
    assert content["UrlLocal"] == "epl/game" and len(content["predictions"]) == 2
    assert content["predictions"][1] == {
        "gameTime": "2 - 01:01",
        "label": "Goal",
        "position": "61480",
        "half": "2",
        "confidence": "0.75",
    }
    assert write_soccernet(events[:1], tmp_path, root="/sn") == [game]


def test_a_clip_holds_the_frames_around_its_event(tmp_path):
    path = record(tmp_path / "match.mkv", numbered(150), g="30")
    events = pd.DataFrame({"path": path, "time": [3, 3, 0.2, 5.8], "event": "../goal"})
    clips = cut_clips(events, tmp_path / "clips", before=0.4, after=0.2)["clip"]
    paint = Painter(None, colour=False)
    shown = [[number_of(paint(frame)) for frame in frames(clip)] for clip in clips]
    assert shown == [list(range(*span)) for span in ((65, 81), (65, 81), (0, 11), (135, 150))]
    np.testing.assert_allclose(scan(clips[0]).times, np.arange(16) / 25)
    assert set(map(Path, clips)) == set((tmp_path / "clips").iterdir()) and clips.is_unique
    with pytest.raises(InputError, match="Row 0 is at 60 s, after the end"):
        cut_clips(events.assign(time="1:00"), tmp_path / "clips")
