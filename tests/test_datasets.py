from pathlib import Path

import kagkeras


def test_leaves_are_seeded_and_never_overwrite(tmp_path):
    first = kagkeras.datasets.make_leaves(tmp_path, 12, noise=0.5, size=40, random_state=0)
    content = [Path(path).read_bytes() for path in first["path"]]
    second = kagkeras.datasets.make_leaves(tmp_path, 12, noise=0.5, size=40, random_state=0)
    assert len(set(content)) == 12 and not set(first["path"]) & set(second["path"])
    assert [Path(path).read_bytes() for path in second["path"]] == content
    assert (first["label"] != first["true_label"]).sum() == 6
    assert first["true_label"].value_counts().tolist() == [3, 3, 3, 3]
    assert kagkeras.read_image(first["path"][0]).shape == (40, 40, 3)
