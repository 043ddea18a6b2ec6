import numpy as np
import pandas as pd
import pytest
from PIL import Image

import kagkeras
from kagkeras import plots


def test_the_confusion_matrix_counts():
    axes = plots.confusion(["a", "a", "a", "$b$", "a"], ["a", "a", "$b$", "$b$", None]).axes[0]
    assert [text.get_text() for text in axes.texts] == ["1", "1", "2"]
    np.testing.assert_allclose(axes.images[0].get_array(), [[1, 0], [1 / 3, 2 / 3]])


def test_the_activation_map_lights_the_evidence(classifier, tmp_path):
    halves = np.hstack(
        [np.full((32, 16, 3), tint, "uint8") for tint in ((170, 90, 60), (70, 160, 70))]
    )
    Image.fromarray(halves).save(tmp_path / "halves.png")
    paint = plots.leaves.evidence_painter(classifier)
    lit = paint(str(tmp_path / "halves.png"), "blight").mean(axis=(0, 2)) - paint(
        str(tmp_path / "halves.png"), "healthy"
    ).mean(axis=(0, 2))
    assert lit[20] > 20 and lit[-20] < -20


def test_the_curves_show_the_models_own_figures(matcher, sightings, detector, recordings):
    known, new, threshold = plots.known_against_new(matcher, sightings).axes[0].lines
    level, answers = matcher.postprocessor_.threshold, matcher.predict(sightings)
    strangers = ~sightings["individual"].isin(matcher.classes_).to_numpy()
    assert threshold.get_xdata()[0] == level
    right = (answers == sightings["individual"])[~strangers].mean()
    assert np.interp(level, *known.get_data()) == pytest.approx(right, abs=0.05)
    assert np.interp(level, *new.get_data()) == pytest.approx(
        (answers[strangers] == "new_individual").mean(), abs=0.1
    )
    table = recordings[:6].assign(label=["clicker", "clicker", *recordings["label"][2:6]])
    widths = [bar.get_width() for bar in plots.precision_recall(detector, table).axes[0].patches]
    assert widths == pytest.approx([0.5, 1, 1, 2 / 3])


def test_the_timeline_keeps_a_lone_peak_of_a_long_video():
    index = pd.MultiIndex.from_product([["a.mp4"], np.arange(100_000) / 25], names=["path", "time"])
    scores = pd.DataFrame({"kick": np.arange(100_000) == 5001}, index, dtype="float32")
    truth = pd.DataFrame(
        {"path": "a.mp4", "time": ["3:20", "0", "999"], "event": ["kick", "start", "end"]}
    )
    figure = plots.timeline(scores, kagkeras.PeakPicker().apply(scores), truth)
    assert [line.get_xdata().tolist() for line in figure.axes[0].lines] == [[200], [200.04]]
    assert figure.axes[0].collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(0.8)
    assert figure._repr_png_().startswith(b"\x89PNG")
