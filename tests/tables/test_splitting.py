import numpy as np
import pandas as pd
import pytest

from kagkeras import GroupedKFold
from kagkeras.errors import InputError
from kagkeras.tables.splitting import hold_out


@pytest.mark.parametrize("seed", range(25))
def test_no_file_or_group_is_on_both_sides(seed):
    rng = np.random.default_rng(seed)
    files = rng.integers(0, 150, 80)
    table = pd.DataFrame(
        {
            "path": [rng.choice(["", "./"]) + f"{file}.jpg" for file in files],
            "group": np.where(rng.random(80) < 0.3, np.nan, rng.integers(0, 30, 80)),
            "label": rng.integers(0, 4, 80),
        }
    )
    splits = list(GroupedKFold(4, random_state=seed).split(table))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(80))
    for train, test in splits:
        assert len(test) and len(train) + len(test) == 80
        assert not set(files[train]) & set(files[test])
        assert not set(table["group"][train].dropna()) & set(table["group"][test].dropna())


def test_classes_are_spread_evenly():
    labels = np.repeat(["common", "rare", "rarer"], [80, 15, 5])
    for _, test in GroupedKFold(5).split([f"{i}.jpg" for i in range(100)], labels):
        assert np.unique(labels[test], return_counts=True)[1].tolist() == [16, 3, 1]


def test_groups_come_from_a_named_column_or_an_argument():
    table = pd.DataFrame({"path": list("abcd"), "farm": list("xyxy")})
    by_column = GroupedKFold(2, group_column="farm").split(table)
    by_argument = GroupedKFold(2).split(table, groups=table["farm"])
    for splits in (by_column, by_argument):
        assert sorted(test.tolist() for _, test in splits) == [[0, 2], [1, 3]]
    with pytest.raises(InputError, match="named 'group'; its columns are 'path', 'Group'"):
        list(GroupedKFold(2).split(table.rename(columns={"farm": "Group"})))
    with pytest.raises(InputError, match="named 'field'"):
        list(GroupedKFold(2, group_column="field").split(table))
    with pytest.raises(InputError, match=r"n_splits=3 .* X has 2"):
        list(GroupedKFold(3, group_column="farm").split(table))


@pytest.mark.parametrize("seed", range(15))
def test_a_hold_out_keeps_groups_whole_and_leaves_every_class_to_train_on(seed):
    rng = np.random.default_rng(seed)
    labels = np.r_[rng.integers(0, 4, 99), 9]
    table = pd.DataFrame(
        {"path": list(map(str, range(100))), "label": labels, "group": rng.integers(0, 30, 100)}
    )
    held = hold_out(table, "group", 0.2, seed)
    assert 0.12 < held.mean() < 0.28 and set(labels[~held]) == set(labels)
    assert not set(table["group"][held]) & set(table["group"][~held])
    assert (
        not hold_out(table, "group", 0, seed).any()
        and not hold_out(table[:1], "group", 0.2, seed).any()
    )


def two_years(count, seed):
    rng = np.random.default_rng(seed)
    source = rng.choice(["2019", "2020"], count, p=[0.2, 0.8])
    label = np.where(source == "2019", rng.integers(2, size=count), rng.integers(5, size=count))
    return pd.DataFrame(
        {"path": [f"{i}.jpg" for i in range(count)], "label": label, "source": source}
    )


@pytest.mark.parametrize("seed", range(3))
def test_folds_are_stratified_within_each_source_and_one_can_be_kept_for_training(seed):
    table = two_years(400, seed)
    counts = pd.crosstab([table["source"], table["label"]], GroupedKFold().folds(table))
    assert (np.ptp(counts.to_numpy(), axis=1) <= 1).all()
    old = np.flatnonzero(table["source"] == "2019")
    splits = list(GroupedKFold(train_only=[2019]).split(table))
    assert all(set(old) <= set(train) for train, _ in splits)
    assert sum(len(test) for _, test in splits) == len(table) - len(old)
    with pytest.raises(InputError, match="train_only names 2018"):
        GroupedKFold(train_only=[2018]).folds(table)


@pytest.mark.parametrize("seed", range(4))
def test_folds_are_evened_out_without_changing_what_they_hold(seed):
    table, splitter = two_years(3000, seed), GroupedKFold(train_only=["2019"])
    table["group"] = np.where(table.index < 600, table.index // 2, None)
    folds = splitter.folds(table)
    correct = np.random.default_rng(seed).random(3000) < 0.86 + 0.02 * folds
    even, tested = splitter.balanced(table, folds, correct[folds >= 0]), folds >= 0
    before, after = (
        np.ptp(pd.Series(correct[tested]).groupby(f[tested]).mean()) for f in (folds, even)
    )
    assert before > 0.04 and after <= 0.004 and (even[~tested] == -1).all()
    assert (even[:600:2] == even[1:600:2]).all()
    np.testing.assert_array_equal(np.bincount(even + 1), np.bincount(folds + 1))
