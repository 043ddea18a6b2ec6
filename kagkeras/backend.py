"""Keras and TensorFlow, imported without their start-up chatter.

Every module takes them from here, so the first import is quiet whichever module causes it.
"""

import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["accelerator", "keras", "ops", "quietly", "tf"]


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


with quietly():
    import keras
    import tensorflow as tf
    from keras import ops

# Each fit traces its own step once. TensorFlow takes a series of fits for a retracing mistake.
tf.get_logger().addFilter(
    lambda record: not re.search(r"one_step_on_data.* retracing", record.getMessage())
)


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
