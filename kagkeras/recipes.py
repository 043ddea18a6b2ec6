"""Five published solutions, each as an unfitted `Ensemble` built from public parameters.

Every recipe takes `Ensemble`'s keywords, and any other goes to all of its members, so that it can
run small: ``cassava_16th(backbone="resnet18", epochs=2, image_size=128, cv=2)``.
At full size they need a GPU. The manual marks the values that the authors did not publish.
"""

from typing import Any

import kagkeras
from kagkeras.ensemble.estimator import Ensemble
from kagkeras.losses import BiTemperedLoss
from kagkeras.settings import FLAG

__all__ = ["birdclef_49th", "cassava_7th", "cassava_16th", "dfl_6th", "happywhale_14th"]

_WHOLE_NETWORK: dict[str, Any] = {
    "frozen_stages": 0,
    "freeze_batch_norm": False,
    "freeze_depthwise": False,
}
_ENSEMBLES_OWN = ("weights", "normalise", "postprocessor", "n_jobs", "random_state")
_B3, _B4 = "tf_efficientnet_b3.ns_jft_in1k", "tf_efficientnet_b4.ns_jft_in1k"
_SE_RESNEXT_101, _VIT = "seresnext101_32x4d.gluon_in1k", "vit_base_patch16_384.orig_in21k_ft_in1k"
_PASSES = (0.15, 0.2, 0.25, 0.3, 0.35)
DFL_TOLERANCES = {"challenge": (0.3, 0.4, 0.5, 0.6, 0.7), None: _PASSES}


def cassava_7th(*, distill: bool = False, cv: Any = 5, **overrides: Any) -> Ensemble:
    """Cassava Leaf Disease Classification, 7th place, by dbwlalagaga.

    With ``distill``, five students learn from the six members, and are blended 4:6 with them.
    """
    FLAG.check("distill", distill)
    tempered = BiTemperedLoss(t1=0.8, t2=1.4, label_smoothing=0.06)

    def member(backbone: str, loss: Any, label_treatment: Any = None) -> Any:
        own = {"backbone": backbone, "loss": loss, "label_treatment": label_treatment}
        own |= {"image_size": 384 if backbone == _VIT else 512, "tta": 4, "epochs": 10}
        return _leaves({**own, "learning_rate": 1e-4, **overrides})

    members = [
        *(member(name, tempered) for name in (_B4, _SE_RESNEXT_101, "seresnext50_32x4d.racm_in1k")),
        member(_SE_RESNEXT_101, "focal_cosine"),
        *(member(_VIT, loss) for loss in (tempered, "focal_cosine")),
    ]
    if not distill:
        return _ensemble(members, cv, overrides)
    students = [
        member(name, "cross_entropy", kagkeras.DistilledLabels(teachers=list(range(len(members)))))
        for name in (_B4, _SE_RESNEXT_101, _VIT, "resnext101_32x4d.gluon_in1k", "resnest101e.in1k")
    ]
    weights = [0.6 / len(members)] * len(members) + [0.4 / len(students)] * len(students)
    return _ensemble(members + students, cv, overrides, weights=weights)


def cassava_16th(*, cv: Any = 5, **overrides: Any) -> Ensemble:
    """Cassava Leaf Disease Classification, 16th place, by hainamnguyen and gdvipbb258."""
    epochs = overrides.get("epochs", 50)

    def member(backbone: str) -> Any:
        own: dict[str, Any] = {
            "backbone": backbone,
            "image_size": 512,
            "tta": 5,
            "loss": BiTemperedLoss(t1=0.6, t2=1.2, label_smoothing=0.1, iterations=5),
            "label_treatment": None,
            "mixing": kagkeras.SnapMix(alpha=5.0, probability=(0.0, 0.5)),
            "optimizer": "adam",
            "learning_rate": 5e-4,
            "schedule": kagkeras.WarmupCosine(warmup=0.1, start=0.2, end=0.01),
            "epochs": epochs,
            "frozen_epochs": epochs // 10 if isinstance(epochs, int) else 0,
            "ema": 0.05,
        }
        return _leaves(own | overrides)

    return _ensemble(
        [member(name) for name in (_B3, _B4, "resnext50_32x4d.ra_in1k")], cv, overrides
    )


def dfl_6th(*, cv: Any = None, **overrides: Any) -> Ensemble:
    """DFL Bundesliga Data Shootout, 6th place, by kmizunoster and team."""

    def member(stride: int) -> Any:
        own: dict[str, Any] = {
            "backbone": "tf_efficientnet_b0.ap_in1k",
            "time_stride": stride,
            "image_size": (720, 1280),
            "tolerances": DFL_TOLERANCES,
            "temporal": None,
            "soft_targets": False,
            "background_step": 10,
            "augment": [
                kagkeras.RandomAffine(flip=True, rotation=5.0),
                kagkeras.RandomPerspective(),
                kagkeras.RandomLight(),
            ],
            "mixup": 0.2,
            "dropout": 0.2,
            "epochs": 20,
            "learning_rate": 1e-3,
            "average_epochs": 10,
            "holdout": 0.0,
            "crop": 0.875,
            "tta": 2,
            "every": 2,
        }
        return _member(kagkeras.FrameEventDetector, own | _with_two_sides(overrides))

    return _ensemble([member(stride) for stride in (1, 2, 3)], cv, overrides)


