"""The way from a photo to its candidates, in TensorFlow operations, for the SavedModel.

It mirrors `Catalogue.scores` and `CandidateRanker.rank`, and the tests hold it to them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from kagkeras.backend import keras, tf
from kagkeras.individuals.catalogue import Catalogue, Gallery
from kagkeras.individuals.columns import NEW
from kagkeras.individuals.look import gains
from kagkeras.individuals.postprocess import CandidateRanker
from kagkeras.runtime.export import Signature, photo_input, resized, view_mean

_TOP = 5


def matching_signature(
    model: keras.Model,
    views: Sequence[int],
    catalogue: Catalogue,
    blend: float,
    cropper: Signature | None,
) -> Signature:
    """Photos to ``embedding`` and ``scores``."""
    kept = [cropper.keep] if cropper else []

    def scorer(gallery: Gallery) -> Callable[[tf.Tensor], tf.Tensor]:
        vectors = tf.Variable(gallery.vectors, trainable=False)
        kept.append(vectors)
        return lambda queries: tf.transpose(
            tf.math.segment_max(tf.matmul(vectors, queries, transpose_b=True), gallery.owners)
        )

    shares = ((1 - blend, catalogue.photos), (blend, catalogue.centres))
    scorers = [(float(share), scorer(gallery)) for share, gallery in shares if share]

    def serve(images: tf.Tensor) -> dict[str, tf.Tensor]:
        if cropper:
            images = _cropped(images, cropper.function(images)["boxes"], model.input_shape[1])
        embedding = tf.math.l2_normalize(view_mean(model, images, views), axis=-1)
        scores = tf.add_n([share * score(embedding) for share, score in scorers])
        return {"embedding": embedding, "scores": scores}

    return Signature(photo_input(), serve, kept)


def top_matches(
    embeddings: Sequence[tf.Tensor],
    weights: Sequence[float],
    scores: tf.Tensor,
    animals: np.ndarray,
    ranker: CandidateRanker,
) -> dict[str, tf.Tensor]:
    """The members' joint ``embedding``, with ``top_individuals`` and ``top_scores``."""
    species = ranker.species if isinstance(ranker.species, dict) else {}
    limits = np.float32(ranker.thresholds_of([species.get(animal, "") for animal in animals]))
    names, limit = [*map(str, animals), NEW], tf.gather(limits, tf.argmax(scores, axis=1))
    top = tf.math.top_k(tf.concat([scores, limit[:, None]], axis=1), min(_TOP, len(names)))
    parts = [part * gain for part, gain in zip(embeddings, gains(weights), strict=True)]
    return {
        "embedding": tf.concat(parts, axis=1),
        "top_individuals": tf.gather(names, top.indices),
        "top_scores": top.values,
    }


def _cropped(images: tf.Tensor, boxes: tf.Tensor, size: int) -> tf.Tensor:
    """Each image's box, resized. A box of NaN stands for the whole image."""

    def crop(pair: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        image, box = pair
        whole = tf.cast([0, 0, tf.shape(image)[1], tf.shape(image)[0]], tf.float32)
        left, top, right, bottom = tf.unstack(
            tf.cast(tf.where(tf.math.is_nan(box), whole, box), tf.int32)
        )
        return resized(image[None, top:bottom, left:right], size, size)[0]

    shape = tf.TensorSpec((size, size, 3), tf.float32)
    return tf.map_fn(crop, (images, boxes), fn_output_signature=shape)
