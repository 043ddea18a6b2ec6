"""What ``info`` prints, all of it read from the estimators themselves."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

import kagkeras
from kagkeras.backend import is_keras
from kagkeras.cli.params import flag
from kagkeras.cli.results import FORMATS
from kagkeras.errors import some
from kagkeras.jobs import ESTIMATORS
from kagkeras.learner import unwrapped
from kagkeras.settings import Settings


def describe(subject: str) -> Iterator[str]:
    """The lines about a model file, a job or a recipe."""
    if not Path(subject).is_file() and subject in ESTIMATORS:
        return _job(subject)
    if not Path(subject).is_file() and subject in kagkeras.recipes.__all__:
        return _recipe(getattr(kagkeras.recipes, subject))
    return _model(kagkeras.load(subject))


def _job(job: str) -> Iterator[str]:
    model = getattr(kagkeras, ESTIMATORS[job])()
    yield f"{ESTIMATORS[job]}: {inspect.cleandoc(model.__doc__).splitlines()[0]}"
    yield f"Formats: {some(['table', *FORMATS[job]])}"
    recipes = kagkeras.recipes
    own = [name for name in recipes.__all__ if getattr(recipes, name)()._first._job == job]
    yield f"Recipes: {some(own) or 'none'}"
    yield "Parameters, with their defaults:"
    params = model.get_params()
    for name, value in sorted(params.items()):
        owner, _, last = name.rpartition("__")
        rule = (params[owner] if owner else model)._rules.get(last)
        yield f"  {f'{flag(name)} {_short(value)}':<46}  {rule.expected if rule else ''}".rstrip()


def _recipe(make: Any) -> Iterator[str]:
    yield from inspect.cleandoc(make.__doc__).splitlines()
    yield from _settings(make())


def _model(model: Any) -> Iterator[str]:
    lead = model._lead()
    yield f"Job: {lead._job}"
    if (classes := vars(lead).get("classes_")) is not None:
        yield f"Classes ({len(classes)}): {some(classes, 30)}"
    last = ", ".join(f"{name} {value:.3g}" for name, value in lead.history_.iloc[-1].items())
    yield f"Epochs: {len(lead.history_)}, the last with {last}"
    yield f"Files skipped by fit: {len(lead.skipped_)}"
    if hasattr(lead, "label_issues_"):
        yield f"Doubted labels: {lead.label_issues_['flagged'].sum()} of {len(lead.label_issues_)}"
    if hasattr(lead, "gallery_"):
        yield f"Photos in the gallery: {len(lead.gallery_)}"
    yield f"Formats: {some(['table', *FORMATS[lead._job]])}"
    yield from _settings(model)
    if hasattr(lead, "postprocessor_"):
        yield "Post-processing, with what was learned:"
        for name, value in lead.postprocessor_.get_params(deep=False).items():
            yield f"  {flag(name)} {_short(value)}"


def _settings(model: Any) -> Iterator[str]:
    members = getattr(model, "estimators", [])
    for number, part in enumerate([model, *map(unwrapped, members)]):
        usual = type(part)(*[[]] * (part is model and bool(members))).get_params(deep=False)
        changed = [
            f"{flag(name)} {_short(value)}"
            for name, value in part.get_params(deep=False).items()
            if name != "estimators" and _short(value) != _short(usual[name])
        ]
        name = f"  {number}. " * bool(number) + type(part).__name__
        yield f"{name}: {' '.join(changed) or 'default settings'}"


def _short(value: Any) -> str:
    match value:
        case pd.DataFrame():
            return f"<a table of {len(value)} rows>"
        case float():
            return f"{value:.4g}"
        case dict():
            return "{" + some((f"{key}: {_short(item)}" for key, item in value.items()), 5) + "}"
        case list() | tuple():
            return f"[{some(map(_short, value))}]"
        case Settings() if not value.learned_state():
            return " ".join(repr(value).split())
        case _ if (
            isinstance(value, Settings)
            or is_keras(value, "Model")
            or is_keras(value, "losses.Loss")
        ):
            return f"<a {type(value).__name__}>"
    return str(value)
