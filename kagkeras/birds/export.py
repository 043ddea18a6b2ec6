"""The way from a waveform to row scores, in TensorFlow operations, for the SavedModel.

It mirrors `media.audio.windows` and `Timeline.rows`, and the tests hold it to them.
"""

from __future__ import annotations

from collections.abc import Callable

from kagkeras.backend import tf
from kagkeras.birds.timeline import LEAST_TAIL, LOGIT_LIMIT, ROW_SECONDS, Timeline
from kagkeras.runtime.export import Signature


def waveform_signature(
    network: Callable[[tf.Tensor], tf.Tensor], timeline: Timeline, keep: object = None
) -> Signature:
    """A mono waveform to ``scores``, ``start`` and ``end``. ``network`` gives step logits."""

    def serve(waveform: tf.Tensor) -> dict[str, tf.Tensor]:
        size = tf.size(waveform)
        last = tf.maximum(0, size - timeline.length)
        starts = tf.concat([tf.range(0, last, timeline.hop), [last]], axis=0)

        def hear(start: tf.Tensor) -> tf.Tensor:
            window = tf.gather(waveform, (start + tf.range(timeline.length)) % size)
            return network(tf.ensure_shape(window, [timeline.length])[None])[0]

        logits = tf.map_fn(hear, starts, fn_output_signature=tf.float32, parallel_iterations=2)
        duration = tf.cast(size, tf.float64) / timeline.rate
        scores = _rows(logits, tf.cast(starts, tf.float64) / timeline.rate, duration, timeline)
        start = tf.cast(tf.range(tf.shape(scores)[0]) * ROW_SECONDS, tf.float64)
        end = tf.minimum(start + ROW_SECONDS, duration)
        return {"scores": scores, "start": start, "end": end, "rate": tf.constant(timeline.rate)}

    return Signature(
        tf.TensorSpec((None,), tf.float32, name="waveform"), serve, keep, timeline.rate
    )


def _rows(
    logits: tf.Tensor, starts: tf.Tensor, duration: tf.Tensor, timeline: Timeline
) -> tf.Tensor:
    total = tf.maximum(1, tf.cast(tf.math.ceil(duration - LEAST_TAIL), tf.int32))
    span, steps = tf.range(tf.minimum(timeline.seconds, total)), logits.shape[1]
    latest = tf.maximum(0, total - timeline.seconds)
    weights = tf.exp(timeline.sharpness * tf.clip_by_value(logits, -LOGIT_LIMIT, LOGIT_LIMIT))
    if timeline.one_pass and steps > 1:
        times = (
            starts[:, None] + (tf.range(steps, dtype=tf.float64) + 0.5) * timeline.seconds / steps
        )
        second, first = tf.minimum(tf.cast(times, tf.int32), total - 1), tf.range(latest + 1)

        def in_windows(values: tf.Tensor) -> tf.Tensor:
            sums = tf.math.unsorted_segment_sum(values, second, total)
            return tf.reduce_sum(tf.gather(sums, first[:, None] + span), axis=1)

        pooled = in_windows(weights) / in_windows(tf.ones_like(weights))
    else:
        first = tf.minimum(tf.cast(tf.math.ceil(starts), tf.int32), latest)
        pooled = tf.reduce_mean(weights, axis=1)
    probabilities = tf.sigmoid(tf.math.log(pooled) / timeline.sharpness)
    spread = tf.repeat(probabilities[:, None], tf.size(span), axis=1)
    seconds = tf.math.unsorted_segment_mean(spread, first[:, None] + span, total)
    return tf.math.segment_max(seconds, tf.range(total) // ROW_SECONDS)
