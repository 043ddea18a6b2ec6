"""The way from frames to their scores, in TensorFlow operations, for the SavedModel.

It mirrors `Timeline` and `FrameEventDetector._watch`, and the tests hold it to them.
"""

from __future__ import annotations

from kagkeras.backend import keras, tf
from kagkeras.events.timeline import Timeline, central_margin
from kagkeras.runtime.export import Signature, resized

_LUMA = [[0.299], [0.587], [0.114]]


def frames_signature(
    model: keras.Model,
    temporal: keras.Model | None,
    timeline: Timeline,
    reach: int,
    crop: float,
    views: int,
) -> Signature:
    """Consecutive RGB frames, at the timeline's rate, to ``scores`` and ``rate``."""
    height, width = model.input_shape[1:3]
    top, left = central_margin(height, crop), central_margin(width, crop)

    def serve(frames: tf.Tensor) -> dict[str, tf.Tensor]:
        count = tf.shape(frames)[0]

        def look(step: tf.Tensor) -> tf.Tensor:
            if timeline.stride:
                three = tf.clip_by_value(step + timeline.stride * tf.range(-1, 2), 0, count - 1)
                grey = tf.tensordot(tf.cast(tf.gather(frames, three), tf.float32), _LUMA, 1)
                x = tf.transpose(tf.round(grey), (3, 1, 2, 0))
            else:
                x = frames[step][None]
            x = resized(x, height, width)[:, top : height - top, left : width - left]
            x = resized(x, height, width) if top or left else x
            output = model(tf.concat([x, x[:, :, ::-1]][:views], axis=0), training=False)
            return tf.sigmoid(output) if temporal is None else output

        seen = tf.range(0, count, timeline.every)
        outputs = tf.map_fn(look, seen, fn_output_signature=tf.float32, parallel_iterations=2)
        steps = tf.clip_by_value(tf.range(-reach, count + reach), 0, count - 1)
        before = tf.gather(outputs, steps // timeline.every)
        after = tf.gather(outputs, tf.minimum(steps // timeline.every + 1, tf.size(seen) - 1))
        share = tf.cast(steps % timeline.every, tf.float32)[:, None, None] / timeline.every
        scores = tf.transpose(before + share * (after - before), (1, 0, 2))
        if temporal is not None:
            scores = tf.sigmoid(temporal(scores, training=False))
        return {
            "scores": tf.reduce_mean(scores, axis=0)[:, :-1],
            "rate": tf.constant(timeline.rate),
        }

    kept = [] if temporal is None else [variable.value for variable in temporal.variables]
    return Signature(
        tf.TensorSpec((None, None, None, 3), tf.uint8, name="frames"), serve, kept, timeline.rate
    )
