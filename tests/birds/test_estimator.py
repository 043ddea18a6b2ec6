import copy
import functools
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

import kagkeras
from kagkeras.backend import keras, tf
from kagkeras.birds.ears import Ear
from kagkeras.birds.labels import label_table, spans_by_file
from kagkeras.birds.samples import CallSamples, Listener
from kagkeras.errors import InputError, KagkerasError, WeightsError
from kagkeras.media import audio, audio_cache
from tests.helpers import B0, ROOT, run_python, same_weights
from tests.sounds import RATE, easy_recordings, record, tiny_detector

SCENE = [("nocall", 15), ("whistler", 10), ("nocall", 20), ("clicker", 7.5)]


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return record(tmp_path_factory.mktemp("scene") / "scene.wav", SCENE)


def assert_hears_the_scene(model, scene):
    found = set(model.predict(scene)[["start", "label"]].itertuples(index=False, name=None))
    sure = {(15, "whistler"), (20, "whistler"), (45, "clicker"), (50, "clicker")}
    assert sure <= found <= sure | {(10, "whistler"), (25, "whistler"), (40, "clicker")}


@pytest.mark.parametrize("one_pass", [True, False])
def test_calls_are_found_at_their_times(detector, scene, one_pass):
    model = copy.copy(detector).set_params(one_pass=one_pass)
    assert_hears_the_scene(model, scene)
    assert model.predict_scores(scene).index[-1] == (scene, 50, 52.5)


def test_scores_dont_depend_on_the_block_size(detector, scene, monkeypatch):
    whole = detector.predict_scores(scene)
    monkeypatch.setattr(
        audio, "AudioReader", functools.partial(audio.AudioReader, block_seconds=0.3)
    )
    np.testing.assert_allclose(detector.predict_scores(scene), whole, atol=1e-5)


def test_silence_and_very_short_files(detector, tmp_path):
    soundfile.write(tmp_path / "silent.wav", np.zeros(7 * RATE), RATE)
    short = record(tmp_path / "short.wav", [("clicker", 1.25)])
    scores = detector.predict_scores(
        [tmp_path / "silent.wav", short, record(tmp_path / "tick.wav", [("", 0.01)])]
    )
    assert np.isfinite(scores).all().all()
    assert scores.index.get_level_values("end").tolist() == [5, 7, 1.25, 0.01]
    assert detector.predict([tmp_path / "silent.wav", short])["label"].tolist() == ["clicker"]


def test_a_skipped_file_is_not_a_silent_one(detector):
    with pytest.warns(UserWarning, match="gone.wav"):
        found = copy.copy(detector).set_params(on_error="skip").predict("gone.wav")
    assert found[["path", "label"]].values.tolist() == [["gone.wav", None]]


def test_timed_labels_of_one_species_with_the_mel_front_end(tmp_path, scene, monkeypatch):
    monkeypatch.setattr(audio_cache, "_BUDGET_BYTES", 0)
    paths = [record(tmp_path / f"{i}.wav", [("", 12), ("whistler", 4)] * 3, i) for i in range(5)]
    table = pd.DataFrame(
        [(p, s, s + 4, 7) for p in paths for s in (12, 28, 44)],
        columns=["path", "start", "end", "label"],
    )
    with pytest.raises(InputError, match="exhaustive=True"):
        tiny_detector().fit(table)
    model = tiny_detector(exhaustive=True, front_end=kagkeras.Mel(), epochs=5).fit(table)
    found = model.predict(record(tmp_path / "new.wav", SCENE[:3]))
    assert {15, 20} <= set(found["start"]) <= {10, 15, 20, 25} and found["label"].dtype == int
    model.score(table)
    with pytest.raises(InputError, match=r"fit saw the label 7 .*GroupedKFold"):
        model.score(table[1:])


def test_other_spans_of_a_training_file_can_be_scored(recordings, scene):
    timed = pd.DataFrame(
        {"path": scene, "start": [15, 45], "end": [25, 50], "label": ["whistler", "clicker"]}
    )
    model = tiny_detector(epochs=2).fit(pd.concat([recordings, timed[:1]]))
    assert model.score(timed[1:]) == 1


