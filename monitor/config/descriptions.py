"""What each key of the config means, for its reference and its schema.

Pydantic can read the docstrings under fields too, but it does so on import, which slows the start of every command.
"""

import ast
import inspect
import sys
from collections.abc import Iterator
from itertools import pairwise

from .values import Section


def list_sections(base: type[Section] = Section) -> Iterator[type[Section]]:
    """Yield every class that stands for a part of the config."""
    for section in base.__subclasses__():
        yield section
        yield from list_sections(section)


def read_descriptions(section: type[Section]) -> dict[str, str]:
    """Return the description of each key that has one: the field's own, or else the docstring under it."""
    docstrings = {name: text for base in reversed(section.__mro__) for name, text in _read_docstrings(base)}
    described = {name: field.description or docstrings.get(name) for name, field in section.model_fields.items()}
    return {name: text for name, text in described.items() if text}


def _read_docstrings(base: type) -> Iterator[tuple[str, str]]:
    if not issubclass(base, Section):
        return
    for node in ast.parse(inspect.getsource(sys.modules[base.__module__])).body:
        if isinstance(node, ast.ClassDef) and node.name == base.__name__:
            for pair in pairwise(node.body):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                        yield name, inspect.cleandoc(text)