def happywhale_14th(*, unlabelled: Any = None, cv: Any = None, **overrides: Any) -> Ensemble:
    """Happywhale, 14th place, by nk35jk.

    Some rows of the table need boxes in ``body_x_min`` and the like, and some in ``fin_x_min``,
    for the croppers to learn from. ``unlabelled`` are the photos to pseudo-label.
    """
    shared = {
        name: overrides[name] for name in overrides if name in kagkeras.BoxCropper().get_params()
    }
    members: list[Any] = []
    for crop, size in (("body", 640), ("fin", 448)):
        cropper: Any = kagkeras.BoxCropper(
            **{"prefix": crop, "detectors": 3, "image_size": 512, **shared}
        )
        for backbone, pooling in (
            ("tf_efficientnet_b7.ns_jft_in1k", "attention"),
            ("convnext_large.fb_in22k", "average"),
        ):
            for second in (False, True):
                own: dict[str, Any] = {
                    "backbone": backbone,
                    "pooling": pooling,
                    "image_size": size,
                    "box_prefix": crop,
                    "cropper": len(members) // 4 * 4 if len(members) % 4 else cropper,
                    "dimensions": 2048,
                    "whitened": 0.0,
                    "blend": 1.0,
                    "augment": [
                        kagkeras.RandomAffine(flip=True),
                        kagkeras.RandomColour(grey=0.1),
                        kagkeras.RandomLight(),
                        kagkeras.RandomBlur(),
                        kagkeras.RandomNoise(),
                    ],
                    "epochs": 30,
                    "learning_rate": 2e-4,
                    "weight_decay": 0.05,
                    "batch_size": 24,
                    "accumulation_steps": 1 if "epochs" in overrides else 2,
                    "holdout": 0.0,
                }
                if second:
                    own["distillation"] = kagkeras.Distillation(teacher=len(members) - 1)
                if second and unlabelled is not None:
                    own["pseudo_labels"] = kagkeras.PseudoLabels(photos=unlabelled, share=0.3)
                members.append(_member(kagkeras.IndividualMatcher, own | overrides))
    ranker = kagkeras.CandidateRanker(threshold=0.4, balancing=kagkeras.ClassBalancing())
    return _ensemble(members, cv, overrides, postprocessor=ranker)


def birdclef_49th(*, cv: Any = 5, **overrides: Any) -> Ensemble:
    """BirdCLEF 2021, 49th place, by fffrrt. The table needs latitude, longitude and date."""

    def member(backbone: str, front_end: Any, **own: Any) -> Any:
        own |= {
            "backbone": backbone,
            "front_end": front_end(),
            "epochs": 16,
            "learning_rate": 1e-3,
            "schedule": kagkeras.StepDecay(lengths=(11, 3, 2), levels=(1, 0.15, 0.03)),
            "mixing": 0.0,
            "sharpness": 0.01,
            "one_pass": False,
            "holdout": 0.0,
        }
        return _member(kagkeras.BirdCallDetector, own | _with_two_sides(overrides))

    ends = (kagkeras.PCEN, kagkeras.Mel)
    members = [
        *(
            member("efficientnet_b2.ra_in1k", end, first_seconds=part)
            for end in ends
            for part in (None, 20.0)
        ),
        *(member("rexnet_200.nav_in1k", end, image_size=(128, 400)) for end in ends),
    ]
    calls = kagkeras.CallFilter(occurrences="training", floor=0.0)
    return _ensemble(members, cv, overrides, normalise=cv is not None, postprocessor=calls)


def _leaves(params: dict[str, Any]) -> Any:
    augment: Any = [
        kagkeras.RandomCrop(min_area=0.2),
        kagkeras.RandomFlip(),
        kagkeras.RandomAffine(rotation=45.0, shear=0.0, scale=1.1, stretch=1.0, shift=0.06),
        kagkeras.RandomHSV(),
        kagkeras.RandomRGBShift(),
        kagkeras.RandomLight(),
        kagkeras.GridDistortion(share=0.2),
        kagkeras.CoarseDropout(),
        kagkeras.Cutout(width=0.15),
    ]
    own: dict[str, Any] = {"augment": augment, "centre_crop": 0.85}
    return _member(kagkeras.NoisyLeafClassifier, own | params)


def _member(kind: type, params: dict[str, Any]) -> Any:
    return kind(**_WHOLE_NETWORK | {k: v for k, v in params.items() if k not in _ENSEMBLES_OWN})


def _with_two_sides(overrides: dict[str, Any]) -> dict[str, Any]:
    size = overrides.get("image_size")
    return {**overrides, "image_size": (size, size)} if isinstance(size, int) else overrides


def _ensemble(members: list[Any], cv: Any, overrides: dict[str, Any], **params: Any) -> Ensemble:
    return Ensemble(
        members, cv, **params | {k: overrides[k] for k in _ENSEMBLES_OWN if k in overrides}
    )
