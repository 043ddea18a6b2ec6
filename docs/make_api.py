"""Write docs/api.md from the package's own signatures and docstrings: python docs/make_api.py"""

import dataclasses
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import kagkeras
from kagkeras.jobs import ESTIMATORS
from kagkeras.settings import Settings

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

Every public name. `help(kagkeras.NAME)` gives its whole description, and `kagkeras info JOB` lists
an estimator's parameters with their defaults. Fitted attributes, which end in `_`, are in each
job's guide. What the manual doesn't name may change between releases.
"""
MODELS = [*ESTIMATORS.values(), "Ensemble"]
# The heading for the top-level classes of each subpackage.
SECTIONS = {
    "leaves": "Parts of a leaf classifier",
    "individuals": "Parts of a matcher",
    "birds": "Parts of a bird detector",
    "events": "Parts of an event detector",
    "training": "Augmentations, optimisers and schedules",
}


def summary(thing: Any) -> str:
    return inspect.getdoc(thing).splitlines()[0].replace("``", "`").replace("|", r"\|")


def call(name: str, thing: Any) -> str:
    """Without annotations. A dataclass's made defaults are shown as they come out."""
    if issubclass(thing if inspect.isclass(thing) else object, Exception):
        return name
    fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
    made = {f.name: f.default_factory() for f in fields if callable(f.default_factory)}
    parameters = [
        p.replace(annotation=p.empty, default=made.get(p.name, p.default))
        for p in inspect.signature(thing).parameters.values()
        if p.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def table(heading: str, things: dict[str, Any], text: str = "") -> Iterator[str]:
    yield f"\n## {heading}\n\n" + (text and f"{text}\n\n") + "| name | |\n| --- | --- |\n"
    for name, thing in things.items():
        yield f"| `{call(name, thing)}` | {summary(thing)} |\n"


def methods(cls: type) -> dict[str, Any]:
    names = (n for n in dir(cls) if not n.startswith(("_", "set_")) and not hasattr(Settings, n))
    return {name: own for name in names if inspect.isfunction(own := getattr(cls, name))}


def page() -> Iterator[str]:
    yield INTRODUCTION
    public = {name: getattr(kagkeras, name) for name in sorted(kagkeras.__all__)}
    modules = {name: public.pop(name) for name in list(public) if inspect.ismodule(public[name])}
    for name in MODELS:
        cls = public.pop(name)
        if name == "Ensemble":
            yield f"\n## Ensemble\n\n`{call(name, cls)}`\n\n{summary(cls)} It has their methods.\n"
        else:
            yield from table(name, methods(cls), summary(cls))
    homes = {name: thing.__module__.split(".")[1] for name, thing in public.items()}
    others = {name: thing for name, thing in public.items() if homes[name] not in SECTIONS}
    yield from table("Tables, files and runs", others)
    for home, heading in SECTIONS.items():
        yield from table(heading, {name: public[name] for name in public if homes[name] == home})
    for name, module in modules.items():
        yield from table(f"kagkeras.{name}", {n: getattr(module, n) for n in module.__all__})


if __name__ == "__main__":
    PAGE.write_text("".join(page()), "utf-8")
