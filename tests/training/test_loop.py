import pickle
import signal

import numpy as np
import pytest
from sklearn.base import clone

import kagkeras
from kagkeras.backend import keras
from kagkeras.errors import InputError, TrainingError
from kagkeras.training.optimizers import make_optimizer
from tests.helpers import B0, run_python, same_weights, tiny_backbone, tiny_classifier


class Watcher(keras.callbacks.Callback):
    """Notes each epoch's end, and can interrupt the fit there."""

    def __init__(self, interrupt_at=None):
        super().__init__()
        self.interrupt_at, self.epochs, self.weights = interrupt_at, [], []

    def on_epoch_end(self, epoch, logs):
        self.epochs.append(epoch)
        self.weights.append(self.model.get_weights())
        self.optimizer = self.model.optimizer
        self.policy = self.model.layers[1].layers[1].dtype_policy.name
        if epoch == self.interrupt_at:
            raise KeyboardInterrupt


def test_the_rate_rises_in_a_line_and_falls_on_a_cosine():
    schedule = kagkeras.WarmupCosine(warmup=0.2, start=0.1, end=0.01).build(2.0, 100)
    rates = [float(schedule(step)) for step in (0, 10, 20, 60, 100)]
    assert rates == pytest.approx([0.2, 1.1, 2.0, 1.01, 0.02], rel=1e-4)


def test_step_decay_holds_each_level_for_its_share_of_the_run():
    schedule = kagkeras.StepDecay().build(1e-3, 160)
    rates = [float(schedule(step)) for step in (0, 109, 110, 139, 140)]
    assert rates == pytest.approx([1e-3, 1e-3, 1.5e-4, 1.5e-4, 3e-5])


def test_weight_decay_spares_biases():
    kernel, bias = keras.Variable(np.ones((2, 2), "f")), keras.Variable(np.ones(2, "f"))
    plain = {"steps": 1, "accumulation_steps": 1, "ema": 0, "policy": "float32"}
    optimizer = make_optimizer([kernel, bias], learning_rate=1.0, weight_decay=0.1, **plain)
    optimizer.apply([keras.ops.zeros((2, 2)), keras.ops.zeros(2)])
    assert kernel.numpy() == pytest.approx(0.9) and bias.numpy() == pytest.approx(1)


def test_accumulated_batches_equal_one_large_batch(photos):
    params = {"dropout": 0, "schedule": None, "learning_rate": 1e-3}
    large = tiny_classifier(batch_size=6, **params).fit(photos)
    small = tiny_classifier(batch_size=2, accumulation_steps=3, **params).fit(photos)
    start, first, second = (
        m.get_weights()[0] for m in (large.backbone, large.model_, small.model_)
    )
    assert np.abs(first - second).mean() < 0.02 * np.abs(first - start).mean()
    rates = tiny_classifier(accumulation_steps=3, epochs=4).fit(photos).history_["learning_rate"]
    assert rates.is_monotonic_decreasing and rates.is_unique
    with pytest.raises(InputError, match="accumulation_steps=50 is more than the 18 batches"):
        tiny_classifier(accumulation_steps=50).fit(photos)


def test_ema_is_the_moving_average_of_an_unchanged_run(photos):
    raw, averaged = Watcher(), Watcher()
    one_step_epochs = {"batch_size": 48, "epochs": 8}
    tiny_classifier(callbacks=[raw], **one_step_epochs).fit(photos)
    model = tiny_classifier(callbacks=[averaged], ema=0.5, **one_step_epochs).fit(photos)
    expected = raw.weights[0][0]
    for weights in raw.weights[1:]:
        expected = 0.75 * expected + 0.25 * weights[0]
    np.testing.assert_allclose(model.model_.get_weights()[0], expected, atol=1e-6)
    np.testing.assert_allclose(averaged.weights[-1][0], expected, atol=1e-6)


@pytest.mark.parametrize("precision", ["mixed_bfloat16", "mixed_float16"])
def test_mixed_precision_learns_and_leaves_a_float32_model(photos, new_photos, precision):
    watcher = Watcher()
    model = tiny_classifier(precision=precision, callbacks=[watcher], ema=0.1).fit(photos)
    assert model.score(new_photos) > 0.9 and watcher.policy == precision
    scaled = isinstance(watcher.optimizer, keras.optimizers.LossScaleOptimizer)
    assert scaled == (precision == "mixed_float16")
    assert model.model_.layers[1].layers[1].dtype_policy.name == "float32"


def test_frozen_parts_stay_and_the_fast_trunk_trains_as_keras_does(photos, monkeypatch):
    params = {"backbone": B0, "image_size": 32, "epochs": 1, "learning_rate": 1e-4}
    model = tiny_classifier(frozen_stages=6, **params).fit(photos)
    changed = {
        weight.path
        for layer in kagkeras.nn.backbones.load_backbone(B0).model().layers[1:]
        for weight, trained in zip(
            layer.weights, model.model_.get_layer(layer.name).weights, strict=True
        )
        if not np.array_equal(weight.numpy(), trained.numpy())
    }
    assert {path.split("/")[0] for path in changed} == {
        *("blocks_6_0_conv_pw", "blocks_6_0_se", "blocks_6_0_conv_pwl", "conv_head")
    }
    assert not [path for path in changed if path.endswith(("mean", "variance"))]
    monkeypatch.setattr("kagkeras.training.loop.compile_for_cpu", lambda *_: None)
    in_keras = tiny_classifier(frozen_stages=6, **params).fit(photos)
    np.testing.assert_allclose(in_keras.history_["loss"], model.history_["loss"], rtol=1e-2)
    with pytest.raises(InputError, match="frozen_stages must be at most 7"):
        tiny_classifier(frozen_stages=8, **params).fit(photos)


