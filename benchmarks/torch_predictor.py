"""The peer for prediction: each job in timm, with the same network, size, views and windows.

    python benchmarks/torch_predictor.py JOB BACKBONE HEIGHT WIDTH VIEWS FOLDER

It is channels-last, in bf16, and decodes in threads, with JPEGs at reduced scale. As a script it is
the PyTorch program that `kagkeras predict` is compared with, so it imports nothing of kagkeras.
"""

import itertools
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import timm
import torch
from PIL import Image

CORES = len(os.sched_getaffinity(0))
MEAN, STD = 255 * torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


class Predictor:
    """From files to answers. `tune` picks the batch size, and `compile` turns on torch.compile."""

    def __init__(
        self, job: str, backbones: Sequence[str], size: tuple[int, int], views: int
    ) -> None:
        self.job, self.size, self.views, self.batch, self.fixed = job, size, views, views, False
        outputs = 512 if job == "individuals" else 4
        self.networks = [
            timm.create_model(
                name,
                pretrained="." in name,
                num_classes=outputs,
                **{"img_size": size} if name.startswith("vit") else {},
            )
            .eval()
            .to(memory_format=torch.channels_last)
            for name in backbones
        ]
        self.gallery = torch.randn(1016, 512)

    def tune(self) -> None:
        blank = np.zeros((*self.size, 3), np.uint8)

        def seconds(batch: int) -> float:
            self.batch = batch
            self.scores([blank] * batch)
            start = time.perf_counter()
            self.scores([blank] * 2 * batch)
            return (time.perf_counter() - start) / batch

        self.batch = min([1, 2] if self.size[0] > 300 else [2, 4, 8, 16], key=seconds)

    def compile(self) -> None:
        """With frozen weights, which lets it fold batch norm and pack the kernels."""
        torch._inductor.config.freezing = True
        self.networks = [torch.compile(network, dynamic=False) for network in self.networks]
        self.fixed = True

    def __call__(self, paths: Sequence[str]) -> Any:
        if self.job == "events":
            return [self.scores(_ahead(self._frames(path))).sigmoid() > 0.5 for path in paths]
        read = self._windows if self.job == "birds" else self._views
        scores = self.scores(itertools.chain.from_iterable(_in_threads(read, paths)))
        if self.job == "individuals":
            return (torch.nn.functional.normalize(scores) @ self.gallery.T).topk(5)
        return scores.softmax(1).unflatten(0, (-1, self.views)).mean(1).argmax(1)

    def scores(self, pictures: Iterable[np.ndarray]) -> torch.Tensor:
        stream, outputs = iter(pictures), []
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
            while chunk := list(itertools.islice(stream, self.batch)):
                padded = chunk + chunk[-1:] * (self.batch - len(chunk)) * self.fixed
                x = ((torch.from_numpy(np.stack(padded)) - MEAN) / STD).permute(0, 3, 1, 2)
                outputs.append(sum(network(x) for network in self.networks)[: len(chunk)])
        return torch.cat(outputs).float()

    def _views(self, path: str) -> list[np.ndarray]:
        with Image.open(path) as image:
            image.draft(None, self.size)
            pixels = cv2.resize(np.asarray(image), self.size, interpolation=cv2.INTER_AREA)
        return [pixels, cv2.flip(pixels, 1)][: self.views]

    def _windows(self, path: str) -> list[np.ndarray]:
        import librosa

        sound = librosa.load(path, sr=32_000)[0]
        mel = librosa.feature.melspectrogram(
            y=sound, sr=32_000, n_fft=1024, hop_length=320, fmin=100, fmax=12_000, power=1
        )
        picture = (80 * librosa.pcen(mel * 2**31, sr=32_000, hop_length=320)).clip(0, 255)
        starts = range(0, picture.shape[1] - 499, 500)
        return [cv2.merge([picture[:, s : s + 500].astype("uint8")] * 3) for s in starts]

    def _frames(self, path: str) -> Iterator[np.ndarray]:
        capture, window = cv2.VideoCapture(path), []
        while (frame := capture.read()[1]) is not None:
            grey = cv2.resize(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), self.size[::-1])
            window = [*(window or [grey] * 3)[1:], grey]
            yield cv2.merge(window)


def _in_threads(
    function: Callable[[Any], Any], items: Iterable[Any], workers: int = CORES
) -> Iterator[Any]:
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Any] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 4 * workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _ahead(items: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    pulled = _in_threads(lambda _: next(items, None), itertools.count(), 1)
    return itertools.takewhile(lambda item: item is not None, pulled)


if __name__ == "__main__":
    job, backbone, *numbers, folder = sys.argv[1:]
    height, width, views = map(int, numbers)
    print(
        Predictor(job, [backbone], (height, width), views)(list(map(str, Path(folder).iterdir())))
    )
