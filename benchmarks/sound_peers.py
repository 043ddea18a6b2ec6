"""The peers for sound: the BirdCLEF recipe in librosa and tuned timm, and BirdNET in LiteRT."""

from collections.abc import Callable, Sequence
from pathlib import Path

import librosa
import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter
from timm_peer import BATCH, batches, network, train, trains_faster_in_bf16

from kagkeras.parallel import cores

__all__ = ["birdnet", "fit", "network", "predict", "trains_faster_in_bf16"]

EPOCHS, CROPS, FRAMES = 15, 4, 500


def pcen(path: str) -> np.ndarray:
    """The whole recording's picture, computed once, as the solution did."""
    sound = librosa.load(path, sr=32_000)[0]
    mel = librosa.feature.melspectrogram(
        y=sound, sr=32_000, n_fft=1024, hop_length=320, fmin=100, fmax=12_000, power=1
    )
    picture = (
        (80 * librosa.pcen(mel * 2**31, sr=32_000, hop_length=320)).clip(0, 255).astype("uint8")
    )
    return np.pad(picture, [(0, 0), (0, max(0, FRAMES - picture.shape[1]))], "wrap")


def crop(picture: np.ndarray, start: int) -> np.ndarray:
    return picture[:, start : start + FRAMES, None].repeat(3, axis=2)


def fit(model: torch.nn.Module, paths: Sequence[str], classes: np.ndarray, bf16: bool) -> None:
    pictures, rng = list(map(pcen, paths)), np.random.default_rng(0)
    order = np.concatenate([rng.permutation(len(paths)) for _ in range(EPOCHS * CROPS)])
    crops = (crop(pictures[i], rng.integers(pictures[i].shape[1] - FRAMES + 1)) for i in order)
    targets = torch.eye(classes.max() + 1)[classes[order]].split(BATCH)
    train(model, crops, targets, torch.nn.functional.binary_cross_entropy_with_logits, bf16)


def predict(model: torch.nn.Module, path: str, batch: int) -> np.ndarray:
    """Scores for a window every second."""
    picture = pcen(path)
    crops = (crop(picture, start) for start in range(0, picture.shape[1] - FRAMES + 1, 100))
    model.eval()
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        return torch.cat([model(x) for x in batches(crops, batch)]).float().sigmoid().numpy()


def birdnet(file: Path, *, embeddings: bool) -> Callable[[str], np.ndarray]:
    """A function from a path to BirdNET's logits or embeddings, for 3 s windows with no overlap."""
    interpreter = Interpreter(
        str(file), num_threads=cores(), experimental_preserve_all_tensors=embeddings
    )
    interpreter.allocate_tensors()
    source = interpreter.get_input_details()[0]["index"]
    output = interpreter.get_output_details()[0]["index"] - embeddings

    def run(path: str) -> np.ndarray:
        sound, rows = librosa.load(path, sr=48_000)[0], []
        for window in np.pad(sound, (0, -len(sound) % 144_000)).reshape(-1, 1, 144_000):
            interpreter.set_tensor(source, window)
            interpreter.invoke()
            rows.append(interpreter.get_tensor(output)[0])
        return np.stack(rows)

    return run