def draws(table, **options):
    """Windows as raw sound, with their truth."""
    sound = audio_cache.AudioCache(audio.AudioReader(RATE))
    for path in table["path"]:
        sound.keep(*sound.check(path))
    files = spans_by_file(label_table(table), np.unique(table["label"].to_numpy(object)))
    listener = Listener(sound, Ear(RATE, 5, iter, None), on_grid=False)
    samples = CallSamples(files=files, listener=listener, steps=5, **options)
    rng = np.random.default_rng(0)
    return [samples.draw(i % len(samples), rng) for i in range(10 * len(samples))]


def test_first_seconds_and_balance(tmp_path):
    paths = [record(tmp_path / f"{i}.wav", [("", 20), ("whistler", 20)], i) for i in range(10)]
    table = pd.DataFrame({"path": paths, "label": ["rare"] + ["common"] * 9})
    plain, even = draws(table), draws(table, first_seconds=20, balance=1)
    assert max(x.max() for x, _ in even) < 0.05 < max(x.max() for x, _ in plain)
    shares = [np.mean([y[0, 1] > 0 for _, y in part]) for part in (plain, even)]
    assert shares == pytest.approx([0.1, 0.5], abs=0.05)


def test_padding_doesnt_give_away_a_species_whose_files_are_short(tmp_path):
    paths = [record(tmp_path / f"{i}.wav", [("", 2 if i < 5 else 9)], i) for i in range(10)]
    found = draws(pd.DataFrame({"path": paths, "label": ["brief"] * 5 + ["long"] * 5}))
    looped = [np.array_equal(x[:RATE], x[2 * RATE : 3 * RATE]) for x, y in found if y[0, 1] > 0]
    assert 0.35 < np.mean(looped) < 0.65
    assert min(x[-RATE:].std() for x, _ in found) > 0.002


def test_the_training_rows_serve_as_occurrences_only_on_request(recordings, scene, tmp_path):
    table = recordings.assign(latitude=50, longitude=0, date=pd.Timestamp("2024-05-01"))
    model = tiny_detector().fit(table)
    assert "occurrences" not in model.learned_
    far = pd.DataFrame({"path": [scene], "latitude": -40, "longitude": 170, "date": "2025-05-01"})
    assert len(model.predict(far)) >= 4
    model.set_params(postprocessor__occurrences="training", postprocessor__floor=0)
    model.fit(table).save(tmp_path / "m")
    model = kagkeras.load(tmp_path / "m")
    assert (
        model.predict(far).empty and len(model.predict(far.assign(latitude=50, longitude=1))) >= 4
    )
    assert model.tune(table[:9]).score(table[9:18]) > 0.8
    with pytest.raises(InputError, match="needs latitude and longitude"):
        tiny_detector(postprocessor=kagkeras.CallFilter(occurrences="training")).fit(recordings)


def test_a_fit_interrupted_in_its_last_phase_resumes(detector, recordings, tmp_path):
    epochs = []

    def interrupt(epoch, logs):
        epochs.append(epoch)
        if len(epochs) == 3:
            raise KeyboardInterrupt

    watcher = keras.callbacks.LambdaCallback(on_epoch_begin=interrupt)
    model = tiny_detector(checkpoint_dir=tmp_path, callbacks=[watcher])
    with pytest.raises(KeyboardInterrupt):
        model.fit(recordings)
    assert same_weights(model.fit(recordings).model_, detector.model_)
    assert len(epochs) == 4 and not list(tmp_path.iterdir())
    assert model.postprocessor_.threshold == detector.postprocessor_.threshold


def test_the_recipes_settings_on_efficientnet_export_a_waveform_model(recordings, scene, tmp_path):
    recipe = {"schedule": kagkeras.StepDecay(), "one_pass": False, "sharpness": 0.01, "holdout": 0}
    model = tiny_detector(backbone=B0, frozen_stages=6, epochs=2, learning_rate=3e-4, **recipe)
    model.fit(recordings[:16]).export(tmp_path / "export")
    np.save(tmp_path / "sound", np.concatenate(list(audio.AudioReader(32_000).blocks(scene))))
    code = """
        import json, sys, numpy as np, tensorflow as tf
        saved = tf.saved_model.load(sys.argv[1] + "/export")
        result = saved.signatures["serving_default"](waveform=np.load(sys.argv[1] + "/sound.npy"))
        assert "kagkeras" not in sys.modules and result["classes"][0] == "clicker"
        print(json.dumps(result["scores"].numpy().tolist()))
    """
    expected = model.predict_scores(scene)
    assert expected.std().max() > 0.02
    np.testing.assert_allclose(json.loads(run_python(code, tmp_path).stdout), expected, atol=1e-3)


