import librosa
import numpy as np
import pytest

from kagkeras import PCEN, Mel
from kagkeras.birds.ears import spectrogram_ear

SETTINGS = {"sr": 32_000, "n_fft": 1024, "hop_length": 320, "fmin": 100, "pad_mode": "reflect"}


def signal(loudness):
    t = np.arange(160_000) / 32_000
    call = loudness * np.sin(2 * np.pi * (2000 * t + 500 * t**2)) * (t % 1 < 0.3)
    return np.float32(call + np.random.default_rng(0).normal(0, 0.01, len(t)))


def picture(settings, sound):
    return next(spectrogram_ear(settings).hear([sound]))


def test_pcen_matches_librosa():
    sound = signal(0.3)
    mel = (
        librosa.feature.melspectrogram(y=sound, power=1, fmax=12_000, **SETTINGS)[:, :500] * 2.0**31
    )
    share = (np.sqrt(1 + 4 * 40**2) - 1) / (2 * 40**2)
    state = (1 - share) * np.exp(np.log(mel).mean(axis=1, keepdims=True))
    expected = librosa.pcen(mel, sr=32_000, hop_length=320, zi=state)
    np.testing.assert_allclose((picture(PCEN(), sound) - 40) / 30, expected, atol=1e-3)
    np.testing.assert_allclose((PCEN().model()(sound[None])[0] - 40) / 30, expected, atol=1e-3)


@pytest.mark.parametrize(("loudness", "root"), [(0, 1.0), (0.03, 2.8), (0.9, 3.0)])
def test_mel_is_librosas_under_the_first_root_that_is_bright_enough(loudness, root):
    sound = signal(loudness)
    mel = librosa.feature.melspectrogram(y=sound, fmax=16_000, **SETTINGS)[:, :500]
    images = {p: np.round(255 * (mel / mel.max()) ** (1 / p)) for p in np.linspace(1, 3, 11)}
    chosen = next((p for p, image in images.items() if image.mean() > 20), 3.0)
    assert chosen == pytest.approx(root, abs=0.3)
    assert np.abs(picture(Mel(), sound) - images[chosen]).max() <= 1


@pytest.mark.parametrize(("settings", "black"), [(PCEN(), 40), (Mel(), 0)], ids=repr)
def test_silence_is_black(settings, black):
    np.testing.assert_allclose(picture(settings, np.zeros(160_000, "f")), black, atol=1e-3)
