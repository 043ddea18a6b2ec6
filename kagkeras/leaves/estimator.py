"""NoisyLeafClassifier."""

import math
from dataclasses import field
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils import ClassifierTags, Tags

from kagkeras.backend import keras
from kagkeras.errors import InputError
from kagkeras.learner import Run
from kagkeras.leaves.evidence import Evidence, compress, weigh_labels
from kagkeras.leaves.metric import accuracy
from kagkeras.leaves.network import LOSSES, classifier, feature_extractor
from kagkeras.leaves.postprocess import ShareCorrection, shares_of
from kagkeras.leaves.samples import SoftLabels
from kagkeras.media.images import read_square
from kagkeras.media.photo_cache import PhotoCache
from kagkeras.nn.backbones import Backbone, load_backbone
from kagkeras.parallel import thread_map
from kagkeras.photos import PhotoEstimator, PhotoSamples, mean_over_views
from kagkeras.progress import progress
from kagkeras.runtime.engine import make_engine
from kagkeras.runtime.export import Signature, photo_signature
from kagkeras.settings import NONE, Rule, instance, number, one_of
from kagkeras.tables.checking import class_numbers, find_classes
from kagkeras.tables.splitting import separable_units
from kagkeras.training.augment import RandomCrop, RandomFlip, RandomLight

_AUGMENT = (RandomCrop(), RandomFlip(), RandomLight())
_PROBE_VIEWS = 2
_LEAST_STEPS = 100


class NoisyLeafClassifier(PhotoEstimator):
    """Classify photos, such as leaves by disease, when some of the labels are wrong.

    ``fit`` takes a table with ``path`` and ``label``, and optionally ``group``. It first judges
    every label out of fold on the pretrained backbone's features, then fine-tunes the backbone
    on the labels as that evidence corrects them. ``score`` is accuracy.

    Parameters
    ----------
    loss : "bi_tempered", "cross_entropy" or keras.losses.Loss
        A loss object gets class distributions and logits.
    label_treatment : SoftLabels or None
        None trains on the labels as given.
    dropout : float
    postprocessor : ShareCorrection

    The others are those of `kagkeras.photos.PhotoEstimator` and `kagkeras.base.Estimator`.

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
    label_treatment: SoftLabels | None = field(default_factory=SoftLabels)
    dropout: float = 0.2
    postprocessor: ShareCorrection = field(default_factory=ShareCorrection)

    _rules: ClassVar[dict[str, Rule]] = {
        "loss": one_of(*LOSSES)
        | Rule(
            "a Keras loss that takes logits and a distribution over classes",
            lambda v: (
                isinstance(v, keras.losses.Loss)
                and getattr(v, "from_logits", True)
                and not isinstance(v, keras.losses.SparseCategoricalCrossentropy)
            ),
        ),
        "label_treatment": instance(SoftLabels, "a SoftLabels") | NONE,
        "dropout": number(0, 1, "[)"),
        "postprocessor": instance(ShareCorrection, "a ShareCorrection"),
    }

    def predict_proba(self, X: Any) -> np.ndarray:
        """Probabilities after post-processing: a row for each photo, a column for each class."""
        scores = self.predict_scores(X)
        return self.postprocessor_.probabilities(scores)

    def _fit(self, run: Run) -> None:
        self._set_classes(*run.tables)
        size = self.image_size
        backbone = load_backbone(self.backbone, size, size, seed=run.seed)
        frozen = self._freeze(backbone)
        with PhotoCache(side=size * 3 // 2) as cache:
            (table, paths), *held_out = self._check_photos(run, cache)
            self._set_classes(table)
            targets = self._one_hot(table)
            evidence = self._weigh_labels(backbone, table, paths, targets.argmax(axis=1), run.seed)
            if self.label_treatment:
                targets = self.label_treatment.targets(targets, evidence)
            network = classifier(
                backbone,
                frozen,
                len(self.classes_),
                loss=self.loss,
                dropout=self.dropout,
                batch_size=min(self.batch_size, len(paths)),
                seed=run.seed,
            )
            samples = PhotoSamples(paths, targets, size, self._augmentations(_AUGMENT))
            validation = next((PhotoSamples(p, self._one_hot(t), size) for t, p in held_out), None)
            self._train(
                run, network, samples, validation, self._epochs(self._auto_epochs(evidence))
            )
        self.label_issues_ = self._issues(table, evidence)
        self.learned_ = {"training_shares": shares_of(self.classes_, targets.sum(axis=0))}

    def _scores(self, table: pd.DataFrame) -> pd.DataFrame:
        index = pd.Index(table["path"], name="path")
        return pd.DataFrame(self._outputs(self._photos(table)), index, self._columns())

    def _metric(self, scores: pd.DataFrame, table: pd.DataFrame) -> float:
        class_numbers(table["label"], self.classes_, allow_new=True)
        read = scores.notna().all(axis="columns").to_numpy()
        if not read.any():
            raise InputError("Every photo was skipped, so there is nothing to score.")
        return accuracy(table["label"][read], self.postprocess(scores[read]))

    def _signature(self) -> Signature:
        return photo_signature(self._model, self._views())

    def _set_classes(self, table: pd.DataFrame, validation: pd.DataFrame | None = None) -> None:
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

    def _weigh_labels(
        self,
        backbone: Backbone,
        table: pd.DataFrame,
        paths: list[str],
        given: np.ndarray,
        seed: int,
    ) -> Evidence:
        units = separable_units(table, self.group_column)
        extractor = feature_extractor(backbone)
        engine = make_engine(extractor, precision=self.precision, batch_size=self.batch_size)
        order = np.random.default_rng(seed).permutation(len(paths))
        photos = thread_map(lambda row: read_square(paths[row], self.image_size), order)
        photos = progress(photos, total=len(paths), title="Checking labels", verbose=self.verbose)
        features = compress(mean_over_views(engine, photos, range(_PROBE_VIEWS)))
        return weigh_labels(features[np.argsort(order)], given, units, seed)

    def _auto_epochs(self, evidence: Evidence) -> int:
        """The less the pretrained features already tell, the longer the network needs."""
        epochs = round(np.interp(evidence.probe_accuracy, [0.7, 0.9], [12, 6]))
        return max(epochs, _LEAST_STEPS // math.ceil(len(evidence.given) / self.batch_size))

    def _issues(self, table: pd.DataFrame, evidence: Evidence) -> pd.DataFrame:
        suggested = evidence.probe.argmax(axis=1)
        issues = table[["path"]].assign(
            label=self.classes_[evidence.given],
            suggested=self.classes_[suggested],
            score=evidence.doubt,
            flagged=(evidence.doubt > 0.5) & (suggested != evidence.given),
        )
        return issues.sort_values("score", ascending=False, kind="stable")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags()
        return tags
