"""Keras and TensorFlow, imported on first use and without their start-up chatter.

Every module takes them from here. Importing them takes seconds, and predicting with a stored
model needs neither, so nothing on that path may touch them.
"""

import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

__all__ = [
    "accelerator",
    "is_keras",
    "keras",
    "on_one_device",
    "ops",
    "quietly",
    "replicas",
    "tensorflow_on_cpu",
    "tf",
]

Result = TypeVar("Result")
_IMPORTING = threading.RLock()


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back what native code writes to stderr, and show it only if the block fails.

    TensorFlow prints its first lines before it reads its log level. A user who set that level
    sees everything.
    """
    if "TF_CPP_MIN_LOG_LEVEL" in os.environ or sys.__stderr__ is None:
        yield
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    original = os.dup(2)
    with tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), 2)
        try:
            yield
        except Exception as error:
            held.seek(0)
            error.add_note(held.read().decode(errors="replace"))
            raise
        finally:
            os.dup2(original, 2)
            os.close(original)
            del os.environ["TF_CPP_MIN_LOG_LEVEL"]


@cache
def _modules() -> dict[str, Any]:
    with _IMPORTING, quietly():
        import keras
        import tensorflow as tf

    # Each fit traces its own step once. TensorFlow takes a series of fits for a retracing mistake.
    tf.get_logger().addFilter(
        lambda record: not re.search(r"one_step_on_data.* retracing", record.getMessage())
    )
    return {"keras": keras, "ops": keras.ops, "tf": tf}


class _Deferred:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") and name != "__version__":  # asked by tools that inspect modules
            raise AttributeError(name)
        return getattr(_modules()[self._name], name)


if TYPE_CHECKING:
    import keras
    import tensorflow as tf
    from keras import ops
else:
    keras, ops, tf = map(_Deferred, ("keras", "ops", "tf"))


def is_keras(value: Any, kind: str) -> bool:
    """``isinstance`` for a class in Keras, such as ``"losses.Loss"``, without importing it."""
    return "keras" in sys.modules and isinstance(value, attrgetter(kind)(keras))


def accelerator() -> str | None:
    """The 16-bit type that the GPU or TPU is fast at, or None when Keras runs on a CPU."""
    if keras.backend.backend() == "jax":
        import jax

        device = jax.devices()[0]
        if device.platform == "cpu":
            return None
        generation = float(getattr(device, "compute_capability", 8))
    else:
        gpus = tf.config.get_visible_devices("GPU")
        if not gpus:
            return None
        details = tf.config.experimental.get_device_details(gpus[0])
        generation = details.get("compute_capability", (0,))[0]
    return "bfloat16" if generation >= 8 else "float16"


def tensorflow_on_cpu() -> bool:
    """Whether Keras runs that way. It is imported to find out only if there is a sign against."""
    drivers = shutil.which("nvidia-smi") or Path("/dev/kfd").exists()
    plain = os.environ.get("KERAS_BACKEND", "tensorflow") == "tensorflow"
    if "keras" not in sys.modules and plain and not drivers:
        return True
    return keras.backend.backend() == "tensorflow" and not accelerator()


def replicas() -> int:
    """The devices that the present ``tf.distribute`` strategy trains on; 1 without one."""
    return tf.distribute.get_strategy().num_replicas_in_sync if "keras" in sys.modules else 1


def on_one_device(function: Callable[[], Result]) -> Result:
    """Call a function outside the present strategy, whose scope belongs to this thread."""
    if "keras" not in sys.modules or not tf.distribute.has_strategy():
        return function()
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()
