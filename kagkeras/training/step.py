"""The training step, with the two techniques that must run inside it."""

from collections.abc import Callable
from typing import Any

from kagkeras.backend import keras, ops, tf

# From a dict that holds the plain ``targets``, and whatever else the mixer added, to the targets
# and sample weights that the loss gets.
Relabel = Callable[[dict[str, Any]], tuple[Any, Any]]


class Trainer(keras.Model):
    """A functional model that can relabel its batches, and take sharpness-aware steps."""

    def prepare(self, relabel: Relabel | None, radius: float) -> None:
        self._relabel = relabel
        self._radius = radius

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        if self._relabel and isinstance(y, dict):
            y, sample_weight = keras.tree.map_structure(ops.stop_gradient, self._relabel(y))
        return super().compute_loss(x, y, y_pred, sample_weight, training)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        plain = y["targets"] if self._relabel and isinstance(y, dict) else y
        return super().compute_metrics(x, plain, y_pred, sample_weight)

    def train_step(self, *args: Any) -> Any:
        if not self._radius or keras.backend.backend() == "jax":
            return super().train_step(*args)
        (x, y), variables = args[0], self.trainable_variables
        start = [tf.identity(variable.value) for variable in variables]
        with tf.GradientTape() as tape:
            tape.watch(start)
            # Statelessly, so that this pass leaves no trace in statistics or metrics.
            with keras.StatelessScope(list(zip(variables, start, strict=True))):
                loss = self.compute_loss(x, y, self(x, training=True))
                scaled = self.optimizer.scale_loss(loss)
        uphill = self._uphill(start, tape.gradient(scaled, start, unconnected_gradients="zero"))
        for variable, value in zip(variables, uphill, strict=True):
            variable.assign(value)
        with tf.GradientTape() as tape:
            outputs = self(x, training=True)
            scaled = self.optimizer.scale_loss(self.compute_loss(x, y, outputs))
        gradients = tape.gradient(scaled, variables)
        for variable, value in zip(variables, start, strict=True):
            variable.assign(value)
        self.optimizer.apply(gradients, variables)
        next(metric for metric in self.metrics if metric.name == "loss").update_state(loss)
        return self.compute_metrics(x, y, outputs)

    def compute_loss_and_updates(self, weights: list[Any], *args: Any, **options: Any) -> Any:
        """What JAX differentiates."""
        plain = super().compute_loss_and_updates
        if self._radius and options.get("training"):
            import jax

            weights = self._uphill(
                weights, jax.grad(plain, has_aux=True)(weights, *args, **options)[0]
            )
        return plain(weights, *args, **options)

    def _uphill(self, weights: list[Any], gradients: list[Any]) -> list[Any]:
        length = ops.sqrt(sum(ops.sum(ops.square(gradient)) for gradient in gradients))
        scale = self._radius / (length + 1e-12)
        return [w + ops.stop_gradient(scale * g) for w, g in zip(weights, gradients, strict=True)]
