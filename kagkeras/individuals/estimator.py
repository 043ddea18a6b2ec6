"""IndividualMatcher."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import field
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from kagkeras.base import Estimator, peer
from kagkeras.errors import InputError
from kagkeras.individuals import calibration, columns
from kagkeras.individuals.boxed import BoxedEstimator
from kagkeras.individuals.catalogue import Catalogue, unit_length
from kagkeras.individuals.columns import EDGES, NEW
from kagkeras.individuals.export import matching_signature, top_matches
from kagkeras.individuals.grouping import free_names, group_alike
from kagkeras.individuals.look import Look
from kagkeras.individuals.metric import map_at_5
from kagkeras.individuals.postprocess import (
    NEW_NUMBER,
    NOBODY,
    CandidateRanker,
    Ranking,
    true_numbers,
)
from kagkeras.individuals.techniques import ArcFace, Distillation, PseudoLabels
from kagkeras.individuals.thresholds import ENOUGH_TRIALS
from kagkeras.learner import Run, fitted_part
from kagkeras.media.views import UPRIGHT_VIEWS
from kagkeras.panel import Link
from kagkeras.photos import Photo
from kagkeras.runtime.export import Signature
from kagkeras.settings import FLAG, NONE, Rule, instance, integer, number, one_of
from kagkeras.tables.checking import as_table, with_labels
from kagkeras.tables.scores import ScoreBlocks


class IndividualMatcher(BoxedEstimator):
    """Tell which known animal a photo shows, or that it is a new one.

    ``fit`` takes a table with ``path`` and ``individual``, and optionally ``species``, ``side``,
    ``group`` and a box. It trains an embedding, keeps the photos as its gallery, and sets the
    threshold for ``"new_individual"`` on animals and groups that it held out. ``score`` is MAP@5.

    Parameters
    ----------
    cropper : BoxCropper, FrozenEstimator or None
        Boxes the rows that have no box. A fitted one is used as it is; another is fitted here.
        Inside an `Ensemble`, a number takes the cropper of that earlier member.
    box_prefix : str or None
        The prefix of the box columns. None takes the cropper's.
    arcface : ArcFace
    dimensions : int
        Of the embedding that ArcFace trains.
    whitened : float in [0, 0.9]
        The share of each cosine that comes from the backbone's whitened features instead. They add
        up to 384 dimensions, and serve animals that are enrolled later far better.
    pooling : {"average", "gem", "attention"}
        Of the backbone's last map.
    dropout : float
    species_weight : float
        Of the species head's focal loss, if the table names several species.
    distillation : Distillation or None
    pseudo_labels : PseudoLabels or None
    blend : float in [0, 1]
        Scores are cosines to each animal's nearest photo at 0, and to its ArcFace weights at 1.
    holdout : float in [0, 0.3]
        The share of animals, and of the other photos, that the threshold is set on.
    train_on_holdout : bool
        Whether those then join the last epochs. They are in the gallery either way.
    tta : {1, 2}
        2 averages a photo with its mirror image. It is fixed at ``fit``.
    postprocessor : CandidateRanker

    The others are those of `kagkeras.photos.PhotoLearner` and
    `kagkeras.parameters.SharedParameters`.

    Attributes
    ----------
    gallery_ : DataFrame
        ``path``, ``individual``, ``species``, ``side``, group and box of each known photo, under
        the column names that ``fit`` reads.
    pseudo_labels_ : DataFrame
        ``path``, ``individual`` and ``score`` of the last round's guesses, if there was one.

    Examples
    --------
    >>> model = IndividualMatcher().fit(read_table("catalogue.csv"))  # doctest: +SKIP
    >>> model.predict_top("todays_photos/")  # doctest: +SKIP
    """

    image_size: int = 192
    freeze_batch_norm: bool = False
    arcface: ArcFace = field(default_factory=ArcFace)
    dimensions: int = 512
    whitened: float = 0.7
    pooling: str = "average"
    dropout: float = 0.0
    species_weight: float = 0.1
    distillation: Distillation | None = None
    pseudo_labels: PseudoLabels | None = None
    blend: float = 0.0
    holdout: float = 0.15
    train_on_holdout: bool = True
    postprocessor: CandidateRanker = field(default_factory=CandidateRanker)

    _usual_rate: ClassVar[float] = 3e-3
    _rules: ClassVar[dict[str, Rule]] = {
        "tta": integer(1, len(UPRIGHT_VIEWS)),
        "arcface": instance(ArcFace, "an ArcFace"),
        "dimensions": integer(2),
        "whitened": number(0, 0.9),
        "pooling": one_of("average", "gem", "attention"),
        "dropout": number(0, 1, "[)"),
        "species_weight": number(0),
        "distillation": Rule(
            "a Distillation whose teacher is a fitted IndividualMatcher",
            lambda v: (
                isinstance(v, Distillation)
                and (
                    type(v.teacher) is int or isinstance(fitted_part(v.teacher), IndividualMatcher)
                )
            ),
        )
        | NONE,
        "pseudo_labels": instance(PseudoLabels, "a PseudoLabels") | NONE,
        "blend": number(0, 1),
        "holdout": number(0, 0.3),
        "train_on_holdout": FLAG,
        "postprocessor": instance(CandidateRanker, "a CandidateRanker"),
    }
    _job: ClassVar[str] = "individuals"
    _link: ClassVar[Link] = "cosine"
    _label_column: ClassVar[str] = "individual"
    _cosmetic: ClassVar[Collection[str]] = set(BoxedEstimator._cosmetic) - {"tta"}
    _unread: ClassVar[Collection[str]] = (
        *Estimator._unread,
        *("blend", "cropper", "distillation", "pseudo_labels"),
        *("catalogue_", "classes_", "cropper_", "pseudo_labels_", "species_"),
    )

    def transform(self, X: Any) -> np.ndarray:
        """Each photo's embedding, of length 1; NaN for a skipped photo."""
        return self._look(as_table(X, self._suffixes)).embeddings(self._panel.weights)

    def predict(self, X: Any) -> np.ndarray:
        """The best candidate for each photo: an animal, or ``"new_individual"``."""
        self._check_ready()
        table = as_table(X, self._suffixes)
        return self.postprocessor_.rank(self._scores(table), table, 1).names(self.classes_)[:, 0]

    def predict_top(self, X: Any, k: int = 5) -> pd.DataFrame:
        """Each photo's first ``k`` candidates, under the index of its row in ``X``.

        The columns are ``path``, ``rank``, ``individual``, ``score`` and ``closest``, the animal's
        most alike photo in the gallery. The score of ``"new_individual"`` is the threshold.
        """
        integer(1).check("k", k)
        table = as_table(X, self._suffixes)
        look = self._look(table)
        found = self._rank(look, table, k)
        nearest = self.catalogue_.closest(look.vectors[0], look.sides, found.animals)
        paths = np.append(self.catalogue_.photos.rows["path"].to_numpy(object), [None])
        row, place = np.nonzero((found.animals != NOBODY) | (np.arange(nearest.shape[1]) == 0))
        return (
            table[["path"]]
            .iloc[row]
            .assign(
                rank=place + 1,
                individual=found.names(self.classes_)[row, place],
                score=found.scores[row, place],
                closest=paths[nearest[row, place]],
            )
        )

    def group_new(self, X: Any, threshold: float | None = None) -> pd.DataFrame:
        """The rows of ``X`` that show new animals, with a provisional name in ``individual``.

        Photos share a name if their mean cosine reaches ``threshold``, by default the one for
        ``"new_individual"``. Check the result, and pass it to `enroll`.
        """
        (number(-1, 1) | NONE).check("threshold", threshold)
        table = as_table(X, self._suffixes)
        look = self._look(table)
        found, vectors = self._rank(look, table, 1), look.embeddings(self._panel.weights)
        new = found.animals[:, 0] == NEW_NUMBER
        limits = found.scores[new, 0] if threshold is None else np.full(new.sum(), threshold)
        encounters = self.postprocessor.encounters(len(table), table)[new]
        groups = group_alike(vectors[new], look.sides[new], limits, encounters)
        names = free_names(self.classes_, len(set(groups)))
        return table[new].assign(individual=names[pd.factorize(groups)[0]])

    def enroll(self, X: Any, y: Any = None) -> Self:
        """Add the photos of a labelled table to the gallery, as new animals or to known ones."""
        self._check_ready()
        if as_table(X, self._suffixes).empty:
            return self
        table = self._labelled(X, y)
        columns.refuse_unnamed(table)
        true_numbers(table, self.classes_)
        rows = columns.named(self._describe(table), table, self.group_column)
        vectors = self._embed(self._photos(rows), "Enrolling")
        read = _read(vectors)
        return self._adopt(self.catalogue_.with_photos(rows[read], vectors[read]))

    def forget(self, ids: Any = (), *, photos: Any = ()) -> Self:
        """Remove animals, or single photos by their path in ``gallery_``."""
        check_is_fitted(self)
        paths = [os.fspath(path) for path in _listed(photos)]
        return self._adopt(self.catalogue_.without(_listed(ids), paths))

    def rename(self, mapping: Mapping[Any, Any]) -> Self:
        """Rename animals, all at once. Those that end with the same name are merged."""
        check_is_fitted(self)
        instance((Mapping, pd.Series), "a dict from old names to new").check("mapping", mapping)
        return self._adopt(self.catalogue_.renamed(dict(mapping)))

    @property
    def gallery_(self) -> pd.DataFrame:
        check_is_fitted(self)
        blanks = {name: {"": None} for name in ("species", "side", "group")}
        names = dict(zip(EDGES, columns.box_columns(self._prefix), strict=True))
        rows = self.catalogue_.photos.rows.replace(blanks)
        return rows.rename(columns={**names, "group": self.group_column})

    @property
    def postprocessor_(self) -> CandidateRanker:
        """``postprocessor`` with the learned values filled in."""
        trials = calibration.at_blend(self.learned_["trials"], self.blend)
        self.postprocessor.check_species(self.species_)
        known = {"trials": trials, "species": self.catalogue_.species}
        return self.postprocessor.filled(self.learned_ | known)

    def _labelled(self, X: Any, y: Any) -> pd.DataFrame:
        table = with_labels(self._to_label(X, y), "individual", y, NEW)
        columns.refuse_two_names(table, self._prefix)
        return table

    def _fit(self, run: Run) -> None:
        from kagkeras.individuals.preparing import fit_matcher

        self.tta_, self.boxed_ = self.tta, False
        fit_matcher(self, run)

    def _learn(self, table: pd.DataFrame) -> dict[str, Any]:
        look = self._look(table)
        read = _read(look.vectors[0])
        rows, vectors = (
            columns.named(look.rows, table, self.group_column)[read],
            look.vectors[0][read],
        )
        calibration.refuse_gallery_photos(rows.index[self.catalogue_.twins(rows, vectors) >= 0])
        new = true_numbers(rows, self.classes_) < 0
        if "_members" in vars(self):
            learned = self._calibrated(self._panel.average(look.scores), table)
        else:
            learned = self._with_spares(calibration.run_trials(self.catalogue_, rows, vectors))
        # A table of one kind was picked, not sampled.
        sampled = new.any() and not new.all()
        share = (new.sum() + 1) / (len(new) + 2) if sampled else self.learned_["new_share"]
        return learned | {"new_share": share}

    def _calibrated(self, scores: ScoreBlocks, table: pd.DataFrame) -> dict[str, Any]:
        ranker = self.postprocessor.filled({"species": self.catalogue_.species})
        return self._with_spares(ranker.trials(scores, table).assign(blend=0.0))

    def _with_spares(self, trials: pd.DataFrame) -> dict[str, Any]:
        return {"trials": calibration.completed(trials, self.learned_["trials"], ENOUGH_TRIALS)}

    def _member_scores(self, members: Sequence[Self], table: pd.DataFrame) -> list[ScoreBlocks]:
        return self._look(table, members).scores

    def _metric(self, scores: ScoreBlocks, table: pd.DataFrame) -> float:
        true_numbers(table, self.classes_)
        found = self.postprocessor_.rank(scores, table, 5)
        read = _read(found.scores)
        return map_at_5(table["individual"][read], found.names(self.classes_)[read], self.classes_)

    def _signature(self) -> Signature:
        cropper = self._cropper and self._cropper._exported()
        return matching_signature(self._model, self._views(), self.catalogue_, self.blend, cropper)

    def _more_outputs(self, outputs: list[dict[str, Any]], scores: Any) -> dict[str, Any]:
        parts = [output["embedding"] for output in outputs]
        return top_matches(parts, self._panel.weights, scores, self.classes_, self.postprocessor_)

    def _from_peers(self, peers: Sequence[Self]) -> dict[str, Any]:
        params = {}
        if isinstance(self.cropper, int):
            params["cropper"] = peer(peers, self.cropper)._cropper
        if self.distillation is not None:
            params["distillation__teacher"] = peer(peers, self.distillation.teacher)
        return params

    def _check_postprocessor(self, table: pd.DataFrame) -> None:
        self.postprocessor.check_species(set(columns.read_species(table)))

    def _as_known(self, table: pd.DataFrame) -> pd.DataFrame:
        known = true_numbers(table, self.classes_) >= 0
        return table.assign(individual=table["individual"].astype(object).where(known, NEW))

    def _take_in(self, table: pd.DataFrame) -> None:
        self.enroll(table)

    def _pooled(self, table: pd.DataFrame | None) -> dict[str, Any]:
        members = self._panel.members
        if not all(np.array_equal(member.classes_, self.classes_) for member in members):
            raise InputError(
                "estimators: the matchers know different animals. Enroll the same in all."
            )
        state = super()._pooled(table)
        trials = [calibration.at_blend(m.learned_["trials"], m.blend) for m in members]
        state["learned_"]["trials"] = pd.concat(trials, ignore_index=True).assign(blend=0.0)
        return state

    def _adopt(self, catalogue: Catalogue, learned: dict[str, Any] | None = None) -> Self:
        self.catalogue_, self.classes_ = catalogue, catalogue.animals
        self.species_: set[str] = {*vars(self).get("species_", ()), *catalogue.species.values()}
        self.learned_ = learned or self.learned_
        return self

    def _look(self, table: pd.DataFrame, members: Sequence[Self] = ()) -> Look:
        self._check_ready()
        sides = pd.Series(columns.read_sides(table), table.index, object)
        columns.refuse_odd_sides(sides, self.catalogue_.sides)
        members, found = members or self._panel.members, dict[Any, Any]()
        described = [member._describe(table, found) for member in members]
        outputs = self._outputs(members, [self._photos(rows) for rows in described], "Matching")
        return Look(members, described[0], [unit_length(vectors) for vectors in outputs])

    def _rank(self, look: Look, table: pd.DataFrame | None, k: int) -> Ranking:
        return self.postprocessor_.rank(self._panel.average(look.scores), table, k)

    def _embed(self, photos: Sequence[Photo], title: str, **how: Any) -> np.ndarray:
        return unit_length(self._outputs([self], [photos], title, **how)[0])

    def _views(self) -> Sequence[int]:
        return UPRIGHT_VIEWS[: self.tta_]


def _read(vectors: np.ndarray) -> np.ndarray:
    read = ~np.isnan(vectors[:, 0])
    if not read.any():
        raise InputError("Every photo was skipped, so nothing is left to use.")
    return read


def _listed(values: Any) -> list[Any]:
    return list(values) if pd.api.types.is_list_like(values) else [values]
