"""The options of a pipeline that `tune` may set, as its passes declare them."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Any, Literal, TypeAlias, get_args, get_origin, get_type_hints

from xdsl.passes import ModulePass

from ..dialects.diagnostics import InputError
from ..frontend.parser import first_line
from ..lowering.pipeline import Pipeline, expand
from ..passes.base import TUNED_VALUES
from .compiling import Passes, read_pipeline
from .plugins import PassTable

Change: TypeAlias = tuple[int, Any]
"""The position of an option in `Space.options`, and a value other than its default."""
Point: TypeAlias = frozenset[Change]
DEFAULTS: Point = frozenset()


@dataclass(frozen=True)
class Option:
    position: int
    """Of its pass in the pipeline as written."""
    name: str
    default: Any
    values: tuple[Any, ...]
    """The default is among them only if it is a size like the rest, and does not mean "choose"."""

    @property
    def is_ordered(self) -> bool:
        return all(type(value) in (int, float) for value in self.values)


def _declared(each: ModulePass) -> Iterator[tuple[str, tuple[Any, ...]]]:
    for option in (option for option in fields(each) if TUNED_VALUES in option.metadata):
        hint = get_type_hints(type(each))[option.name]
        literals = get_args(hint) if get_origin(hint) is Literal else ()
        values = option.metadata[TUNED_VALUES] or ((True, False) if hint is bool else literals)
        if not values:
            raise InputError(None, f"{each.name}: tunable needs a list of values for {option.name}")
        yield option.name, values


def _forwarded(pipeline: Pipeline, names: Collection[str]) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """An option is forwarded if setting it to a value gives a pass's option that value."""

    @lru_cache(maxsize=None, typed=True)
    def passes_with(name: str, value: Any) -> list[ModulePass]:
        with suppress(ValueError, InputError):
            return replace(pipeline, **{name: value}).passes()
        return []

    def reaches(name: str, inner: ModulePass, option: str, value: Any) -> bool:
        return (
            type(value) is type(getattr(pipeline, name))
            and value not in (getattr(inner, option), getattr(pipeline, name))
            and any(
                type(each) is type(inner) and getattr(each, option) == value
                for each in passes_with(name, value)
            )
        )

    for inner in pipeline.passes():
        for option, values in tunables_of(inner).items():
            for name in names:
                if any(reaches(name, inner, option, value) for value in values):
                    yield name, values


def tunables_of(each: ModulePass) -> dict[str, tuple[Any, ...]]:
    """The values to try for each option. A pipeline's own declaration overrides its passes'."""
    own, found = dict(_declared(each)), dict[str, tuple[Any, ...]]()
    names = [option.name for option in fields(each) if option.init]
    if isinstance(each, Pipeline):
        # A switch that is off hides the options of the pass that it would add.
        off = [name for name in own if getattr(each, name) is False]
        for variant in (each, *(replace(each, **{name: True}) for name in off)):
            for name, values in _forwarded(variant, [name for name in names if name not in own]):
                found[name] = tuple(dict.fromkeys((*found.get(name, ()), *values)))
    return {name: (found | own)[name] for name in names if name in found | own}


def _as_written(passes: Passes, available: PassTable | None) -> list[tuple[ModulePass, set[str]]]:
    written: list[tuple[ModulePass, set[str]]] = []
    for part in [passes] if isinstance(passes, str) else passes:
        is_text = isinstance(part, str)
        written += (
            read_pipeline(part, available) if is_text else [(part, {*part.spec().parameters})]
        )
    return written


class Space:
    """What `passes` leave open. Of a pass object, the options at their defaults are open."""

    def __init__(self, passes: Passes, available: PassTable | None = None):
        written = _as_written(passes, available)
        self._passes = [each for each, _ in written]
        self.options: list[Option] = []
        for position, (each, fixed) in enumerate(written):
            for name, values in tunables_of(each).items():
                option = Option(position, name, getattr(each, name), values)
                if name not in fixed and set(values) != {option.default}:
                    in_order = tuple(sorted(values)) if option.is_ordered else values
                    self.options.append(replace(option, values=in_order))
        if not self.options:
            cause = "it has no tunable option, or gives them all; see docs/tuning.md"
            raise InputError(None, f"nothing to tune in -p {self.text(DEFAULTS)!r}: {cause}")

    def value(self, point: Point, at: int) -> Any:
        return dict(point).get(at, self.options[at].default)

    def moved(self, point: Point, changes: Sequence[Change]) -> Point:
        values = dict(point) | dict(changes)
        return frozenset(
            item for item in values.items() if item[1] != self.options[item[0]].default
        )

    def label(self, at: int) -> str:
        """The option's name, after its pass's if the pipeline has several."""
        option = self.options[at]
        owner = f"{self._passes[option.position].name}." if len(self._passes) > 1 else ""
        return owner + option.name

    def passes(self, point: Point) -> list[ModulePass]:
        """The small passes. Raises `InputError` if one refuses its options."""
        changes = [(self.options[at], value) for at, value in point]
        try:
            return expand(
                replace(each, **{o.name: value for o, value in changes if o.position == position})
                for position, each in enumerate(self._passes)
            )
        except ValueError as error:
            raise InputError(None, first_line(error)) from None

    def text(self, point: Point) -> str:
        """As `-p` takes it, with no option that is at its default."""
        specs = [each.spec() for each in self._passes]
        for at, value in sorted(point):
            specs[self.options[at].position].parameters[self.options[at].name] = (value,)
        return re.sub(r'="(?!true"|false")([a-z]\w*)"', r"=\1", ",".join(map(str, specs)))
