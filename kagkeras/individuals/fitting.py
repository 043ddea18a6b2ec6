"""The course of a matcher's fit: train, set the threshold, finish, and learn from guesses."""

import itertools
import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from kagkeras.individuals import calibration
from kagkeras.individuals.catalogue import Catalogue, Gallery, unit_length
from kagkeras.individuals.columns import GALLERY_COLUMNS
from kagkeras.individuals.look import Look
from kagkeras.individuals.network import START_SIZE, Embedder, embedder
from kagkeras.individuals.postprocess import true_numbers
from kagkeras.individuals.techniques import PseudoLabels
from kagkeras.individuals.thresholds import ENOUGH_TRIALS
from kagkeras.individuals.whitening import MOST_PHOTOS, whitening
from kagkeras.learner import Run
from kagkeras.nn.backbones import Backbone
from kagkeras.nn.layers import LinearHead
from kagkeras.parallel import thread_map
from kagkeras.photos import PhotoSamples
from kagkeras.runtime.engine import make_engine
from kagkeras.tables.checking import find_classes
from kagkeras.training.appearance import RandomBlur, RandomColour, RandomLight, RandomNoise
from kagkeras.training.augment import RandomAffine

if TYPE_CHECKING:
    from kagkeras.individuals.estimator import IndividualMatcher

_AUGMENT = (
    RandomAffine(),
    RandomColour(),
    RandomLight(brightness=0.25, contrast=0.25),
    RandomBlur(),
    RandomNoise(),
)
_SAMPLES, _LEAST_EPOCHS, _MOST_EPOCHS = 36_000, 10, 40
# The last part of training, which takes in the held-out photos: its share of the epochs and rate.
_LAST_SHARE, _LAST_RATE = 0.35, 0.5
_PSEUDO_SHARE, _PSEUDO_RATE = 0.25, 0.25
_VIEW = ["individual", "side"]


