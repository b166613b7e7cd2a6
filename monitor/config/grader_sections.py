"""The config's sections for the built-in graders, made from the fields of each."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

from pydantic import Field, create_model

from coalmine.evals.graders.grader import Grader, Option
from coalmine.evals.graders.table import GRADERS

from .values import File, Names, Section

# Where the config expects a list of names, it also takes a single name.
_AS_TYPED: dict[Any, Any] = {Sequence[str]: Names, Mapping[str, Sequence[str]]: dict[str, Names]}


def read_options(settings: Section, grader: type[Grader]) -> dict[str, Any] | None:
    """Return the options that an agent's settings give a grader, or None if the agent does not use it."""
    section = getattr(settings, grader.name, None)
    if section is None and not grader.always_on:
        return None
    keys = {option.name: option.key for option in grader.list_options() if option.key}
    elsewhere = {name: reduce(getattr, key.split("."), settings) for name, key in keys.items()}
    return dict(section or {}) | elsewhere


def _make_field(option: Option) -> tuple[Any, Any]:
    annotation = File | None if option.from_file else _AS_TYPED.get(option.annotation, option.annotation)
    default = list(option.default) if isinstance(option.default, tuple) else option.default
    return annotation, Field(default, description=option.meaning)


def _make_sections() -> dict[str, Any]:
    sections = {}
    for name, grader in GRADERS.items():
        keys: dict[str, Any] = {each.name: _make_field(each) for each in grader.list_options() if not each.key}
        if keys or not grader.always_on:
            section = create_model(f"{name.title()}Config", __base__=Section, **keys)
            globals()[section.__name__] = section  # where pickle looks for it
            sections[name] = section | None, Field(None, description=grader.__doc__)
    return sections


if TYPE_CHECKING:

    class GraderSections(Section):
        """A key for each built-in grader that has options."""

else:
    GraderSections = create_model("GraderSections", __base__=Section, **_make_sections())
