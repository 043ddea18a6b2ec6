"""All that a detector's fit checks and settles first: rate, size, targets and held-out videos."""

from collections.abc import Mapping

from kagkeras.events import labels
from kagkeras.events.estimator import FrameEventDetector
from kagkeras.events.fitting import Fit, refuse_unlabelled_classes, split_in_time
from kagkeras.events.metric import (
    tolerances_by_class,
)
from kagkeras.events.network import frame_network
from kagkeras.events.postprocess import plain_ignore_width
from kagkeras.events.targets import LabelledVideo, label_video
from kagkeras.events.timeline import common_rate, common_size, frame_rate
from kagkeras.learner import Run
from kagkeras.media import video
from kagkeras.media.frame_cache import FrameCache
from kagkeras.nn.backbones import load_backbone
from kagkeras.tables.splitting import hold_out, linked_rows

_MOST_PIXELS = 1280 * 720


def fit_detector(model: FrameEventDetector, run: Run) -> None:
    _set_classes(model, run)
    linked_rows(run.table, model.group_column)  # a wrong column fails before any decoding
    infos: dict[str, video.VideoInfo] = {}
    model._check_files(run, video.scan, infos.__setitem__)
    _set_classes(model, run)
    own = [infos[path] for path in run.table["path"].unique()]
    model.frame_rate_ = float(
        common_rate([frame_rate(info.times) for info in own])
        if model.frame_rate == "auto"
        else model.frame_rate
    )
    model.stride_ = 0 if model.colour else model.time_stride
    model.size_ = (
        common_size([(info.height, info.width) for info in own], _MOST_PIXELS)
        if isinstance(model.image_size, str)
        else (int(model.image_size[0]), int(model.image_size[1]))
    )
    model.__dict__["temporal_model_"] = None
    model.labels_seen_ = run.table[["path", "time", "event"]].reset_index(drop=True)
    videos, held = _split(model, run, infos)
    backbone = load_backbone(model.backbone, *model.size_, seed=run.seed)
    network = frame_network(
        backbone,
        model._freeze(backbone),
        len(model.classes_),
        features=model.temporal is not None,
        dropout=model.dropout,
        batch_size=model._batch_size(),
        seed=run.seed,
    )
    cache = FrameCache(infos, model.size_, model.colour)
    Fit(model, run, cache, videos, held, rejoin=bool(held) and run.validation is None).train(
        network
    )


def _set_classes(model: FrameEventDetector, run: Run) -> None:
    model.classes_ = labels.event_classes(run.table)
    model.postprocessor.check_classes(model.classes_)
    tolerances_by_class(model.tolerances, model.classes_)
    if run.validation is not None:
        labels.labels_by_video(run.validation, model.classes_)


def _split(
    model: FrameEventDetector, run: Run, infos: Mapping[str, video.VideoInfo]
) -> tuple[list[LabelledVideo], list[LabelledVideo]]:
    """The videos to train on, and those to set the peak picker on. Sets its first values."""
    limits, timeline = tolerances_by_class(model.tolerances, model.classes_), model._timeline()
    videos, *given = (
        [
            label_video(path, infos[path].times, own, timeline, limits, model.soft_targets)
            for path, own in labels.labels_by_video(table, model.classes_).items()
        ]
        for table in run.tables
    )
    refuse_unlabelled_classes(videos, model.classes_)
    known = {each.path: each.labels for each in videos}
    widths = {
        name: plain_ignore_width(known, kind, limits[kind], model.frame_rate_)
        for kind, name in enumerate(model.classes_.tolist())
    }
    model.learned_ = {"frame_rate": model.frame_rate_, "ignore_width": widths}
    if given:
        return videos, given[0]
    rows = hold_out(run.table, model.group_column, model.holdout, run.seed, "event")
    # With few videos or groups, none can be spared, or only far too much.
    spared = (rows & labels.is_event(run.table)).any()
    in_time = split_in_time(videos, model.holdout)
    if not spared or (rows.mean() > 2 * model.holdout and in_time[1]):
        return in_time
    paths = set(run.table["path"][rows])
    return [v for v in videos if v.path not in paths], [v for v in videos if v.path in paths]
