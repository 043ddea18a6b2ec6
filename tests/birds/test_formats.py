import numpy as np
import pandas as pd
import pytest

from kagkeras import CallFilter, birds
from kagkeras.errors import InputError
from tests.sounds import score_table

COLUMNS = ["path", "start", "end", "label"]


@pytest.mark.parametrize("seed", range(5))
def test_detections_read_back_from_raven_and_audacity(tmp_path, seed):
    paths = [str(tmp_path / site / "20240501_050000.WAV") for site in ("north", "south")]
    values = np.random.default_rng(seed).random((20, 3))
    found = CallFilter().apply(score_table(values, ["Great Tit", "007", "Mésange, bleue"], paths))
    for path in paths:
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).touch()
    for write, read in [
        (birds.write_raven, birds.read_raven),
        (birds.write_audacity, birds.read_audacity),
    ]:
        again = pd.concat(map(read, write(found, tmp_path)))
        assert again[COLUMNS].values.tolist() == found[COLUMNS].values.tolist()
        emptied, kept = write(found[found["path"] == paths[1]], tmp_path, recordings=paths)
        assert read(emptied).empty
        kept.write_text(f"{kept.read_text()}checked\n")
        with pytest.raises(InputError, match="may hold someone's labels"):
            write(found, tmp_path)


def test_raven_with_two_views_and_several_files(tmp_path):
    lines = [
        "Selection|View|Channel|Begin Time (s)|End Time (s)|Begin Path|File Offset (s)|Annotation",
        r"1|Waveform 1|1|1,5|2,5|D:\x\a.wav|1,5|owl",
        r"1|Spectrogram 1|1|1,5|2,5|D:\x\a.wav|1,5|owl",
        r"2|Spectrogram 1|1|603|605|D:\x\b.wav|3|wren",
    ]
    (tmp_path / "t.txt").write_bytes("\r\n".join(lines).replace("|", "\t").encode())
    assert birds.read_raven(tmp_path / "t.txt").values.tolist() == [
        [str(tmp_path / "a.wav"), 1.5, 2.5, "owl"],
        [str(tmp_path / "b.wav"), 3, 5, "wren"],
    ]
    with pytest.raises(InputError, match=r"t\.txt: .*named 'call_type'"):
        birds.read_raven(tmp_path / "t.txt", label="Call Type")


def test_audacity_with_frequencies_and_points(tmp_path):
    (tmp_path / "a.txt").write_text("0.5\t1,5\towl\n\\\t100\t900\n3\t3\tNA\n")
    assert birds.read_audacity(tmp_path / "a.txt", "x.flac").values.tolist() == [
        ["x.flac", 0.5, 1.5, "owl"],
        ["x.flac", 3, 3, "NA"],
    ]
    (tmp_path / "a.txt").write_text("0\t1\towl\n2\t3\n")
    with pytest.raises(InputError, match=r"a\.txt: .*blank in row 2"):
        birds.read_audacity(tmp_path / "a.txt")


def test_birdclef_tables(tmp_path):
    audio = tmp_path / "7019_COR_20190904.ogg"
    audio.touch()
    scores = score_table([[1, 1], [1, 0], [0, 0]], ["owl", "wren"], [str(audio)])
    birds.write_birdclef(CallFilter(merge=True).apply(scores), scores, tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text().splitlines() == [
        *("row_id,birds", "7019_COR_5,owl wren", "7019_COR_10,owl", "7019_COR_15,nocall")
    ]
    table = birds.read_birdclef(tmp_path / "t.csv")
    assert set(table["path"]) == {str(audio)}
    assert table[COLUMNS[1:]].values.tolist() == [
        [0, 5, "owl"],
        [0, 5, "wren"],
        [5, 10, "owl"],
        [10, 15, "nocall"],
    ]
    with pytest.raises(InputError, match="can't hold Great Tit"):
        birds.write_birdclef(table.assign(label="Great Tit"), scores, tmp_path / "t.csv")


def test_a_skipped_file_is_never_written_as_silence(tmp_path):
    found = CallFilter().apply(score_table([[np.nan]], ["owl"]))
    with pytest.raises(InputError, match=r"a\.wav could not be read"):
        birds.write_raven(found, tmp_path)


def test_raven_keeps_rows_with_quotes_and_recordings_of_one_name_apart(tmp_path):
    lines = [
        '"Begin Time (s)"|End Time (s)|Begin Path|File Offset (s)|"Species"|Notes',
        r'1|2|D:\north\f.wav|1|owl|"faint',
        r'3|4|D:\south\f.wav|3|"tit, blue"|loud"',
    ]
    (tmp_path / "t.txt").write_text("\n".join(lines).replace("|", "\t"))
    with pytest.raises(InputError, match="one name in several folders"):
        birds.read_raven(tmp_path / "t.txt")
    files = [tmp_path / site / "f.wav" for site in ("north", "south")]
    for file in files:
        file.parent.mkdir()
        file.touch()
    table = birds.read_raven(tmp_path / "t.txt")
    assert table["path"].tolist() == list(map(str, files))
    assert table["label"].tolist() == ["owl", "tit, blue"]
