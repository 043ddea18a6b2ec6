import numpy as np
import pandas as pd
import pytest

from kagkeras import CallFilter, metrics
from kagkeras.birds.labels import label_table, spans_by_file
from kagkeras.errors import InputError
from tests.sounds import score_table

CLASSES = np.array(["Great Tit", "owl", "wren"], object)


def truth(rows, exhaustive=False, **columns):
    table = pd.DataFrame(rows, columns=["start", "end", "label"]).assign(path="a.wav", **columns)
    spans = spans_by_file(label_table(table, exhaustive=exhaustive), CLASSES)["a.wav"]
    return spans.truth(np.arange(0, 20, 5.0), np.arange(5, 25, 5.0)).tolist()


def test_time_outside_labels_is_unknown_unless_they_are_exhaustive():
    rows = [("1,5", "5.1", "owl"), (2, 2, "wren"), (10, 15, "No call")]
    assert truth(rows) == [[-1, 1, 1], [0, 0, 0], [-1, -1, -1], [0, 0, 0]]
    assert truth(rows, True) == [[-1, 1, 1], [-1, 0, -1], [-1, -1, -1], [-1, -1, -1]]


@pytest.mark.parametrize(
    "cell",
    [
        "Great Tit; wren",
        "['Great Tit', 'wren', 'crow']",
        ["wren", "Great Tit"],
        "great tit|Winter owl|wren",
    ],
)
def test_secondary_labels_are_neither_present_nor_absent(cell):
    assert truth([(None, None, "owl")], secondary_labels=[cell]) == [[0, 1, 0]] * 4


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ((1, None, "owl"), "both"),
        ((5, 1, "owl"), "both"),
        ((-1, 1, "owl"), "at least 0"),
        (("x", 1, "owl"), "row 0 has 'x'"),
    ],
)
def test_bad_times_are_named(row, message):
    with pytest.raises(InputError, match=message):
        truth([row])


@pytest.mark.parametrize("seed", range(15))
def test_f1_on_tables_is_the_competitions_f1_on_sets(seed):
    rng = np.random.default_rng(seed)
    scores = score_table(rng.random((40, 2)), ["owl", "wren"], ["a.wav", "b.wav"])
    sets = [[name for name in ("owl", "wren", "unseen") if rng.random() < 0.25] for _ in range(40)]
    table = scores.index.to_frame(index=False).assign(label=[s or ["nocall"] for s in sets])
    found = [list(scores.columns[row >= 0.7]) for row in scores.to_numpy()]
    by_hand = np.mean(
        [
            2 * len(set(a) & set(b)) / (len(a) + len(b)) if a or b else 1
            for a, b in zip(sets, found, strict=True)
        ]
    )
    assert metrics.row_f1([" ".join(s) or "nocall" for s in sets], found) == pytest.approx(by_hand)
    labels = label_table(table.explode("label"))
    assert CallFilter(threshold=0.7).f1(scores, labels) == pytest.approx(by_hand)


def test_average_precision_takes_a_whole_files_best_row_and_spares_secondaries():
    values = [[0.1, 0], [0.6, 0], [0.7, 0], [0.2, 0], [0.9, 0], [0.9, 0]]
    scores = score_table(values, ["owl", "wren"], ["a", "b", "c"])
    table = pd.DataFrame(
        {
            "path": list("abc"),
            "label": ["owl", "crow", "crow"],
            "secondary_labels": [None, None, "owl"],
        }
    )
    precision = metrics.species_average_precision(table, scores)
    assert precision["owl"] == 0.5 and np.isnan(precision["wren"])
    with pytest.raises(InputError, match=r"starts at 5000 s, but it is only 10\.0 s long"):
        metrics.species_average_precision(table.assign(start=5000, end=6000), scores)
