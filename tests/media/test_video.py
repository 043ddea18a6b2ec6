from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from kagkeras.errors import MediaError
from kagkeras.media.frame_cache import FrameCache
from kagkeras.media.video import Painter, frames, scan
from tests.videos import number_of, numbered, record

UNEVEN = np.cumsum([0, *np.random.default_rng(0).choice([0.02, 0.033, 0.1, 0.4], 149)])
EVEN = np.arange(150) / 25
REORDERED = {"bf": "3", "g": "40"}
X264 = {"x264-params": "bframes=3:b-adapt=0:keyint=40:scenecut=0:open-gop=1"}
FILES = {
    "b_frames.mp4": (X264, EVEN),
    "b_frames.avi": ({"codec": "mpeg4", **REORDERED}, EVEN),
    "h264.avi": (X264, EVEN),
    "mjpeg.avi": ({"codec": "mjpeg", "pixel_format": "yuvj420p"}, EVEN),
    "ntsc.mkv": ({"rate": 30000 / 1001, **X264}, np.arange(150) * 1001 / 30000),
    "ten_bits.mov": ({"pixel_format": "yuv420p10le"}, EVEN),
    "uneven.mp4": ({"times": UNEVEN, **X264}, UNEVEN),
    "uneven.mkv": ({"times": UNEVEN, **X264}, UNEVEN),
    "late.mkv": ({"times": EVEN + 7.5, **X264}, EVEN),
    "late.mp4": ({"times": EVEN + 7.5, **X264}, EVEN),
    "long_sound.mkv": ({"sound": 9}, EVEN),
    "long_sound: ü.mov": ({"sound": 9}, EVEN),
}


@pytest.mark.parametrize("name", FILES)
def test_every_frame_has_its_time_in_a_stream_and_by_seeking(tmp_path, name, monkeypatch):
    options, times = FILES[name]
    path, paint = record(tmp_path / name, numbered(150), **options), Painter(None, colour=False)
    pictures = [paint(frame) for frame in frames(path)]
    assert list(map(number_of, pictures)) == list(range(150))
    assert abs(np.median(pictures[0]) - 20) < 3 and abs(np.median(pictures[127][:, :40]) - 220) < 3
    np.testing.assert_allclose(scan(path).times, times, atol=1e-3)

    monkeypatch.setattr("kagkeras.media.frame_cache._BUDGET", 10 * 16 * 24)
    monkeypatch.setattr("kagkeras.media.frame_cache._SEEK_SECONDS", 0.5)
    cache = FrameCache({path: scan(path)}, (16, 24), colour=False)
    cache.keep([(path, range(0, 150, 7))])
    assert len(cache._kept) == 10
    for wanted in [[0, 0, 1], [5, 7, 99, 149, 149], *([n] for n in (*range(36, 44), 79, 80, 148))]:
        assert list(map(number_of, cache.read(path, wanted))) == wanted


def test_frames_that_an_edit_list_hides_are_left_out(tmp_path):
    path = record(tmp_path / "trimmed.mp4", numbered(50), times=EVEN - 0.4, **X264)
    with av.open(path) as container:
        assert container.streams.video[0].frames == 50
    np.testing.assert_allclose(scan(path).times, EVEN[:40], atol=1e-3)
    assert number_of(Painter(None, colour=True)(next(frames(path, 0.1)))) == 10


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_phones_rotation_is_undone(tmp_path, turns):
    stored = np.rot90(numbered(6), -turns, axes=(1, 2))
    path = record(tmp_path / "phone.mov", stored, rotation=90 * turns)
    assert scan(path)[1:] == (32, 48)
    assert [number_of(Painter((16, 24), colour=True)(f)) for f in frames(path)] == list(range(6))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_video_that_breaks_off_is_reported_with_the_time(tmp_path, suffix, seed):
    rng = np.random.default_rng(seed)
    file = Path(
        record(
            tmp_path / f"cut.{suffix}", rng.integers(0, 255, (100, 48, 64, 3), "uint8"), crf="10"
        )
    )
    share = rng.uniform(0.3, 0.8)
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(MediaError, match=r"cut.*breaks off.* at [\d.]+ s") as caught:
        scan(file)
    assert float(caught.value.reason.split()[-2]) == pytest.approx(4 * share, abs=0.5)


def test_what_is_no_video_is_named(tmp_path):
    record(tmp_path / "real.mp4", numbered(3))
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile real.mp4\n")
    for name, reason in {"empty": "not an MP4", "list": "not an MP4", "gone": "missing"}.items():
        with pytest.raises(MediaError, match=reason):
            scan(tmp_path / f"{name}.mp4")


def test_damage_that_the_container_steps_over_is_reported(tmp_path):
    noise = np.random.default_rng(0).integers(0, 255, (100, 48, 64, 3), "uint8")
    file = Path(record(tmp_path / "holed.mkv", noise, crf="10", g="10"))
    whole = file.read_bytes()
    third = len(whole) // 3
    file.write_bytes(whole[:third] + bytes(third) + whole[2 * third :])
    with pytest.raises(MediaError, match=r"damaged at 1\.\d+ s"):
        scan(file)

    file = Path(record(tmp_path / "late.mp4", noise, times=10 + EVEN))
    with av.open(str(file)) as container:
        packet = list(container.demux())[50]
    file.write_bytes(file.read_bytes()[: packet.pos + packet.size])
    with pytest.raises(MediaError, match="breaks off"):
        scan(file)


def test_seeking_into_a_last_group_of_two_frames(tmp_path):
    path = record(tmp_path / "short_end.avi", numbered(32), g="10", bf="3", sc_threshold="0")
    assert [frame.time for frame in frames(path, 1.2)][-2:] == pytest.approx([1.2, 1.24])


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_turns_mirroring_and_wide_pixels_are_undone(tmp_path, turns, mirrored):
    stored = np.zeros((32, 48, 3), "uint8")
    stored[:16, :16] = 255
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 25, height=32, width=48)
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(90 * turns, hflip=mirrored)
        container.mux(
            [*stream.encode(av.VideoFrame.from_ndarray(stored, "rgb24")), *stream.encode()]
        )
    shown = Painter(None, colour=True)(next(frames(tmp_path / "a.mp4")))
    expected = np.rot90(stored.repeat(2, axis=1), turns)[:, :: -1 if mirrored else 1]
    assert np.abs(shown - expected.astype(int)).mean() < 5


def test_a_tag_in_another_encoding_does_no_harm(tmp_path):
    path = Path(record(tmp_path / "a.mp4", numbered(5)))
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert b"\xe9oHandler" in path.read_bytes()
    assert len(scan(path).times) == 5
