"""The peer: the Cassava solutions' recipe on EfficientNet-B0, in PyTorch tuned for a CPU.

Channels-last, bf16 where it is faster, and photos decoded at reduced scale in threads.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

import numpy as np
import timm
import torch

from kagkeras import RandomCrop, RandomFlip, RandomLight, read_image
from kagkeras.media.images import read_square
from kagkeras.media.views import view
from kagkeras.parallel import thread_map

SIZE, EPOCHS, BATCH = 224, 10, 16
T1, T2, SMOOTHING = 0.6, 1.2, 0.1
MEAN, STD = 255 * torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


def network(classes: int) -> torch.nn.Module:
    torch.manual_seed(0)
    model = timm.create_model(
        "tf_efficientnet_b0.ns_jft_in1k", pretrained=True, num_classes=classes
    )
    if classes:  # timm's start is far too large for few classes
        torch.nn.init.zeros_(model.classifier.weight)
    return model.to(memory_format=torch.channels_last)


def batches(photos: Iterator[np.ndarray], size: int) -> Iterator[torch.Tensor]:
    while chunk := list(islice(photos, size)):
        yield ((torch.from_numpy(np.stack(chunk)) - MEAN) / STD).permute(0, 3, 1, 2)


def bi_tempered(logits: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
    def exp_t(x: torch.Tensor) -> torch.Tensor:
        return (1 + (1 - T2) * x) ** (1 / (1 - T2))

    scaled = shifted = logits - logits.amax(1, keepdim=True)
    for _ in range(5):
        scaled = shifted * exp_t(scaled).sum(1, keepdim=True) ** (1 - T2)
    p = exp_t(scaled) / exp_t(scaled).sum(1, keepdim=True)
    y = torch.full_like(p, SMOOTHING / (p.shape[1] - 1)).scatter(1, classes[:, None], 1 - SMOOTHING)
    return (p ** (2 - T1) / (2 - T1) - y * p ** (1 - T1) / (1 - T1)).sum(1).mean()


def trains_faster_in_bf16() -> bool:
    model, x = network(2), next(batches(iter(np.zeros((BATCH, SIZE, SIZE, 3), "uint8")), BATCH))
    seconds = {}
    for bf16 in (False, True) * 3:
        start = time.perf_counter()
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            loss = model(x).sum()
        loss.backward()
        seconds[bf16] = time.perf_counter() - start
    return seconds[True] < seconds[False]


def fit(model: torch.nn.Module, paths: Sequence[str], classes: np.ndarray, bf16: bool) -> None:
    def draw(turn: tuple[int, int]) -> np.ndarray:
        pixels, rng = read_image(paths[turn[1]], at_least=SIZE), np.random.default_rng(turn[0])
        for step in (RandomCrop(), RandomFlip(), RandomLight()):
            pixels = step.apply(pixels, SIZE, rng)
        return pixels

    rng = np.random.default_rng(0)
    order = np.concatenate([rng.permutation(len(paths)) for _ in range(EPOCHS)])
    targets = torch.from_numpy(classes[order]).split(BATCH)
    train(model, thread_map(draw, enumerate(order)), targets, bi_tempered, bf16)


def train(
    model: torch.nn.Module,
    images: Iterator[np.ndarray],
    targets: Sequence[torch.Tensor],
    loss: Callable[..., torch.Tensor],
    bf16: bool,
) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-3, total_steps=len(targets))
    model.train()
    for x, y in zip(batches(images, BATCH), targets, strict=True):
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            logits = model(x)
        optimizer.zero_grad()
        loss(logits.float(), y).backward()
        optimizer.step()
        schedule.step()


def predict(model: torch.nn.Module, paths: Sequence[str], views: int, batch: int) -> np.ndarray:
    """Class numbers, from ``batch`` photos at a time."""
    photos = thread_map(lambda path: read_square(path, SIZE), paths)
    turned = (view(photo, number) for photo in photos for number in range(views))
    model.eval()
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        logits = torch.cat([model(x) for x in batches(turned, batch * views)])
    return logits.float().softmax(1).unflatten(0, (-1, views)).mean(1).argmax(1).numpy()