@pytest.mark.parametrize("frozen", [True, False])
def test_batch_norm_statistics_move_only_if_allowed(photos, frozen):
    backbone = tiny_backbone(keras.layers.BatchNormalization())
    model = tiny_classifier(backbone=backbone, freeze_batch_norm=frozen).fit(photos)
    assert (model.model_.layers[1].layers[-1].moving_mean.numpy() == 0).all() == frozen


def test_a_nan_loss_stops_the_fit(photos):
    with pytest.raises(TrainingError, match=r"loss became (nan|inf) in epoch 1.*learning_rate"):
        tiny_classifier(learning_rate=1e30).fit(photos)


def test_keras_callbacks_see_the_whole_model_and_can_stop_it(photos, new_photos, tmp_path):
    callbacks = [
        keras.callbacks.EarlyStopping(
            "val_loss", min_delta=9, patience=1, restore_best_weights=True
        ),
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
        keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras"),
        keras.callbacks.LearningRateScheduler(lambda epoch: 0.01 / (1 + epoch)),
    ]
    model = tiny_classifier(epochs=9, frozen_stages=1, schedule=None, callbacks=callbacks)
    model.fit(photos, validation=new_photos)
    assert model.history_["learning_rate"].tolist() == pytest.approx([0.01, 0.005])
    assert {"accuracy", "val_loss", "val_accuracy"} < set(model.history_)
    assert same_weights(keras.saving.load_model(tmp_path / "1.keras"), model.model_)
    model.save(tmp_path / "model")
    assert kagkeras.load(tmp_path / "model").callbacks is None
    assert pickle.loads(pickle.dumps(model)).callbacks is None
    with pytest.raises(InputError, match="pass schedule=None"):
        clone(model).set_params(schedule=kagkeras.WarmupCosine()).fit(photos)
    (tmp_path / "log.csv").unlink()
    assert model.fit(photos, validation=new_photos).callbacks and (tmp_path / "log.csv").exists()


def test_a_killed_fit_resumes_and_ends_as_an_unbroken_one(photos, tmp_path):
    photos.to_pickle(tmp_path / "table")
    code = """
        import os, signal, sys
        from tests.helpers import *
        def kill(epoch, logs):
            if epoch == 2:
                os.kill(os.getpid(), signal.SIGKILL)
        killer = keras.callbacks.LambdaCallback(on_epoch_begin=kill)
        model = tiny_classifier(epochs=4, ema=0.2, accumulation_steps=4, callbacks=[killer])
        model.set_params(checkpoint_dir=sys.argv[1]).fit(pd.read_pickle(sys.argv[2]))
    """
    folder, watcher = tmp_path / "checkpoints", Watcher()
    assert run_python(code, folder, tmp_path / "table", check=False).returncode == -signal.SIGKILL
    params = {"epochs": 4, "ema": 0.2, "accumulation_steps": 4}
    resumed = tiny_classifier(checkpoint_dir=folder, callbacks=[watcher], **params).fit(photos)
    unbroken = tiny_classifier(**params).fit(photos)
    assert watcher.epochs == [2, 3] and not list(folder.iterdir())
    assert same_weights(resumed.model_, unbroken.model_)
    assert resumed.history_.equals(unbroken.history_)


def test_only_the_same_data_and_parameters_resume(photos, tmp_path):
    def epochs_run(table, interrupt_at=None, **params):
        watcher = Watcher(interrupt_at)
        model = tiny_classifier(checkpoint_dir=tmp_path, callbacks=[watcher], random_state=None)
        model.set_params(epochs=2, **params).fit(table)
        assert len(model.history_) == 2
        return watcher.epochs

    with pytest.raises(KeyboardInterrupt):
        epochs_run(photos, interrupt_at=1)
    assert epochs_run(photos, dropout=0.3) == [0, 1]
    assert epochs_run(photos.assign(label=photos["label"].to_numpy()[::-1])) == [0, 1]
    assert epochs_run(photos) == []


@pytest.mark.parametrize("validated", [False, True])
def test_the_weights_end_as_the_mean_of_the_best_or_last_epochs(photos, new_photos, validated):
    seen = []

    class Keeper(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs):
            seen.append(self.model.get_weights())

    # Wrong labels make the first epochs the best ones.
    wrong = new_photos.assign(label=np.roll(new_photos["label"], 1)) if validated else None
    model = tiny_classifier(epochs=4, average_epochs=2, callbacks=[Keeper()])
    model.fit(photos, validation=wrong)
    best = np.argsort(model.history_["val_loss"].to_numpy())[:2] if validated else [2, 3]
    assert (0 in best) == validated
    for weight, *values in zip(model.model_.get_weights(), *(seen[e] for e in best), strict=True):
        np.testing.assert_allclose(weight, np.mean(values, axis=0), rtol=1e-5, atol=1e-7)
