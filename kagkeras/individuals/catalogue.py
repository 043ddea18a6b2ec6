"""The known animals, and how alike a photo is to each. NumPy alone."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from kagkeras.errors import InputError, some
from kagkeras.individuals.columns import EDGES, NEW, refuse_odd_sides, refuse_two_names
from kagkeras.settings import Settings
from kagkeras.tables.checking import class_numbers, find_classes, is_blank, label_array
from kagkeras.tables.scores import NOT_COMPARABLE, ScoreBlocks

_SAME_PHOTO = 0.999


def unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


class Gallery(Settings):
    """Unit vectors, each with an ``individual`` and a ``side``, in the order of their animals."""

    rows: pd.DataFrame
    vectors: np.ndarray

    @classmethod
    def of(cls, rows: pd.DataFrame, vectors: np.ndarray) -> Self:
        order = np.argsort(label_array(rows["individual"]), kind="stable")
        return cls(
            rows=rows.iloc[order].reset_index(drop=True),
            vectors=vectors[order].astype("float32", copy=False),
        )

    def subset(self, kept: Any) -> Self:
        return self.of(self.rows[kept], self.vectors[np.asarray(kept)])

    def joined(self, other: "Gallery") -> Self:
        rows = pd.concat([part.rows for part in (self, other) if len(part.rows)])
        return self.of(rows, np.concatenate([self.vectors, other.vectors]))

    def renamed(self, names: Mapping[Any, Any]) -> Self:
        animals = [names.get(animal, animal) for animal in self.rows["individual"]]
        return self.of(self.rows.assign(individual=animals), self.vectors)

    @cached_property
    def owners(self) -> np.ndarray:
        """Each row's animal, by number."""
        return pd.factorize(self.rows["individual"])[0]

    @cached_property
    def bounds(self) -> np.ndarray:
        """Where each animal's rows start, and where the last one's end."""
        return np.r_[0, np.cumsum(np.bincount(self.owners))]

    def cosines(
        self, queries: np.ndarray, sides: np.ndarray, rows: Any = slice(None)
    ) -> np.ndarray:
        """A line for each of these rows, and a column for each query."""
        cosines = self.vectors[rows] @ queries.T
        for side in set(sides) - {""}:
            own = self.rows["side"].to_numpy()[rows]
            cosines[np.ix_((own != side) & (own != ""), sides == side)] = NOT_COMPARABLE
        return cosines

    def by_animal(self, cosines: np.ndarray) -> np.ndarray:
        """The best of each animal's lines, with a row for each query."""
        starts, counts = self.bounds[:-1], np.diff(self.bounds)
        best = cosines[starts]
        # Every animal's second photo, then every third: a few long passes, not many short ones.
        for depth in range(1, counts.max()):
            animals = np.flatnonzero(counts > depth)
            best[animals] = np.maximum(best[animals], cosines[starts[animals] + depth])
        return best.T.clip(-1, 1)


