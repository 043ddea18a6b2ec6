import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

from kagkeras.errors import InputError
from kagkeras.metrics import event_average_precision

COLUMNS = ["path", "time", "event"]


def table(*rows):
    return pd.DataFrame(rows, columns=[*COLUMNS, "score"][: len(rows[0])])


def by_the_rules(truth, found, tolerance):
    """One class and one tolerance, in plain loops."""
    free, hits = list(truth[["path", "time"]].itertuples(index=False)), []
    found = found.sort_values("score", ascending=False, kind="stable")
    for row in found.itertuples():
        near = [e for e in free if e.path == row.path and abs(e.time - row.time) < tolerance]
        hits.append(bool(near))
        if near:
            free.remove(min(near, key=lambda e: (abs(e.time - row.time), e.time)))
    return (
        average_precision_score(hits, found["score"]) * sum(hits) / len(truth) if any(hits) else 0
    )


@pytest.mark.parametrize("seed", range(15))
def test_it_equals_the_rules_spelled_out(seed):
    rng = np.random.default_rng(seed)

    def draw(count):
        return pd.DataFrame(
            {
                "path": rng.choice(["a", "b"], count),
                "time": rng.integers(0, 80, count) / 8,
                "event": rng.choice(["pass", "shot"], count),
                "score": rng.integers(0, 12, count) / 12,
            }
        )

    truth, found, limits = draw(30), draw(60), {"pass": [0.125, 0.25], "shot": [0.3, 0.5, 1]}
    bounds = table(*[("a", t, e) for t, e in [(1, "start"), (4, "end"), (6, "Start"), (9, "END")]])
    counted = found[
        (found["path"] == "b") | found["time"].between(1, 4) | found["time"].between(6, 9)
    ]
    expected = [
        np.mean(
            [
                by_the_rules(truth[truth["event"] == e], counted[counted["event"] == e], t)
                for t in ts
            ]
        )
        for e, ts in limits.items()
    ]
    result = event_average_precision(pd.concat([bounds, truth]), found, limits)
    assert result == pytest.approx(np.mean(expected), abs=1e-12)


def test_an_unpredicted_class_counts_as_0_and_an_empty_video_holds_false_alarms():
    truth = table(("a", "0:01", "pass"), ("a", "2,0", "shot"), ("b", None, "none"))
    found = table(
        ("a", 1.0, "pass", 0.5), ("a", 2.0, "foul", 0.9), ("unlabelled", 1.0, "pass", 0.9)
    )
    assert event_average_precision(truth, found) == 0.5
    assert event_average_precision(truth, found.replace({"unlabelled": "b"})) == 0.25
    assert event_average_precision(truth, found[:0]) == 0


@pytest.mark.parametrize(
    ("truth", "found", "limits", "message"),
    [
        ([("a", 1, "start"), ("a", 2, "x")], ("a", 1, "x", 1), [1], "truth: a has 1 'start' and 0"),
        ([("a", 1, "end"), ("a", 2, "start"), ("a", 2, "x")], ("a", 1, "x", 1), [1], "row 0"),
        ([("a", None, "x")], ("a", 1, "x", 1), [1], "'time' is blank in row 0"),
        ([("a", 1, "x")], ("/data/a", 1, "x", 1), [1], "predictions: no path"),
        ([("a", 1, "x")], ("a", 1, "X", 1), [1], "differ only in case"),
        ([("a", 1, "x")], ("a", 1, "x", np.nan), [1], "'score' is blank"),
        ([("a", 1, "x")], ("a", 1, "x", 1), {"y": [1]}, "no entry for 'x'"),
        ([("a", 1, "x")], ("a", 1, "x", 1), [], "tolerances must be"),
    ],
)
def test_bad_input_is_named(truth, found, limits, message):
    with pytest.raises(InputError, match=message):
        event_average_precision(table(*truth), table(found), limits)
