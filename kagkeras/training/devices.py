"""Train one network on several devices, through ``tf.distribute``."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from kagkeras.backend import keras, tf
from kagkeras.errors import InputError, some


@contextmanager
def mirrored_on(devices: Sequence[str] | str | None) -> Iterator[None]:
    """Variables made inside are mirrored on these devices. ``"all"`` is every GPU."""
    if devices is None:
        yield
        return
    if keras.backend.backend() != "tensorflow" or tf.distribute.has_strategy():
        raise InputError(
            "devices needs Keras's TensorFlow back end, and no tf.distribute strategy around fit."
        )
    present = [device.name.removeprefix("/device:") for device in tf.config.list_logical_devices()]
    gpus = [name for name in present if name.startswith("GPU")]
    names = (
        gpus
        if devices == "all"
        else [n.upper().removeprefix("/DEVICE:").lstrip("/") for n in devices]
    )
    if not names or not set(names) <= set(present) or len(set(names)) < len(names):
        raise InputError(
            f"devices is {devices!r}, but must name some of these, once each: {some(present)}."
        )
    logger, level = tf.get_logger(), tf.get_logger().level
    logger.setLevel(logging.ERROR)  # it reports every exchange between devices
    try:
        with _strategy(tuple(names)).scope():
            yield
    finally:
        logger.setLevel(level)


@cache
def _strategy(devices: tuple[str, ...]) -> Any:
    """A second strategy on the same devices would number its exchanges as the first did."""
    return tf.distribute.MirroredStrategy(devices)
