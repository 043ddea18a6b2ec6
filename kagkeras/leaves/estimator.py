"""NoisyLeafClassifier."""

import contextlib
import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils import ClassifierTags, Tags

from kagkeras.backend import keras
from kagkeras.base import peer
from kagkeras.errors import InputError, some
from kagkeras.learner import Run
from kagkeras.leaves.evidence import Evidence, compress, weigh_labels
from kagkeras.leaves.issues import label_issues, pooled_issues
from kagkeras.leaves.labels import DistilledLabels, LabelTreatment, SoftLabels
from kagkeras.leaves.metric import accuracy
from kagkeras.leaves.mixing import BatchMixer, Mixing, SnapMix
from kagkeras.leaves.network import LOSSES, classifier, feature_extractor, snapmix_labels
from kagkeras.leaves.postprocess import ShareCorrection, shares_of
from kagkeras.media.images import central_square, read_square
from kagkeras.media.photo_cache import PhotoCache
from kagkeras.media.views import view
from kagkeras.nn.backbones import Backbone, load_backbone
from kagkeras.panel import Link
from kagkeras.parallel import thread_map
from kagkeras.photos import PhotoEstimator, PhotoSamples, mean_over_views
from kagkeras.progress import progress
from kagkeras.runtime.engine import make_engine
from kagkeras.runtime.export import Signature, photo_signature
from kagkeras.settings import FLAG, NONE, Rule, instance, integer, list_of, number, one_of
from kagkeras.tables.checking import class_numbers, find_classes, refuse_two_labels
from kagkeras.tables.scores import ScoreBlocks
from kagkeras.tables.splitting import separable_units
from kagkeras.training.appearance import RandomLight
from kagkeras.training.augment import RandomCrop, RandomFlip, augmented
from kagkeras.training.loop import Network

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
    label_treatment: LabelTreatment | None = field(default_factory=SoftLabels)
    mixing: Mixing | Sequence[Mixing] | None = None
    frozen_epochs: int = 0
    centre_crop: float | None = None
    random_tta: bool = False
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
        self._set_classes(*run.tables)
        size = self.image_size
        backbone = load_backbone(self.backbone, size, size, seed=run.seed)
        frozen = self._freeze(backbone)
        with PhotoCache(side=size * 3 // 2) as cache:
            (table, paths), *held_out = self._check_photos(run, cache)
            self._set_classes(table)
            targets = self._one_hot(table)
            evidence = self._weigh_labels(backbone, table, paths, targets.argmax(axis=1), run.seed)
            targets = self._treated(pd.DataFrame(targets, table["path"], self._columns()), evidence)
            kept = np.flatnonzero(targets.any(axis=1))
            network = classifier(
                backbone,
                frozen,
                len(self.classes_),
                loss=self.loss,
                dropout=self.dropout,
                batch_size=min(self.batch_size, len(kept)),
                seed=run.seed,
            )
            augment = self._augmentations(_AUGMENT)
            samples = PhotoSamples([paths[row] for row in kept], targets[kept], size, augment)
            watched = (
                PhotoSamples(p, self._one_hot(t), size, (), self.centre_crop) for t, p in held_out
            )
            epochs = self._epochs(self.frozen_epochs + self._auto_epochs(evidence))
            self._train_in_phases(run, backbone, network, samples, next(watched, None), epochs)
        self.label_issues_ = label_issues(table, evidence, self.classes_)
        self.learned_ = {"training_shares": shares_of(self.classes_, targets.sum(axis=0))}

    def _treated(self, labels: pd.DataFrame, evidence: Evidence) -> np.ndarray:
        if self.label_treatment is None:
            return labels.to_numpy()
        targets = self.label_treatment.targets(labels, evidence)
        if not targets.any(axis=0).all():
            lost = self.classes_[~targets.any(axis=0)].tolist()
            raise InputError(f"label_treatment leaves no photo of {some(map(repr, lost))}.")
        return targets

    def _train_in_phases(
        self,
        run: Run,
        backbone: Backbone,
        network: Network,
        samples: PhotoSamples,
        watched: PhotoSamples | None,
        epochs: int,
    ) -> None:
        """The head alone for ``frozen_epochs``, then all that isn't frozen, on one schedule."""
        methods = [self.mixing] if isinstance(self.mixing, Mixing) else self.mixing or []
        snap = any(isinstance(method, SnapMix) for method in methods)
        network.relabel = snapmix_labels(network, backbone) if snap else None
        for first, end in itertools.pairwise(sorted({0, self.frozen_epochs, epochs})):
            grid = backbone.features.shape[1:3] if snap else None
            network.mixer = BatchMixer(methods, first, epochs, grid) if methods else None
            with backbone.held_still() if end == self.frozen_epochs else contextlib.nullcontext():
                self._train(
                    run, network, samples, watched, end - first, around=(first, epochs - end)
                )

    def _member_scores(self, members: Sequence[Self], table: pd.DataFrame) -> list[ScoreBlocks]:
        index = pd.Index(table["path"], name="path")
        outputs = self._outputs(members, [self._photos(table)] * len(members))
        return [
            ScoreBlocks.of(pd.DataFrame(values, index, member._columns()))
            for member, values in zip(members, outputs, strict=True)
        ]

    def _inputs(self, pixels: np.ndarray) -> list[np.ndarray]:
        if not self.random_tta:
            return super()._inputs(central_square(pixels, self.centre_crop))
        steps, size = self._augmentations(_AUGMENT), self._model.input_shape[1]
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
        features = compress(
            mean_over_views(engine, ([view(p, n) for n in range(_PROBE_VIEWS)] for p in photos))
        )
        return weigh_labels(features[np.argsort(order)], given, units, seed)

    def _auto_epochs(self, evidence: Evidence) -> int:
        """The less the pretrained features already tell, the longer the network needs."""
        epochs = round(np.interp(evidence.probe_accuracy, [0.7, 0.9], [12, 6]))
        return max(epochs, _LEAST_STEPS // math.ceil(len(evidence.given) / self.batch_size))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier"
        tags.classifier_tags = ClassifierTags()
        return tags
