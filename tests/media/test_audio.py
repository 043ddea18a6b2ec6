import struct
import tracemalloc
from datetime import UTC, datetime

import av
import numpy as np
import pytest
import soundfile

from kagkeras.errors import MediaError
from kagkeras.media.audio import AudioReader, windows
from kagkeras.media.recorders import read_origin


def chirp(rate, seconds=6):
    t = np.arange(rate * seconds) / rate
    return 0.4 * np.sin(2 * np.pi * (200 * t + 60 * t**2))


def write(path, samples, rate, subtype=None):
    if path.suffix != ".m4a":
        return soundfile.write(path, samples, rate, subtype)
    with av.open(path, "w") as file:
        stream = file.add_stream("aac", rate, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples.T, "f"), "fltp", "stereo")
        frame.sample_rate, frame.pts = rate, 0
        file.mux([*stream.encode(frame), *stream.encode()])


def read(path, **options):
    return np.concatenate(list(AudioReader(32_000, **options).blocks(path)))


@pytest.mark.parametrize(
    ("name", "rate", "subtype"),
    [
        ("鳥 é.WAV", 48_000, "PCM_16"),
        ("a.wav", 8_000, "PCM_U8"),
        ("a.wav", 192_000, "PCM_24"),
        ("a.wav", 32_000, "FLOAT"),
        ("a.wav", 44_100, "DOUBLE"),
        ("a.flac", 22_050, "PCM_24"),
        ("a.ogg", 44_100, None),
        ("a.mp3", 44_100, None),
        ("a.m4a", 48_000, None),
    ],
)
def test_every_format_gives_the_same_sound_at_the_same_time(tmp_path, name, rate, subtype):
    file, expected = tmp_path / name, chirp(32_000)
    write(file, np.c_[chirp(rate), np.zeros(6 * rate)], rate, subtype)
    left = read(file, channel=0)
    assert left.dtype == np.float32 and abs(len(left) - len(expected)) < 1000
    assert np.abs(left[: len(expected)] - expected).mean() < 0.01
    assert np.abs(read(file)[: len(expected)] - expected / 2).mean() < 0.01
    np.testing.assert_allclose(read(file, channel=0, block_seconds=0.37), left, atol=1e-6)
    for start in (0.25, 3.5):
        excerpt = AudioReader(32_000, 0).excerpt(file, start, 32_000)
        assert np.abs(excerpt - expected[int(start * 32_000) :][:32_000]).mean() < 0.03


def test_bad_files_are_named_with_the_cause(tmp_path):
    write(tmp_path / "mono.flac", np.random.default_rng(0).uniform(-1, 1, 80_000), 8000)
    (tmp_path / "cut.flac").write_bytes((tmp_path / "mono.flac").read_bytes()[:60_000])
    write(tmp_path / "empty.wav", np.zeros(0), 8000)
    (tmp_path / "list.mp3").write_text("ffconcat version 1.0\nfile mono.flac\n")
    cases = {
        "gone.wav": "missing",
        "cut.flac": "breaks off at 3",
        "empty.wav": "no sound",
        "list.mp3": "not a whole",
    }
    for name, reason in cases.items():
        with pytest.raises(MediaError, match=f"{name} .*{reason}"):
            read(tmp_path / name)
    with pytest.raises(MediaError, match="channel=1, but it has 1"):
        read(tmp_path / "mono.flac", channel=1)


def test_a_wav_whose_recorder_died_before_filling_in_its_sizes(tmp_path):
    write(tmp_path / "a.wav", chirp(32_000), 32_000)
    data = bytearray((tmp_path / "a.wav").read_bytes())
    data[4:8] = data[40:44] = bytes(4)
    (tmp_path / "a.wav").write_bytes(data)
    assert len(read(tmp_path / "a.wav")) == 6 * 32_000


@pytest.mark.parametrize("seed", range(30))
def test_windows_cover_the_sound_whatever_the_blocks(seed):
    rng = np.random.default_rng(seed)
    sound, hop = np.arange(rng.integers(1, 60), dtype="f"), [2, 10][seed % 2]
    blocks = np.split(sound, np.sort(rng.integers(0, len(sound), 4)))
    ends, found = zip(*windows(blocks, 10, hop), strict=True)
    assert list(ends) == [*range(10, len(sound), hop), len(sound)]
    for end, window in zip(ends, found, strict=True):
        assert window.tolist() == np.resize(sound[max(0, end - 10) : end], 10).tolist()


def test_memory_does_not_grow_with_length(tmp_path):
    peaks = []
    for minutes in (1, 20):
        write(tmp_path / "a.flac", np.zeros(8000 * 60 * minutes, "int16"), 8000)
        tracemalloc.start()
        count = sum(
            1 for _ in windows(AudioReader(32_000).blocks(tmp_path / "a.flac"), 160_000, 160_000)
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert count == 12 * minutes
    assert peaks[1] < 1.5 * peaks[0]


def test_time_and_place_come_from_guano_or_the_name(tmp_path):
    file = tmp_path / "20200101_000000.WAV"
    write(file, chirp(8000), 8000)
    assert read_origin(str(file)) == (datetime(2020, 1, 1), None, None)
    text = b"GUANO|Version:1.0\nTimestamp: 2025-05-03T03:13:00Z\nLoc Position:52.1 -4.5\n\0"
    file.write_bytes(file.read_bytes() + b"guan" + struct.pack("<I", len(text)) + text)
    assert read_origin(str(file)) == (datetime(2025, 5, 3, 3, 13, tzinfo=UTC), 52.1, -4.5)
    assert read_origin("5E90A4D4.WAV").time == datetime(2020, 4, 10, 16, 54, 44, tzinfo=UTC)
    assert read_origin("site_20251399_250000.wav") == (None, None, None)


def test_rf64_has_guano_too_and_big_endian_samples_are_not_misread(tmp_path):
    soundfile.write(file := tmp_path / "a.wav", chirp(8000), 8000, format="RF64")
    text = b"Timestamp: 2025-05-03T03:13:00-7:00"
    file.write_bytes(file.read_bytes() + b"guan" + struct.pack("<I", len(text)) + text)
    assert read_origin(str(file)).time == datetime(2025, 5, 3, 10, 13, tzinfo=UTC)
    soundfile.write(file, chirp(8000), 8000, endian="BIG")
    with pytest.raises(MediaError, match="big-endian"):
        read(file)


def test_a_damaged_ogg_page_and_a_single_sample_are_reported(tmp_path):
    write(tmp_path / "a.ogg", np.random.default_rng(0).normal(0, 0.1, 160_000), 16_000)
    data = bytearray((tmp_path / "a.ogg").read_bytes())
    data[len(data) // 2 : len(data) // 2 + 20] = bytes(20)
    (tmp_path / "a.ogg").write_bytes(data)
    with pytest.raises(MediaError, match=r"damaged at [45]"):
        read(tmp_path / "a.ogg")
    write(tmp_path / "b.wav", np.zeros(1), 96_000)
    with pytest.raises(MediaError, match="no sound"):
        read(tmp_path / "b.wav")


def test_a_tag_in_another_encoding_does_no_harm(tmp_path):
    with soundfile.SoundFile(path := tmp_path / "a.wav", "w", 32_000, 1) as file:
        file.title = "M_sange"
        file.write(chirp(32_000))
    clean = read(path)
    path.write_bytes(path.read_bytes().replace(b"M_sange", "Mésange".encode("latin-1")))
    assert b"\xe9sange" in path.read_bytes()
    assert np.array_equal(read(path), clean)
