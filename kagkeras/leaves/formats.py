"""The Cassava competition's submission. `kagkeras.read_table` reads its labels."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from kagkeras.errors import InputError, some
from kagkeras.paths import File
from kagkeras.tables.writing import write_submission


def write_cassava(paths: Iterable[File], labels: Iterable[Any], path: File) -> None:
    """Write ``image_id``, which is each photo's file name, and ``label``."""
    table = pd.DataFrame({"image_id": [Path(file).name for file in paths], "label": list(labels)})
    if (skipped := table["label"].isna()).any():
        raise InputError(
            f"{some(table['image_id'][skipped])} could not be read. Drop those rows first."
        )
    if (twice := table["image_id"].duplicated()).any():
        raise InputError(
            "A submission has one row for each file name, but "
            f"{some(table['image_id'][twice].unique())} occurs more than once."
        )
    write_submission(table, path)
