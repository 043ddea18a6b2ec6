"""The training step, with the techniques that must run inside it."""

from collections.abc import Callable
from typing import Any

from kagkeras.backend import keras, ops, replicas, tf

# From a dict that holds the plain ``targets``, and whatever else the mixer added, to the targets
# and sample weights that the loss gets.
Relabel = Callable[[dict[str, Any]], tuple[Any, Any]]


class Trainer(keras.Model):
    """A functional model that can relabel its batches, and take sharpness-aware steps."""

    def prepare(self, relabel: Relabel | None, radius: float, parts: int = 1) -> None:
        """The gradients of a batch's ``parts`` are taken in turn, and averaged."""
        self._parts = parts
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
        if keras.backend.backend() == "jax" or (not self._radius and self._parts == 1):
            return super().train_step(*args)
        variables, total = self.trainable_variables, list[Any]()
        for number in range(self._parts):
            x, y = keras.tree.map_structure(
                lambda a, n=number: tf.split(a, self._parts)[n], args[0]
            )
            with tf.control_dependencies(total):  # one part's activations in memory at a time
                x = tf.identity(x)
            loss, outputs, gradients = self._gradients(x, y)
            total = list(map(tf.add, total, gradients)) if total else gradients
            tracker = next(metric for metric in self.metrics if metric.name == "loss")
            tracker.update_state(loss * replicas())
            logs = self.compute_metrics(x, y, outputs)
        self.optimizer.apply([gradient / self._parts for gradient in total], variables)
        return logs

    def _gradients(self, x: Any, y: Any) -> tuple[Any, Any, list[Any]]:
        """The loss, the outputs, and this device's share of the gradients to apply."""
        start = [tf.identity(variable.value) for variable in self.trainable_variables]
        loss, outputs, gradients, scope = self._pass(x, y, start)
        if self._radius:
            whole = tf.distribute.get_replica_context().all_reduce("SUM", gradients)
            _, outputs, gradients, scope = self._pass(x, y, self._uphill(start, whole))
        for variable in (*self.non_trainable_variables, *self.metrics_variables):
            if (value := scope.get_current_value(variable)) is not None:
                variable.assign(value)
        return loss, outputs, gradients

    def _pass(self, x: Any, y: Any, weights: list[Any]) -> tuple[Any, Any, list[Any], Any]:
        """At these weights. Changes to statistics and metrics are left in the returned scope."""
        with tf.GradientTape() as tape:
            tape.watch(weights)
            with keras.StatelessScope(zip(self.trainable_variables, weights, strict=True)) as scope:
                outputs = self(x, training=True)
                loss = self.compute_loss(x, y, outputs)
            scaled = self.optimizer.scale_loss(loss)
        return loss, outputs, tape.gradient(scaled, weights, unconnected_gradients="zero"), scope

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
        # In float16 a gradient overflows now and then. The optimiser skips that step.
        moves = [ops.where(ops.isfinite(length), scale * gradient, 0) for gradient in gradients]
        return [w + ops.stop_gradient(move) for w, move in zip(weights, moves, strict=True)]