class Embedder(tf.Module):
    """Stands in for a pretrained model: how peaked the sound is, in time and in level."""

    def __init__(self, samples):
        self.weights = tf.Variable(np.random.default_rng(0).normal(size=(3, 16)), dtype="float32")
        self.serve = tf.function(
            self.embed, input_signature=[tf.TensorSpec((1, samples), name="inputs")]
        )

    def embed(self, sound):
        level = tf.math.log(tf.reduce_mean(tf.reshape(sound, (1, 400, -1)) ** 2, axis=2) + 1e-9)
        summary = [tf.reduce_max(level, 1), tf.reduce_mean(level, 1), tf.reduce_min(level, 1)]
        return {"embedding": tf.tanh((tf.stack(summary, 1) + 9) / 8 @ self.weights)}


def test_a_saved_model_embedder_is_kept_by_path_and_hash(recordings, scene, tmp_path):
    perch = Embedder(160_000)
    tf.saved_model.save(perch, tmp_path / "perch", perch.serve)
    model = tiny_detector(backbone=tmp_path / "perch", epochs=6).fit(recordings)
    assert_hears_the_scene(model, scene)
    model.save(tmp_path / "model")
    model.export(tmp_path / "export")
    sound = np.concatenate(list(audio.AudioReader(32_000).blocks(scene)))
    saved = tf.saved_model.load(tmp_path / "export")
    exported = saved.serve(sound)["scores"]
    np.testing.assert_allclose(exported, model.predict_scores(scene), atol=1e-3)
    shutil.move(tmp_path / "perch", tmp_path / "moved")
    loaded = kagkeras.load(tmp_path / "model")
    with pytest.raises(WeightsError, match="If it has moved"):
        loaded.predict(scene)
    assert_hears_the_scene(loaded.set_params(backbone=tmp_path / "moved"), scene)
    perch.weights.assign(perch.weights + 1)
    tf.saved_model.save(perch, tmp_path / "moved", perch.serve)
    with pytest.raises(WeightsError, match="not the embedder that the model was fitted on"):
        loaded.predict(scene)


def test_a_tflite_embedder_works_at_its_own_rate_and_cant_be_exported(recordings, scene, tmp_path):
    birdnet = Embedder(144_000)
    weights = birdnet.weights = tf.constant(birdnet.weights)

    @tf.function(input_signature=birdnet.serve.input_signature)
    def classify(sound):
        return birdnet.embed(sound)["embedding"] @ tf.transpose(weights)

    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [classify.get_concrete_function()], birdnet
    )
    (tmp_path / "birdnet.tflite").write_bytes(converter.convert())
    model = tiny_detector(backbone=str(tmp_path / "birdnet.tflite"), epochs=6).fit(recordings)
    assert model.model_.input_shape == (None, 16)
    assert model.score(easy_recordings(tmp_path, 9, seed=1)) == 1
    assert model.predict_scores(scene).index[-1] == (scene, 50, 52.5)
    with pytest.raises(KagkerasError, match="TFLite model, which can't go into a SavedModel"):
        model.export(tmp_path / "export")
    (tmp_path / "other.tflite").write_text("not a model")
    with pytest.raises(WeightsError, match="can't be loaded as an embedder"):
        tiny_detector(backbone=tmp_path / "other.tflite").fit(recordings)


def test_a_file_of_format_1_still_opens_whole(tmp_path):
    model = kagkeras.load(ROOT / "tests/data/format_1_birds.kagkeras")
    expected = json.loads((ROOT / "tests/data/format_1_birds.json").read_text())
    found = model.predict(easy_recordings(tmp_path, 3, seed=1))
    assert found["label"].tolist() == ["clicker", "whistler"]
    np.testing.assert_allclose(found["score"], expected, atol=1e-3)


def test_timed_calls_without_background_get_a_warning(detector, recordings):
    calls = recordings[recordings["label"] != "nocall"].assign(start=0, end=5)
    with pytest.warns(UserWarning, match="expect false alarms"):
        copy.copy(detector).tune(calls)


def test_a_bad_date_is_refused_before_any_listening(detector):
    with pytest.raises(InputError, match="row 0 has '03/05/2024'"):
        detector.predict(pd.DataFrame({"path": ["gone.wav"], "date": "03/05/2024"}))
