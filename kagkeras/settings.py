"""Objects that hold parameters: estimators, and the small objects that are passed to them."""

import dataclasses
import math
import os
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

from sklearn.base import BaseEstimator

from kagkeras.backend import is_keras
from kagkeras.errors import InputError


class Rule(NamedTuple):
    """What a parameter may be, in words and as a test. Join rules with ``|``."""

    expected: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.expected} or {other.expected}", lambda v: self.accepts(v) or other.accepts(v)
        )

    def check(self, name: str, value: Any) -> None:
        """Raise `InputError` unless ``value`` follows the rule."""
        if not self.accepts(value):
            raise InputError(f"{name} must be {self.expected}; got {value!r}.")


def integer(least: int, most: float = math.inf) -> Rule:
    return Rule(
        f"an integer of at least {least}"
        if most == math.inf
        else f"an integer from {least} to {most}",
        lambda v: isinstance(v, Integral) and not isinstance(v, bool) and least <= int(v) <= most,
    )


def number(low: float, high: float = math.inf, ends: str = "[]") -> Rule:
    """A finite number in an interval; round brackets in ``ends`` leave an end out."""

    def accepts(value: Any) -> bool:
        if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
            return False
        x = float(value)
        return (x > low if ends[0] == "(" else x >= low) and (
            x < high if ends[1] == ")" else x <= high
        )

    if high == math.inf:
        return Rule(f"a number {'above' if ends[0] == '(' else 'of at least'} {low}", accepts)
    return Rule(f"a number in {ends[0]}{low}, {high}{ends[1]}", accepts)


def one_of(*options: Any) -> Rule:
    return Rule(
        " or ".join(map(repr, options)),
        lambda v: any(isinstance(v, type(option)) and v == option for option in options),
    )


def instance(kind: type | tuple[type, ...], expected: str) -> Rule:
    return Rule(expected, lambda v: isinstance(v, kind))


def keras_instance(kind: str, expected: str) -> Rule:
    return Rule(expected, lambda v: is_keras(v, kind))


def list_of(kind: type, expected: str) -> Rule:
    return Rule(
        f"a list of {expected}",
        lambda v: isinstance(v, list | tuple) and all(isinstance(item, kind) for item in v),
    )


def tuple_of(size: int, item: Rule) -> Rule:
    return Rule(
        f"{size} values, each {item.expected}",
        lambda v: isinstance(v, list | tuple) and len(v) == size and all(map(item.accepts, v)),
    )


def dict_of(item: Rule) -> Rule:
    return Rule(
        f"a dict from classes to {item.expected}",
        lambda v: isinstance(v, dict) and all(map(item.accepts, v.values())),
    )


NONE = one_of(None)
AUTO = one_of("auto")
FLAG = one_of(True, False)
JOBS = Rule("a number of workers", lambda v: v != 0 and integer(-(10**6)).accepts(v)) | NONE
PATH = instance((str, os.PathLike), "a path")


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
class Settings(BaseEstimator):
    """Base whose annotated class attributes become scikit-learn parameters.

    Each subclass is made a keyword-only dataclass as it is defined, so it can't lose parameters
    by forgetting a decorator. Its ``_rules`` are added to those of its bases.
    """

    _rules: ClassVar[dict[str, Rule]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        dataclasses.dataclass(kw_only=True, eq=False, repr=False)(cls)
        cls._rules = {
            name: rule
            for base in reversed(cls.__mro__)
            for name, rule in vars(base).get("_rules", {}).items()
        }

    def check_params(self, prefix: str = "") -> None:
        """Raise `InputError`, naming the first parameter that breaks its rule."""
        for name, value in self.get_params(deep=False).items():
            if name in self._rules:
                self._rules[name].check(prefix + name, value)
            for part in value if isinstance(value, list | tuple) else [value]:
                if isinstance(part, Settings):
                    part.check_params(f"{prefix}{name}__")

    def stored_state(self) -> dict[str, Any]:
        """What a model file keeps: the parameters, and what was learned."""
        return {**self.get_params(deep=False), **self.learned_state()}

    def learned_state(self) -> dict[str, Any]:
        """The attributes that ``fit`` set, whose names end in an underscore."""
        return {name: value for name, value in vars(self).items() if name.endswith("_")}

    def replace_learned(self, other: Self) -> None:
        """Take over all that another has learned, and keep nothing of an earlier fit."""
        for name in self.learned_state():
            del self.__dict__[name]
        self.__dict__.update(other.learned_state())

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The inverse of `stored_state`."""
        rebuilt = cls(**{name: state[name] for name in state if not name.endswith("_")})
        rebuilt.__dict__.update({name: state[name] for name in state if name.endswith("_")})
        return rebuilt
