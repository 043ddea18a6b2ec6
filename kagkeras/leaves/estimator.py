"""NoisyLeafClassifier."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils import ClassifierTags, Tags

from kagkeras.backend import is_keras, keras
from kagkeras.base import Estimator, peer
from kagkeras.errors import InputError
from kagkeras.learner import Run
from kagkeras.leaves.issues import pooled_issues
from kagkeras.leaves.labels import DistilledLabels, LabelTreatment, SoftLabels
from kagkeras.leaves.metric import accuracy
from kagkeras.leaves.mixing import Mixing
from kagkeras.leaves.postprocess import ShareCorrection
from kagkeras.media.images import central_square, reading_size
from kagkeras.panel import Link
from kagkeras.photos import PhotoEstimator
from kagkeras.runtime.export import Signature, photo_signature
from kagkeras.settings import FLAG, NONE, Rule, instance, integer, list_of, number, one_of
from kagkeras.tables.checking import class_numbers, find_classes, refuse_two_labels
from kagkeras.tables.scores import ScoreBlocks
from kagkeras.training.appearance import RandomLight
from kagkeras.training.augment import RandomCrop, RandomFlip, augmented

AUGMENT = (RandomCrop(), RandomFlip(), RandomLight())


class NoisyLeafClassifier(PhotoEstimator):
    """Classify photos, such as leaves by disease, when some of the labels are wrong.

    ``fit`` takes a table with ``path`` and ``label``, and optionally ``group``. It first judges
    every label out of fold on the pretrained backbone's features, then fine-tunes the backbone
    on the labels as that evidence corrects them. ``score`` is accuracy.

    Parameters
    ----------
    loss : str or keras.losses.Loss
        "bi_tempered", "cross_entropy", "focal_cosine" or "symmetric_cross_entropy".
        A loss object gets class distributions and logits.
    label_treatment : SoftLabels, DropLabels, Relabel, DistilledLabels or None
        None trains on the labels as given.
    mixing : MixUp, CutMix, FMix, SnapMix, a list to draw from, or None
    frozen_epochs : int
        The first epochs, in which the whole backbone and its batch norm stay as they are.
    centre_crop : float or None
        Validation and prediction see the central square of this share of the shorter side.
    random_tta : bool
        The ``tta`` views are seeded draws from ``augment``, in place of flips.
    dropout : float
    postprocessor : ShareCorrection

    The others are those of `kagkeras.photos.PhotoLearner` and
    `kagkeras.parameters.SharedParameters`.

    Attributes
    ----------
    label_issues_ : DataFrame
        All training rows, under their own index, most doubtful first: ``path``, ``label``,
        ``suggested`` (the class that the photo looks like), ``score`` (the probability that the
        label is wrong) and ``flagged`` (more likely wrong than right).

    Examples
    --------
    >>> model = NoisyLeafClassifier().fit(read_table("train.csv"))  # doctest: +SKIP
    >>> model.predict("new_photos/")  # doctest: +SKIP
    """

    tta: int = 2
    loss: str | keras.losses.Loss = "bi_tempered"
    label_treatment: LabelTreatment | None = field(default_factory=SoftLabels)
    mixing: Mixing | Sequence[Mixing] | None = None
    frozen_epochs: int = 0
    centre_crop: float | None = None
    random_tta: bool = False
    dropout: float = 0.2
    postprocessor: ShareCorrection = field(default_factory=ShareCorrection)

    _rules: ClassVar[dict[str, Rule]] = {
        "loss": one_of("bi_tempered", "cross_entropy", "focal_cosine", "symmetric_cross_entropy")
        | Rule(
            "a Keras loss that takes logits and a distribution over classes",
            lambda v: (
                is_keras(v, "losses.Loss")
                and getattr(v, "from_logits", True)
                and not is_keras(v, "losses.SparseCategoricalCrossentropy")
            ),
        ),
        "label_treatment": instance(LabelTreatment, "a label treatment such as SoftLabels") | NONE,
        "mixing": instance(Mixing, "a mixing method") | list_of(Mixing, "those") | NONE,
        "frozen_epochs": integer(0),
        "centre_crop": number(0, 1, "(]") | NONE,
        "random_tta": FLAG,
        "tta": integer(1),
        "dropout": number(0, 1, "[)"),
        "postprocessor": instance(ShareCorrection, "a ShareCorrection"),
    }
    _job: ClassVar[str] = "leaves"
    _link: ClassVar[Link] = "softmax"
    _cosmetic: ClassVar[Collection[str]] = (*PhotoEstimator._cosmetic, "random_tta")
    _unread: ClassVar[Collection[str]] = (*Estimator._unread, "label_issues_", "label_treatment")

    def check_params(self, prefix: str = "") -> None:
        super().check_params(prefix)
        if not self.random_tta:
            PhotoEstimator._rules["tta"].check(f"{prefix}tta", self.tta)
        if self.epochs != "auto":
            integer(0, self.epochs).check(f"{prefix}frozen_epochs", self.frozen_epochs)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities after post-processing: a row for each photo, a column for each class."""
        scores = self.predict_scores(X)
        return self.postprocessor_.probabilities(scores)

    def _labelled(self, X: Any, y: Any) -> pd.DataFrame:
        table = super()._labelled(X, y)
        refuse_two_labels(table[["path"]], table["label"], "Keep one label for each photo.")
        return table

    def _fit(self, run: Run) -> None:
        from kagkeras.leaves.fitting import fit_classifier

        fit_classifier(self, run)

    def _learn(self, table: pd.DataFrame) -> dict[str, Any]:
        """Only the labels count, so the network isn't run."""
        return self.postprocessor.learn(pd.DataFrame(columns=self._columns()), table)

    def _member_scores(self, members: Sequence[Self], table: pd.DataFrame) -> list[ScoreBlocks]:
        index = pd.Index(table["path"], name="path")
        outputs = self._outputs(members, [self._photos(table)] * len(members))
        return [
            ScoreBlocks.of(pd.DataFrame(values, index, member._columns()))
            for member, values in zip(members, outputs, strict=True)
        ]

    def _pixels_needed(self, size: int) -> int:
        return reading_size(size) if self.random_tta or self.centre_crop else size

    def _inputs(self, pixels: np.ndarray, size: int) -> list[np.ndarray]:
        if not self.random_tta:
            return super()._inputs(central_square(pixels, self.centre_crop), size)
        steps = self._augmentations(AUGMENT)
        return [augmented(pixels, steps, size, np.random.default_rng(n)) for n in range(self.tta)]

    def _metric(self, scores: ScoreBlocks, table: pd.DataFrame) -> float:
        class_numbers(table["label"], self.classes_, allow_new=True)
        values = scores.table()
        read = values.notna().all(axis="columns").to_numpy()
        if not read.any():
            raise InputError("Every photo was skipped, so there is nothing to score.")
        return accuracy(table["label"][read], self.postprocess(values[read]))

    def _signature(self) -> Signature:
        if self.random_tta:
            raise InputError("random_tta runs outside TensorFlow. Set it to False before export.")
        return photo_signature(self._model, self._views(), self.centre_crop)

    def _from_peers(self, peers: Sequence[Self]) -> dict[str, Any]:
        if not isinstance(self.label_treatment, DistilledLabels):
            return {}
        return {
            "label_treatment__teachers": [peer(peers, t) for t in self.label_treatment.teachers]
        }

    def _check_postprocessor(self, table: pd.DataFrame) -> None:
        self._set_classes(table)

    def _judgeable(self, validation: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame | None:
        known = validation[validation["label"].isin(rows["label"])]
        return known if len(known) else None

    def _pooled(self, table: pd.DataFrame | None) -> dict[str, Any]:
        issues = pooled_issues([member.label_issues_ for member in self._panel.members])
        return super()._pooled(table) | {"label_issues_": issues}

    def _set_classes(self, table: pd.DataFrame, validation: pd.DataFrame | None = None) -> None:
        self.label_issues_: pd.DataFrame
        self.classes_ = find_classes(table["label"])
        if len(self.classes_) < 2:
            raise InputError(
                f"Column 'label' needs at least two classes; it has only {self.classes_.tolist()}."
            )
        self.postprocessor.check_classes(self.classes_)
        if validation is not None:
            self._one_hot(validation)

    def _one_hot(self, table: pd.DataFrame) -> np.ndarray:
        numbers = class_numbers(table["label"], self.classes_, allow_new=False)
        return np.eye(len(self.classes_))[numbers]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags()
        return tags
