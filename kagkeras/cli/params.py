"""Set an estimator's parameters from text. Nothing that is typed is run as code."""

import ast
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

import kagkeras
from kagkeras.errors import InputError, naming, some
from kagkeras.jobs import ESTIMATORS
from kagkeras.learner import unwrapped
from kagkeras.settings import Settings
from kagkeras.tables.checking import is_table
from kagkeras.tables.reading import read_any_table

_WORDS = {"true": True, "yes": True, "false": False, "no": False, "none": None}
_ONLY_FOR_ENSEMBLES = {"cv", "weights", "normalise", "n_jobs"}


def new_estimator(job: str, recipe: str | None, texts: Mapping[str, str]) -> Any:
    """The job's estimator or a recipe. An ensemble's parameter, such as ``cv``, makes it one."""
    if recipe is None:
        model = getattr(kagkeras, ESTIMATORS[job])()
        if own := _ONLY_FOR_ENSEMBLES & set(texts):
            if job == "boxes" or "cv" not in own:
                needs = "a job other than boxes" if job == "boxes" else "--cv FOLDS or a --recipe"
                raise InputError(f"{flag(min(own))} is for ensembles, so it needs {needs}.")
            model = kagkeras.Ensemble([model])
        return with_params(model, texts)
    if recipe not in kagkeras.recipes.__all__:
        raise InputError(f"{recipe!r} is no recipe. Those are {some(kagkeras.recipes.__all__)}.")
    make = getattr(kagkeras.recipes, recipe)
    plain = make()._first
    if plain._job != job:
        raise InputError(f"The recipe {recipe} is for {plain._job}, not {job}.")
    # A recipe derives other values from those that it is called with.
    keywords = {*make.__kwdefaults__, *plain.get_params(deep=False)}
    given = {name: _value(plain, name, texts[name]) for name in texts if name in keywords}
    return with_params(make(**given), {name: texts[name] for name in texts if name not in given})


def with_params(model: Any, texts: Mapping[str, str]) -> Any:
    """An ensemble hands on to its members what isn't its own."""
    for name, text in sorted(texts.items(), key=lambda pair: _depth(model, pair[0])):
        targets = [model]
        if hasattr(model, "estimators"):
            if _full_name(model._first, name, "").startswith("postprocessor__"):
                model.postprocessor = model.postprocessor or model._first.postprocessor
            elif name not in model.get_params(deep=False):
                targets = [*map(unwrapped, model.estimators), *vars(model).get("members_", [])]
        for target in [t for t in targets if _full_name(t, name, "")] or targets:
            full = _full_name(target, name)
            target.set_params(**{full: _value(target, full, text)})
    model.check_params()
    return model


def parse_value(text: str) -> Any:
    """A Python literal, in which a bare word is text and our own classes may be called.

    ``@FILE`` is the table or model in that file.

    Examples
    --------
    >>> parse_value("[owl, 0.5, none, Mel(brightness=10)]")
    ['owl', 0.5, None, Mel(brightness=10)]
    """
    if text.startswith("@"):
        if not is_table(text[1:]):
            return kagkeras.load(text[1:])
        return read_any_table(text[1:])
    try:
        return _evaluated(ast.parse(text.strip(), mode="eval").body)
    except InputError:
        raise
    except (SyntaxError, ValueError, TypeError, RecursionError):
        return text


def _evaluated(node: ast.expr) -> Any:
    match node:
        case ast.Name(id=word):
            return _WORDS.get(word.lower(), word)
        case ast.List(elts=items):
            return list(map(_evaluated, items))
        case ast.Tuple(elts=items):
            return tuple(map(_evaluated, items))
        case ast.Dict(keys=keys, values=values):
            return {k and _evaluated(k): _evaluated(v) for k, v in zip(keys, values, strict=True)}
        case ast.Constant(value=str(text)) if text.startswith("@"):
            return parse_value(text)
        case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords):
            keyed = {str(keyword.arg): _evaluated(keyword.value) for keyword in keywords}
            try:
                return _public_class(name)(*map(_evaluated, args), **keyed)
            except TypeError as error:
                raise InputError(str(error).replace(".__init__", "") + ".") from None
    return ast.literal_eval(node)


def _public_class(name: str) -> type:
    home: Any = kagkeras if name in kagkeras.__all__ else kagkeras.losses
    kind = getattr(home, name) if name in home.__all__ else None
    if not isinstance(kind, type):
        raise InputError(f"{name} is not one of kagkeras's classes.")
    return kind


def _value(model: Settings, name: str, text: str) -> Any:
    """A path or a column's name is taken as typed, and one value may stand for a list of one."""
    owner, _, last = name.rpartition("__")
    rule = getattr(model.get_params()[owner] if owner else model, "_rules", {}).get(last)
    if (
        rule
        and rule.accepts(text)
        and text.lower() != "none"
        and not text.startswith(("@", "'", '"'))
    ):
        return text
    with naming(flag(name)):
        value = parse_value(text)
    alone = rule and last != "cv" and not rule.accepts(value) and rule.accepts([value])
    return [value] if alone else value


def _depth(model: Any, name: str) -> bool:
    """An object is set before its own parameters."""
    return name not in getattr(model, "_first", model).get_params(deep=False)


def _full_name(model: Settings, name: str, otherwise: str | None = None) -> str:
    """The last part of a nested name stands for the whole, if only one ends that way."""
    names = list(model.get_params())
    found = [name] if name in names else [full for full in names if full.endswith(f"__{name}")]
    if len(found) == 1 or otherwise is not None:
        return found[0] if len(found) == 1 else str(otherwise)
    if found:
        raise InputError(f"{flag(name)} could be {' or '.join(map(flag, found))}.")
    close = get_close_matches(name, [full.rpartition("__")[2] for full in names], 1)
    hint = f"Did you mean {flag(close[0])}?" if close else "'kagkeras info JOB' lists them."
    raise InputError(f"{flag(name)} is no parameter of {type(model).__name__}. {hint}")


def flag(name: str) -> str:
    return "--" + "__".join(part.replace("_", "-") for part in name.split("__"))
