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