@dataclass
class Fit:
    """One fit of a matcher.

    The tables are as `describe` gives them, with the ``file`` to train from. ``rows`` also has
    each photo's ``unit``, within which rows are never parted, and its ``position`` in
    ``features``, the teacher's embeddings. Each side of an animal is a class of its own, since the
    two need not look alike.
    """

    matcher: "IndividualMatcher"
    run: Run
    rows: pd.DataFrame
    validation: pd.DataFrame | None
    unlabelled: Any
    features: np.ndarray | None
    model: Embedder = field(init=False)

    def __post_init__(self) -> None:
        self.classes = pd.MultiIndex.from_frame(self.rows[_VIEW]).unique()
        self.species = pd.Index(sorted(set(self.rows["species"]) - {""}))
        self.rng = np.random.default_rng(self.run.seed)

    def train(self, backbone: Backbone) -> None:
        """Give the matcher its network, its catalogue and its thresholds."""
        matcher, rows = self.matcher, self.rows
        epochs = matcher._epochs(int(np.clip(_SAMPLES // len(rows), _LEAST_EPOCHS, _MOST_EPOCHS)))
        held = self._hold_out()
        last = round(_LAST_SHARE * epochs) if held.any() and matcher.train_on_holdout else 0
        self._build(backbone, int((~held).sum()))
        if self.model.fading:
            batches = [
                math.ceil(count / matcher.batch_size) for count in ((~held).sum(), len(rows))
            ]
            self.model.fading.steps.assign(float(batches[0] * (epochs - last) + batches[1] * last))
        self._phase(rows[~held], epochs - last, 1.0)
        trained, vectors = ~held, self._embed(rows)
        animals, units = rows["individual"].to_numpy(), rows["unit"].to_numpy()
        learned: dict[str, Any] = {
            "trials": self._trials(held, vectors),
            "new_share": calibration.expected_new_share(animals, units),
        }
        if last:
            learned["trials"] = calibration.after_more_training(learned["trials"])
            self._start_centres(trained, vectors)
            self._phase(rows, last, _LAST_RATE)
            trained = trained | held
        if technique := matcher.pseudo_labels:
            for _ in range(technique.rounds):
                matcher._adopt(self._catalogue(rows, self._embed(rows), trained), learned)
                self._pseudo_round(technique, rows[trained], math.ceil(_PSEUDO_SHARE * epochs))
        # From the originals, so that a gallery photo and a query are read in the same way.
        vectors = matcher._embed(matcher._photos(rows), "Embedding")
        matcher._adopt(self._catalogue(rows[list(GALLERY_COLUMNS)], vectors, trained), learned)

    def _hold_out(self) -> np.ndarray:
        """Whole groups, to be matched as known animals, and whole animals, to be found new."""
        animals, share = self.rows["individual"].to_numpy(), self.matcher.holdout
        held = np.zeros(len(animals), bool)
        given = np.array([], int)
        if self.validation is not None:
            given = true_numbers(self.validation, find_classes(self.rows["individual"]))
        if (given < 0).sum() < ENOUGH_TRIALS:
            held = calibration.hold_out_animals(animals, share, self.rng)
        if self.validation is None:
            units = self.rows["unit"].to_numpy()
            held[~held] = calibration.hold_out_groups(animals[~held], units[~held], share, self.rng)
        return held if len(set(animals[~held])) > 1 else np.zeros(len(animals), bool)

    def _build(self, backbone: Backbone, photos: int) -> None:
        matcher, species, teacher = self.matcher, None, None
        if len(self.species) > 1 and matcher.species_weight:
            species = (len(self.species), float(matcher.species_weight))
        if matcher.distillation and self.features is not None:
            teacher = (self.features.shape[1], float(matcher.distillation.weight))
        self.model = embedder(
            backbone,
            matcher._freeze(backbone),
            counts=np.bincount(self._numbers(self.rows)),
            arcface=matcher.arcface,
            pooling=matcher.pooling,
            dimensions=matcher.dimensions,
            whitened=float(matcher.whitened),
            dropout=matcher.dropout,
            batch_size=min(matcher.batch_size, photos),
            species=species,
            teacher=teacher,
            seed=self.run.seed,
        )

    def _phase(self, rows: pd.DataFrame, epochs: int, rate: float) -> None:
        matcher, watched = self.matcher, None
        if self.validation is not None:
            known = self.validation[self._numbers(self.validation) >= 0].assign(position=0)
            watched = self._samples(known) if len(known) else None
        samples = self._samples(rows, matcher._augmentations(_AUGMENT))
        matcher._train(self.run, self.model.network, samples, watched, epochs, rate)
        if self.model.whitener is not None:
            self._whiten(rows, self.model.whitener)

    def _whiten(self, rows: pd.DataFrame, whitener: LinearHead) -> None:
        """Each photo comes plain and augmented, so that an animal with one photo varies too."""
        matcher, numbers = self.matcher, self._numbers(rows)
        order = np.argsort(self.rng.permutation(len(self.classes))[numbers], kind="stable")
        rows, seed = rows.iloc[order[:MOST_PHOTOS]], int(self.rng.integers(2**31))
        kinds = [self._samples(rows), self._samples(rows, matcher._augmentations(_AUGMENT))]
        photos = thread_map(
            lambda job: job[0].draw(job[1], np.random.default_rng([seed, job[1]]))[0],
            itertools.product(kinds, range(len(rows))),
        )
        engine = make_engine(
            self.model.describer, precision=matcher.precision, batch_size=matcher.batch_size
        )
        features = np.stack(list(engine.run(photos)))
        whitener.set_weights(whitening(features, np.tile(self._numbers(rows), 2), whitener.units))

    def _samples(self, rows: pd.DataFrame, augment: Any = ()) -> PhotoSamples:
        targets = {
            "individual": self._numbers(rows),
            "species": self.species.get_indexer(rows["species"]),
            "teacher": None if self.features is None else self.features[rows["position"]],
        }
        wanted = {name: targets[name] for name in self.model.network.logits}
        return PhotoSamples(list(rows["file"]), wanted, self.matcher.image_size, augment)

    def _numbers(self, rows: pd.DataFrame) -> np.ndarray:
        return self.classes.get_indexer(pd.MultiIndex.from_frame(rows[_VIEW]))

    def _embed(self, rows: pd.DataFrame) -> np.ndarray:
        return self.matcher._embed([(file, None) for file in rows["file"]], "Embedding")

    def _catalogue(self, rows: pd.DataFrame, vectors: np.ndarray, trained: Any) -> Catalogue:
        numbers = np.unique(self._numbers(rows[trained]))
        centres = self.model.centres.centres.numpy()[numbers]
        owners = self.classes[np.repeat(numbers, centres.shape[1])].to_frame(index=False)
        # Padded and scaled, so that a dot product is the cosine to the trained part alone.
        weights = unit_length(centres.reshape(len(owners), -1)) / np.sqrt(1 - self.matcher.whitened)
        weights = np.pad(weights, ((0, 0), (0, vectors.shape[1] - weights.shape[1])))
        return Catalogue(photos=Gallery.of(rows, vectors), weights=Gallery.of(owners, weights))

    def _trials(self, held: np.ndarray, vectors: np.ndarray) -> pd.DataFrame:
        catalogue = self._catalogue(self.rows[~held], vectors[~held], slice(None))
        trials = calibration.trials_within(catalogue, self.rng)
        sources = [(self.rows[held], vectors[held])] if held.any() else []
        if self.validation is not None:
            sources.append((self.validation, self._embed(self.validation)))
        unseen = [calibration.run_trials(catalogue, *source) for source in sources]
        # Memorised photos say little, so they stand in only for a kind that has no trial at all.
        return calibration.completed(pd.concat(unseen), trials, least=1) if unseen else trials

    def _start_centres(self, trained: np.ndarray, vectors: np.ndarray) -> None:
        """Put the centres of the classes that training hasn't met where their photos are."""
        numbers, variable = self._numbers(self.rows), self.model.centres.centres
        centres, sums = variable.numpy(), np.zeros((len(self.classes), variable.shape[-1]))
        np.add.at(sums, numbers, vectors[:, : sums.shape[1]])
        new = np.setdiff1d(numbers, numbers[trained])
        length = np.linalg.norm(centres, axis=-1).mean()
        apart = self.rng.normal(0, START_SIZE / 10, centres[new].shape)
        centres[new] = length * unit_length(sums[new])[:, None] + apart
        variable.assign(centres)

    def _pseudo_round(self, technique: PseudoLabels, rows: pd.DataFrame, epochs: int) -> None:
        matcher, photos = self.matcher, self.unlabelled
        vectors = self._embed(photos)
        found = matcher._rank(Look([matcher], photos, [vectors]), None, 1)
        chosen = technique.choose(found.scores[:, 0], found.animals[:, 0] >= 0)
        sides = photos["side"].to_numpy()[chosen]
        nearest = matcher.catalogue_.closest(vectors[chosen], sides, found.animals[chosen])
        # Each joins the class of the gallery photo that it matched, which settles its side.
        matched = matcher.catalogue_.photos.rows.iloc[nearest[:, 0]]
        matcher.pseudo_labels_ = photos.iloc[chosen][["path"]].assign(
            individual=matched["individual"].to_numpy(), score=found.scores[chosen, 0]
        )
        guesses = matched.assign(file=photos["file"].to_numpy()[chosen], position=0)
        trained = np.isin(self._numbers(guesses), self._numbers(rows))
        # They have no features of the teacher's, but its weight has reached 0 by now.
        self._phase(pd.concat([rows, guesses[trained]]), epochs, _PSEUDO_RATE)
