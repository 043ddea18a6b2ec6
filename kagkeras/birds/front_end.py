"""Five seconds of sound to a picture of 128 bands by 500 frames, in float32.

Each window is treated on its own, so training, streaming and export all see the same picture.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from kagkeras.backend import keras, ops
from kagkeras.errors import InputError
from kagkeras.settings import Rule, Settings, number

Tensor = Any

RATE, SECONDS = 32_000, 5
FFT, HOP, BANDS = 1024, 320, 128
FRAMES = RATE * SECONDS // HOP
_HANN = np.hanning(FFT + 1)[:-1].astype(np.float32)
# From PCEN to pixel values. Pretrained features do worse on a harsher picture.
_CONTRAST, _BLACK = 30.0, 40.0


class FrontEnd(Settings):
    """Base of front ends: mel bands from ``low`` to ``high`` hertz, then `compress`."""

    low: float = 100.0
    high: float = 16_000.0

    _rules: ClassVar[dict[str, Rule]] = {"low": number(0, RATE // 2), "high": number(0, RATE // 2)}

    def model(self) -> keras.Model:
        """Waveform to picture, with bands rising along the first axis."""
        return self._as_model((RATE * SECONDS,), lambda sound: self._picture(self._power(sound)))

    def from_power(self) -> keras.Model:
        """The part of `model` that follows `power_spectrum`."""
        return self._as_model((FRAMES, len(mel_filters(self.low, self.high))), self._picture)

    def power_spectrum(self, waveform: np.ndarray) -> np.ndarray:
        """The start of `model` in SciPy, whose FFT is seven times as fast as the engine's."""
        frames = sliding_window_view(np.pad(waveform, FFT // 2, "reflect"), FFT)[::HOP][:FRAMES]
        spectrum = scipy.fft.rfft(frames * _HANN, overwrite_x=True)
        return np.square(np.abs(spectrum[:, : len(mel_filters(self.low, self.high))]))

    def compress(self, power: Tensor, filters: Tensor) -> Tensor:
        """Values from about 0 to 255, from the power spectrum and the mel filters for it."""
        raise NotImplementedError

    def _as_model(
        self, shape: tuple[int, ...], function: Callable[[Tensor], Tensor]
    ) -> keras.Model:
        start = keras.Input(shape, dtype="float32")
        return keras.Model(
            start, keras.layers.Lambda(function, (BANDS, FRAMES), dtype="float32")(start)
        )

    def _power(self, waveform: Tensor) -> Tensor:
        used = np.s_[:, :FRAMES, : len(mel_filters(self.low, self.high))]
        real, imaginary = ops.stft(waveform, FFT, HOP, FFT)
        return ops.square(real[used]) + ops.square(imaginary[used])

    def _picture(self, power: Tensor) -> Tensor:
        filters = ops.convert_to_tensor(mel_filters(self.low, self.high))
        return ops.swapaxes(self.compress(power, filters), 1, 2)


class PCEN(FrontEnd):
    """Per-channel energy normalisation (Wang et al., 2017), which evens out steady noise.

    The parameters are librosa's. Its smoother starts at each band's geometric mean over the
    window, so that a window's first frames look like the rest.
    """

    high: float = 12_000.0
    gain: float = 0.98
    bias: float = 2.0
    power: float = 0.5
    time_constant: float = 0.4

    _rules: ClassVar[dict[str, Rule]] = {
        "gain": number(0, 1),
        "bias": number(0, ends="(]"),
        "power": number(0, 1, "(]"),
        "time_constant": number(0, ends="(]"),
    }

    def compress(self, power: Tensor, filters: Tensor) -> Tensor:
        energy = ops.matmul(ops.sqrt(power), filters) * 2.0**31
        weights, fading = map(ops.convert_to_tensor, _smoother(self.time_constant))
        usual = ops.exp(ops.mean(ops.log(energy + 1), axis=1, keepdims=True))
        smooth = ops.matmul(weights, energy) + fading * usual
        level = energy * ops.exp(-self.gain * ops.log(smooth + 1e-6))
        return _BLACK + _CONTRAST * (
            ops.power(level + self.bias, self.power) - self.bias**self.power
        )


class Mel(FrontEnd):
    """Mel power as a share of the window's peak, brightened until it can be seen.

    The roots 1.0, 1.2 ... 3.0 are tried, and the first whose 8-bit image has a mean above
    ``brightness`` is kept, or else the last.
    """

    brightness: float = 20.0

    _rules: ClassVar[dict[str, Rule]] = {"brightness": number(0, 255)}

    def compress(self, power: Tensor, filters: Tensor) -> Tensor:
        energy = ops.matmul(power, filters)
        peak = ops.max(energy, axis=(1, 2), keepdims=True)
        level = ops.log(energy / (peak + 1e-20) + 1e-20)
        kept = None
        for root in np.linspace(3, 1, 11).tolist():
            image = ops.round(255 * ops.exp(level / root))
            bright = ops.mean(image, axis=(1, 2), keepdims=True) > self.brightness
            kept = image if kept is None else ops.where(bright, image, kept)
        return kept


@cache
def mel_filters(low: float, high: float) -> np.ndarray:
    """Slaney's triangles of equal area, as (bins, bands), without the bins above ``high``."""
    if low >= high:
        raise InputError(f"front_end: low must be below high; got {low} and {high}.")
    step = np.log(6.4) / 27

    def to_mel(hertz: float) -> Any:
        return hertz * 3 / 200 if hertz < 1000 else 15 + np.log(hertz / 1000) / step

    mels = np.linspace(to_mel(low), to_mel(high), BANDS + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp((mels - 15) * step))
    bins = np.arange(int(high * FFT / RATE) + 1)[:, None] * RATE / FFT
    rising = (bins - edges[:-2]) / (edges[1:-1] - edges[:-2])
    falling = (edges[2:] - bins) / (edges[2:] - edges[1:-1])
    return (np.minimum(rising, falling).clip(0) * 2 / (edges[2:] - edges[:-2])).astype(np.float32)


@cache
def _smoother(time_constant: float) -> tuple[np.ndarray, np.ndarray]:
    """A first-order filter as a matrix, and how much of its first state each frame keeps."""
    frames = time_constant * RATE / HOP
    share = (np.sqrt(1 + 4 * frames**2) - 1) / (2 * frames**2)
    lags = np.subtract.outer(np.arange(FRAMES), np.arange(FRAMES))
    kept = (1 - share) ** np.abs(lags)
    kept[kept < 1e-20] = 0  # denormal numbers are slow
    weights, fading = share * np.tril(kept), (1 - share) * kept[:, :1]
    return weights.astype(np.float32), fading.astype(np.float32)
