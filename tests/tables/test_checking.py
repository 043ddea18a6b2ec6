import numpy as np
import pandas as pd
import pytest

from kagkeras.errors import InputError
from kagkeras.media.images import SUFFIXES
from kagkeras.tables.checking import as_table, class_numbers, find_classes, with_labels


def test_a_folder_stands_for_its_photos_in_order(tmp_path):
    for name in ["b.JPG", "a/é.png", "._b.JPG", ".trash/c.jpg", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to(tmp_path / "a")
    (tmp_path / "a/circle").symlink_to(tmp_path)
    paths = as_table(tmp_path, SUFFIXES)["path"].tolist()
    assert paths == [str(tmp_path / name) for name in ("a/é.png", "b.JPG", "link/é.png")]


def test_an_empty_folder_is_an_error(tmp_path):
    with pytest.raises(InputError, match="holds no file ending in"):
        as_table(tmp_path, SUFFIXES)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.zeros((2, 8, 8, 3)), None, r"X must be .* shape \(2, 8, 8, 3\)"),
        ({"a.jpg", "b.jpg"}, [0, 1], "X must be .* got set"),
        ([1, 2], None, "must hold file paths; row 0"),
        (["a", None], None, "'path' is blank in row 1"),
        (pd.DataFrame({"file": ["a"]}), None, "named 'path'; its columns are 'file'"),
        (["a", "b"], None, "named 'label'"),
        (["a", "b"], [1], "y has 1 labels, but X has 2 rows"),
        (["a", "b"], [1, "1"], "mixes numbers and text"),
        ([], [], "no rows"),
        ("train.csv", None, "Pass kagkeras.read_table"),
    ],
)
def test_bad_input_is_explained(X, y, message):
    with pytest.raises(InputError, match=message):
        with_labels(as_table(X), "label", y)


def test_two_spellings_of_a_class_are_refused():
    with pytest.raises(InputError, match=r"'Rust ' is in row 2"):
        find_classes(pd.Series(["rust", "rust", "Rust ", "spot"]))
    with pytest.raises(InputError, match="encoding"):
        find_classes(pd.Series(["m\u00e9sange", "me\u0301sange"]))
    with pytest.raises(InputError, match=r"'Rust' is in row 1"):
        class_numbers(
            pd.Series(["spot", "Rust"]), np.array(["rust", "spot"], object), allow_new=True
        )
