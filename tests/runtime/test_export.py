import json

import numpy as np
import pytest
from PIL import Image

import kagkeras
from kagkeras.errors import InputError
from kagkeras.media.images import resize
from tests.helpers import B0, run_python, tiny_classifier


def test_the_saved_model_gives_the_same_scores_without_kagkeras(tmp_path):
    table = kagkeras.datasets.make_leaves(tmp_path / "photos", 32, size=96, random_state=0)
    model = tiny_classifier(backbone=B0, image_size=64, frozen_stages=6, learning_rate=3e-4, tta=3)
    model.fit(table).export(tmp_path / "export")
    paths = []
    for source, shape in zip(
        table["path"], [(64, 64), (150, 97), (40, 50), (30, 200)], strict=False
    ):
        paths.append(tmp_path / f"{len(paths)}.png")
        Image.fromarray(resize(kagkeras.read_image(source), *shape)).save(paths[-1])
    code = """
        import json, sys, numpy as np, tensorflow as tf
        from PIL import Image
        saved = tf.saved_model.load(sys.argv[1])
        serve = saved.signatures["serving_default"]
        outputs = [serve(images=np.array(Image.open(path))[None]) for path in sys.argv[2:]]
        assert "kagkeras" not in sys.modules
        classes = [name.decode() for name in outputs[0]["classes"].numpy()]
        print(json.dumps([classes, [o["scores"].numpy()[0].tolist() for o in outputs]]))
    """
    classes, scores = json.loads(run_python(code, tmp_path / "export", *paths).stdout)
    expected = model.predict_scores(paths)
    assert classes == list(expected.columns) and expected.std().max() > 0.05
    np.testing.assert_allclose(scores[0], expected.iloc[0], atol=1e-4)
    np.testing.assert_allclose(scores, expected, atol=1e-2)


def test_export_replaces_only_an_earlier_export(classifier, tmp_path):
    classifier.export(tmp_path)
    classifier.export(tmp_path)
    (tmp_path / "thesis.txt").write_text("years of work")
    for target in (tmp_path, tmp_path / "thesis.txt"):
        with pytest.raises(InputError, match="something other than a SavedModel"):
            classifier.export(target)
    assert (tmp_path / "thesis.txt").read_text() == "years of work"
