"""Convert a Keras network for OpenVINO, and keep every core busy with it."""

from __future__ import annotations

import io
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from kagkeras.backend import keras, tf
from kagkeras.parallel import cores

_REQUESTS_PER_CORE = 3
_TYPES = {"auto": "BF16", "mixed_bfloat16": "BF16", "mixed_float16": "FP16"}
_HINTS = {"BF16": "bf16", "FP16": "f16"}


class OpenVinoEngine:
    """One sample a request and one stream a core, which keeps each sample's maps in cache.

    A 16-bit type is used only if the CPU has instructions for it.
    """

    def __init__(
        self, source: keras.Model | bytes, precision: str, shape: tuple[int, ...] | None = None
    ) -> None:
        """``source`` is a model, or what `graph` gave under the same `compile_settings`."""
        options = compile_settings(precision)["options"]
        self.name = f"OpenVINO {options['INFERENCE_PRECISION_HINT']}"
        if isinstance(source, bytes):
            self._compiled = _core().import_model(io.BytesIO(source), "CPU", options)
        else:
            self._compiled = _core().compile_model(_convert(source, shape), "CPU", options)
        self.input_shape = tuple(self._compiled.input(0).shape)[1:]
        self.output_shape = tuple(self._compiled.output(0).shape)[1:]

    def graph(self) -> bytes:
        stream = io.BytesIO()
        self._compiled.export_model(stream)
        return stream.getvalue()

    def run(self, samples: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        running: deque[Any] = deque()
        try:
            for sample in samples:
                if len(running) < _REQUESTS_PER_CORE * cores():
                    request, output = self._compiled.create_infer_request(), None
                else:
                    request = running.popleft()
                    output = _output(request)
                request.get_input_tensor(0).data[0] = sample
                request.start_async()
                running.append(request)
                if output is not None:
                    yield output
            while running:
                yield _output(running.popleft())
        finally:
            for request in running:
                request.wait()


def compile_settings(precision: str) -> dict[str, Any]:
    """All that a compiled graph depends on, besides its network."""
    wanted, native = _TYPES.get(precision), _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return {
        "processor": [_core().get_property("CPU", "FULL_DEVICE_NAME"), native],
        "build": _core().get_versions("CPU")["CPU"].build_number,
        "options": {
            "INFERENCE_PRECISION_HINT": _HINTS[wanted] if wanted and wanted in native else "f32",
            "NUM_STREAMS": cores(),
            "INFERENCE_NUM_THREADS": cores(),
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,
        },
    }


def _output(request: Any) -> np.ndarray:
    request.wait()
    return np.array(request.get_output_tensor(0).data[0], np.float32)


@cache
def _core() -> Any:
    """OpenVINO, imported so that it can't find its telemetry package and uses a silent stub."""
    telemetry = "openvino_telemetry"
    before = {name: module for name, module in sys.modules.items() if name == telemetry}
    sys.modules[telemetry] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        del sys.modules[telemetry]
        sys.modules.update(before)
    return openvino.Core()


def _convert(model: keras.Model, shape: tuple[int, ...] | None) -> Any:
    """Trace the model with its weights as constants, and read that graph.

    ``openvino.convert_model`` is avoided: it reports usage if the caller imported OpenVINO first.
    """
    values = [(variable, variable.numpy()) for variable in model.variables]

    def forward(x: tf.Tensor) -> tf.Tensor:
        with keras.StatelessScope([(variable, tf.constant(value)) for variable, value in values]):
            y = model(x, training=False)
        return tf.identity(tf.cast(y, tf.float32), name="kagkeras_output")

    sample = tf.TensorSpec((1, *(shape or model.input_shape[1:])), tf.float32)
    graph = tf.function(forward, autograph=False).get_concrete_function(sample).graph
    definition = graph.as_graph_def()
    captured = {inner.op.name: outer for outer, inner in graph.captures}
    for node in definition.node:
        if node.name in captured:  # a tensor that a layer holds outside its weights
            node.op = "Const"
            node.attr.pop("shape", None)
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(captured[node.name].numpy()))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "graph.pb")
        file.write_bytes(definition.SerializeToString())
        converted = _core().read_model(file)
    # Every tensor that nothing reads becomes an output, and each output costs a copy.
    for result in converted.get_results():
        if result.get_output_tensor(0).get_names().isdisjoint({"kagkeras_output:0"}):
            converted.remove_result(result)
    return converted
