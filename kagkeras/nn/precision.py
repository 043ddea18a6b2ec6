"""Mixed precision, set on layers and never globally."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from kagkeras.backend import accelerator, keras
from kagkeras.nn.models import all_layers

PRECISIONS = ("auto", "float32", "mixed_bfloat16", "mixed_float16")


def keras_policy(precision: str) -> str:
    """The policy that Keras runs under. On a CPU its 16-bit kernels are no faster than float32."""
    if precision != "auto":
        return precision
    fast = accelerator()
    return f"mixed_{fast}" if fast else "float32"


def set_policy(model: keras.Model, policy: str) -> None:
    """Set the policy of every layer but those whose class says ``full_precision = True``."""
    for layer in all_layers(model):
        if not getattr(layer, "full_precision", False):
            layer.dtype_policy = policy


@contextmanager
def computing_in(model: keras.Model, policy: str) -> Iterator[None]:
    """Use a policy for a while, and leave the model in float32, which runs anywhere."""
    set_policy(model, policy)
    try:
        yield
    finally:
        set_policy(model, "float32")
