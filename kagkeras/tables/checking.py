"""Turn what users pass as ``X`` and ``y`` into one checked table."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kagkeras.errors import InputError, some
from kagkeras.paths import absolute, expanded


def as_table(X: Any, suffixes: Collection[str] = (), label: str | None = None) -> pd.DataFrame:
    """A new DataFrame whose ``path`` column holds strings.

    ``X`` is a DataFrame, a sequence of paths, one path, or a folder, which stands for the files
    below it that end in one of ``suffixes``, in sorted order. Each file's subfolder then
    goes in the column ``label``, if one is named. An index of integers or text is kept, to name
    rows by.
    """
    if isinstance(X, str | os.PathLike):
        folder = expanded(X)
        if is_table(folder):
            raise InputError(f"{X} is a table. Pass kagkeras.read_table({os.fspath(X)!r}).")
        if os.fspath(X) and folder.is_dir():
            X = _files_below(folder, suffixes)
            X = pd.DataFrame({"path": X, label: _subfolders(folder, X)}) if label else X
        else:
            X = [X]
    if isinstance(X, pd.DataFrame):
        table = X.copy(deep=False)
    elif isinstance(X, pd.Series):
        table = X.to_frame("path")
    else:
        table = pd.DataFrame({"path": _flat(X, "X", "a DataFrame, paths or a folder")})
    if table.index.inferred_type not in ("integer", "string"):
        table = table.reset_index(drop=True)
    paths = column(table, "path")
    wrong = [not isinstance(path, str | os.PathLike) for path in paths]
    if any(wrong):
        raise InputError(
            f"Column 'path' must hold file paths; row {paths.index[wrong][0]} "
            f"has {type(paths[wrong].iloc[0]).__name__}."
        )
    table["path"] = pd.array([os.fspath(path) for path in paths], dtype=object)
    return table


def is_table(path: str | os.PathLike[str]) -> bool:
    """Whether this is the name of a table, not of a folder or a media file."""
    suffixes = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods", ".numbers")
    return Path(path).suffix.lower() in suffixes and not expanded(path).is_dir()


def with_labels(table: pd.DataFrame, name: str, y: Any, *words: str) -> pd.DataFrame:
    """The table with checked labels in column ``name``. ``y``, if given, takes that column.

    ``words`` are the job's own, as for no class at all, and may stand among labels of any type.
    """
    if table.empty:
        raise InputError("X has no rows.")
    if y is not None:
        labels = _flat(y, "y", "one label for each row")
        if len(labels) != len(table):
            raise InputError(f"y has {len(labels)} labels, but X has {len(table)} rows.")
        table = table.assign(**{name: labels.set_axis(table.index)})
    labels = column(table, name)
    for word in words:
        spellings = [x for x in labels.unique() if _letters(x) == _letters(word)]
        if spellings:
            table[name] = (
                table[name].astype(object).mask(table[name].isin(spellings), word).to_numpy()
            )
        labels = labels[~labels.isin(spellings)]
    kinds = {_kind(label): label for label in labels.unique()}
    if len(kinds) > 1:
        raise InputError(
            f"Column {name!r} mixes {' and '.join(kinds)}, such as "
            f"{' and '.join(map(repr, kinds.values()))}. Use one type for all labels."
        )
    return table


def refuse_two_labels(parts: pd.DataFrame, labels: pd.Series, advice: str) -> None:
    """Rows that agree in every column of ``parts`` show the same thing, so need the same label."""
    files = parts.assign(path=list(map(absolute, parts["path"])))
    same = files.reset_index(drop=True).groupby(list(files), dropna=False, sort=False).ngroup()
    first = np.unique(same, return_index=True)[1][same]
    if (clashes := np.flatnonzero(labels.to_numpy()[first] != labels.to_numpy())).size:
        rows = labels.iloc[[first[clashes[0]], clashes[0]]]
        both = " and ".join(f"{name!r} in row {row}" for row, name in rows.astype(object).items())
        more = f", and {len(clashes) - 1} more rows clash" * (len(clashes) > 1)
        raise InputError(f"{parts['path'].iloc[clashes[0]]} is labelled {both}{more}. {advice}")


def column(table: pd.DataFrame, name: str) -> pd.Series:
    """A column that must be there, with no blank cell."""
    count = list(table.columns).count(name)
    if count != 1:
        raise InputError(
            f"The table needs one column named {name!r}; "
            f"its columns are {some(map(repr, table.columns))}."
        )
    blank = is_blank(table[name])
    if blank.any():
        raise InputError(
            f"Column {name!r} is blank in row {some(table.index[blank])}. "
            "Fill it in, or drop the row."
        )
    return table[name]


def optional_column(table: pd.DataFrame, name: str) -> pd.Series:
    """A column that may have blanks, or be absent. Another spelling of its name is an error."""
    alike = [other for other in table.columns if _letters(other) == _letters(name)]
    if alike and alike != [name]:
        raise InputError(
            f"The table needs one column named {name!r}; it has {some(map(repr, alike))}."
        )
    return table[name] if alike else pd.Series(None, table.index, object, name)


def is_blank(values: pd.Series) -> np.ndarray:
    """Which cells are missing, empty or only spaces."""
    spaces = np.array([isinstance(value, str) and not value.strip() for value in values], bool)
    return values.isna().to_numpy() | spaces


def label_array(labels: pd.Series) -> np.ndarray:
    """Labels as a NumPy array of their own type; text is held as Python strings."""
    return labels.infer_objects().to_numpy()


def find_classes(labels: pd.Series) -> np.ndarray:
    """The distinct labels, sorted. Two spellings of one name are refused."""
    classes = np.unique(label_array(labels))
    if len(classes) == len(labels) > 20 and classes.dtype.kind == "f":
        raise InputError(
            f"Every row has a number of its own in column {labels.name!r}, so these aren't classes."
        )
    _refuse_near_twins(classes, labels)
    return classes


def class_numbers(labels: pd.Series, classes: np.ndarray, *, allow_new: bool) -> np.ndarray:
    """Each label's position in ``classes``; -1 for a new class, if that is allowed."""
    values = label_array(labels)
    if _kind(values[0]) != _kind(classes[0]):
        raise InputError(
            f"Column {labels.name!r} holds {_kind(values[0])}, such as {values[:1].tolist()[0]!r},"
            f" but the known classes are {_kind(classes[0])}: {some(classes.tolist())}."
        )
    _refuse_near_twins(np.union1d(classes, values), labels)
    numbers = pd.Index(classes.astype(object)).get_indexer(values.astype(object))
    new = numbers < 0
    if new.any() and not allow_new:
        raise InputError(
            f"Column {labels.name!r} has {some(map(repr, pd.unique(values[new]).tolist()))} in row "
            f"{some(labels.index[new])}, but the training classes are {some(classes.tolist())}."
        )
    return numbers