class Catalogue(Settings):
    """The embedding of every known photo, and the ArcFace weights of the trained animals.

    It is never changed: each edit gives a new one.
    """

    photos: Gallery
    weights: Gallery

    @cached_property
    def animals(self) -> np.ndarray:
        return label_array(self.photos.rows["individual"])[self.photos.bounds[:-1]]

    @cached_property
    def species(self) -> dict[Any, str]:
        """The species that most of an animal's photos give, where any gives one."""
        rows = self.photos.rows[self.photos.rows["species"] != ""]
        counts = rows.groupby(["individual", "species"]).size().sort_values(kind="stable")
        return dict(counts.index.tolist())

    @cached_property
    def sides(self) -> set[str]:
        return set(self.photos.rows["side"]) - {""}

    @cached_property
    def centres(self) -> Gallery:
        """The ArcFace weights and, for each animal and side that has none, its photos' mean."""
        key = ["individual", "side"]
        trained = pd.MultiIndex.from_frame(self.weights.rows[key])
        rest = self.photos.subset(~pd.MultiIndex.from_frame(self.photos.rows[key]).isin(trained))
        if rest.rows.empty:
            return self.weights
        sums = pd.DataFrame(rest.vectors).groupby([rest.rows[name] for name in key]).sum()
        return self.weights.joined(Gallery.of(sums.index.to_frame(), unit_length(sums.to_numpy())))

    def scores(self, queries: np.ndarray, sides: np.ndarray, blend: float) -> np.ndarray:
        """Cosines to each animal's nearest photo at ``blend`` 0, and nearest centre at 1."""
        galleries = [self.photos] * (blend < 1) + ([self.centres] if blend else [])
        parts = [gallery.by_animal(gallery.cosines(queries, sides)) for gallery in galleries]
        scores = parts[0] if len(parts) == 1 else blended(parts[0], parts[1], blend)
        scores[np.isnan(queries[:, 0])] = np.nan
        return scores

    def similarities(self, queries: np.ndarray, sides: np.ndarray, blend: float) -> ScoreBlocks:
        """`scores`, for one block of queries at a time."""
        return ScoreBlocks(
            pd.RangeIndex(len(queries)),
            self.animals,
            lambda rows: self.scores(queries[rows], sides[rows], blend),
            len(self.photos.rows),
        )

    def closest(self, queries: np.ndarray, sides: np.ndarray, animals: np.ndarray) -> np.ndarray:
        """For each query and each animal number in its row, the nearest photo's row, or -1."""
        found = np.full(animals.shape, -1)
        places = pd.Series(animals.ravel()).groupby(animals.ravel()).indices
        for animal, place in places.items():
            if animal >= 0:
                asking, (start, end) = place // animals.shape[1], self.photos.bounds[animal:][:2]
                cosines = self.photos.cosines(queries[asking], sides[asking], slice(start, end))
                found.flat[place] = start + cosines.argmax(axis=0)
        return found

    def twins(self, rows: pd.DataFrame, vectors: np.ndarray) -> np.ndarray:
        """For each row, the gallery's row that is the same part of the same photo, or -1."""
        mine, known = (_named_parts(table) for table in (rows, self.photos.rows))
        pairs = pd.merge(mine.reset_index(names="new"), known.reset_index(names="old"))
        new, old = pairs["new"].to_numpy(), pairs["old"].to_numpy()
        # A folder may have moved or be spelled another way, and a camera reuses file names. So
        # the name and the picture must agree.
        same = np.sum(vectors[new] * self.photos.vectors[old], axis=1) > _SAME_PHOTO
        twins = np.full(len(rows), -1)
        twins[new[same]] = old[same]
        return twins

    def with_photos(self, rows: pd.DataFrame, vectors: np.ndarray) -> Self:
        """Add photos. One that is there already takes the species and side now given, if any."""
        class_numbers(rows["individual"], self.animals, allow_new=True)
        if self.animals.dtype.kind in "iu" and not (rows["individual"] % 1).any():
            rows = rows.astype({"individual": self.animals.dtype})
        refuse_odd_sides(rows["side"], self.sides, allow_new=True)
        species = pd.Series([*set(self.species.values()), *rows["species"]], name="species")
        find_classes(species.set_axis(["gallery"] * (len(species) - len(rows)) + [*rows.index]))
        again = rows.duplicated(["path", *EDGES]).to_numpy()
        refuse_two_names(rows, None)
        rows, vectors = rows[~again], vectors[~again]
        twins, known = self.twins(rows, vectors), self.photos.rows.copy()
        present = rows[twins >= 0]
        clash = (
            present["individual"].to_numpy() != known["individual"].to_numpy()[twins[twins >= 0]]
        )
        if clash.any():
            raise InputError(
                f"The photo in row {some(present.index[clash])} is in the gallery under another "
                "name. Use rename to merge the animals, or forget(photos=...) to move the photo."
            )
        for name in ("species", "side"):
            given = (twins >= 0) & (rows[name] != "").to_numpy()
            known.loc[twins[given], name] = rows[name].to_numpy()[given]
        added = Gallery.of(rows[twins < 0], vectors[twins < 0])
        return self._with(Gallery(rows=known, vectors=self.photos.vectors).joined(added))

    def without(self, animals: list[Any], paths: list[str]) -> Self:
        rows = self.photos.rows
        _refuse_unknown(animals, self.animals, "animal named")
        files = rows["path"].map(os.path.realpath) if paths else rows["path"]
        paths = [os.path.realpath(path) for path in paths]
        _refuse_unknown(paths, files, "photo")
        kept = ~rows["individual"].isin(animals) & ~files.isin(paths)
        if not kept.any():
            raise InputError("That would empty the gallery. Enroll the new animals first.")
        return self._with(self.photos.subset(kept))

    def renamed(self, names: Mapping[Any, Any]) -> Self:
        _refuse_unknown(list(names), self.animals, "animal named")
        after = pd.Series(
            [names.get(a, a) for a in self.animals], self.animals, object, "individual"
        )
        unfit = is_blank(after) | (after == NEW).to_numpy()
        if unfit.any() or len({isinstance(name, str) for name in after}) > 1:
            raise InputError(
                f"mapping: names must be all text or all numbers, and neither blank nor {NEW!r}; "
                f"got {some(map(repr, names.values()))}."
            )
        find_classes(after)
        return type(self)(photos=self.photos.renamed(names), weights=self.weights.renamed(names))

    def _with(self, photos: Gallery) -> Self:
        """Weights go when the last photo of their animal and side does. Those of no side stay."""
        views = [
            pd.MultiIndex.from_frame(g.rows[["individual", "side"]]) for g in (self.weights, photos)
        ]
        rows = self.weights.rows
        sideless = (rows["side"] == "") & rows["individual"].isin(photos.rows["individual"])
        return type(self)(
            photos=photos, weights=self.weights.subset(sideless | views[0].isin(views[1]))
        )


def _named_parts(rows: pd.DataFrame) -> pd.DataFrame:
    names = [Path(path).name for path in rows["path"]]
    return rows[list(EDGES)].reset_index(drop=True).assign(name=names)


def blended(nearest: np.ndarray, centres: np.ndarray, blend: float) -> np.ndarray:
    return nearest + np.float32(blend) * (centres - nearest)


def _refuse_unknown(wanted: list[Any], known: Any, what: str) -> None:
    present = set(known)
    missing = [name for name in wanted if name not in present]
    if missing:
        raise InputError(f"The gallery has no {what} {some(map(repr, missing))}.")