def _refuse_near_twins(names: np.ndarray, labels: pd.Series) -> None:
    spellings = defaultdict(list)
    for name in names:
        if isinstance(name, str):
            spellings[" ".join(unicodedata.normalize("NFKC", name).casefold().split())].append(name)
    for twins in spellings.values():
        if len(twins) > 1:
            counts = labels[labels.isin(twins)].astype(object).value_counts()
            rows = labels.index[(labels == counts.index[-1]).to_numpy()]
            raise InputError(
                f"The labels {' and '.join(map(repr, twins))} differ only in case, spaces or "
                f"encoding ({counts.index[-1]!r} is in row {some(rows)}). Spell each class one way."
            )


def _letters(label: Any) -> str:
    return re.sub(r"[\s_-]", "", str(label)).lower()


def _kind(label: Any) -> str:
    if isinstance(label, str):
        return "text"
    return "numbers" if isinstance(label, Real | np.bool_) else type(label).__name__


def _flat(values: Any, name: str, expected: str) -> pd.Series:
    """A sequence, or a single column, as a Series that keeps the values' type."""
    if isinstance(values, pd.DataFrame):
        values = values.to_numpy()
    if isinstance(values, np.ndarray) and values.shape[1:] == (1,):
        values = values[:, 0]
    ordered = pd.api.types.is_list_like(values, allow_sets=False) and not isinstance(values, dict)
    if not ordered or getattr(values, "ndim", 1) != 1:
        shape = f" of shape {values.shape}" if hasattr(values, "shape") else ""
        raise InputError(f"{name} must be {expected}; got {type(values).__name__}{shape}.")
    return pd.Series(values)


def _files_below(folder: Path, suffixes: Collection[str]) -> list[Path]:
    files = [path for path in _walk(folder, ()) if path.suffix.lower() in suffixes]
    files.sort(key=lambda path: path.parts)
    if not files:
        raise InputError(
            f"The folder {folder} holds no file ending in {some(sorted(suffixes), 20)}."
        )
    return files


def _subfolders(folder: Path, files: list[Path]) -> list[str]:
    if loose := [file.name for file in files if file.parent == folder]:
        raise InputError(
            f"The folder {folder} serves as a table only if each file is in a subfolder named for "
            f"its label, and {some(loose, 3)} is not. Or give a table of files and labels."
        )
    return [file.relative_to(folder).parts[0] for file in files]


def _walk(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """Follows links, but not in circles, and leaves out hidden entries such as macOS's ``._``."""
    if folder.resolve() in above:
        return
    try:
        with os.scandir(folder) as listing:
            entries = [entry for entry in listing if not entry.name.startswith(".")]
    except OSError as error:
        raise InputError(f"The folder {folder} can't be listed: {error.strerror}.") from error
    for entry in entries:
        path = folder / entry.name
        inner = path.is_dir() if entry.is_symlink() else entry.is_dir()
        yield from _walk(path, (*above, folder.resolve())) if inner else [path]
