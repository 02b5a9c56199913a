"""Declares a command's options once, for the command line, for `Workspace` and for the code.

Each package has a module `options` with a class for each of its commands. The arguments of the
`Workspace` method and the options on the command line are made from its fields, and their help
from each field's docstring. Those modules import nothing heavy, so that `--help` answers at once.
"""

import ast
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, wraps
from inspect import Parameter, Signature, cleandoc, getsource, signature
from itertools import pairwise
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Self, TypeVar, Union, dataclass_transform, get_args, get_origin

Returned = TypeVar("Returned")

SPEED = "Speed"
OUTPUT = "Output"
"""The groups of options that many commands share. `--help` shows them last."""


@dataclass(frozen=True)
class Option:
    """The appearance of an option on the command line, as an annotation of its field.

    Options without a `group` are the usual ones, which `--help` shows first. An option with
    several values is repeated, unless it takes them separated by `commas`. One that is true by
    default becomes `--no-NAME`.
    """

    metavar: str | None = None
    group: str | None = None
    min: float | None = None
    max: float | None = None
    commas: bool = False
    short: str | None = None


class Argument(Option):
    """An option that the command line takes by its position."""


@dataclass(frozen=True)
class Declared:
    """One option of a command. `kind` is its type, or that of each value if it takes `several`."""

    parameter: Parameter
    help: str
    option: Option
    kind: Any
    several: bool

    @classmethod
    def of(cls, parameter: Parameter, help: str) -> Self:
        """Return the option that a field of an options class declares."""
        is_annotated = get_origin(parameter.annotation) is Annotated
        kind, option = (
            get_args(parameter.annotation) if is_annotated else (parameter.annotation, Option())
        )
        parameter = parameter.replace(annotation=kind)
        if get_origin(kind) in (Union, UnionType):
            kind, *others = (member for member in get_args(kind) if member is not NoneType)
            kind = Any if others else kind
        several = get_origin(kind) is Sequence
        if several and isinstance(option, Argument):
            parameter = Parameter(parameter.name, Parameter.VAR_POSITIONAL)
        return cls(parameter, help, option, get_args(kind)[0] if several else kind, several)

    def converted(self, value: Any) -> Any:
        """Return a value in the declared type, so that text can be a path, and one value a list."""
        convert = self.kind if self.kind in (Path, str) else lambda each: each
        if not self.several:
            return convert(value)
        is_one = isinstance(value, str) or not isinstance(value, Iterable)
        return tuple(map(convert, [value] if is_one else value))


@dataclass_transform(frozen_default=True)
class Options:
    """The base of every options class. It makes the class a frozen dataclass."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)

    @classmethod
    def declared(cls) -> dict[str, Declared]:
        """Return the options by name, with the positional ones first."""
        helps: dict[str, str] = {}
        for base in reversed(cls.__mro__[:-2]):
            helps |= _field_docstrings(base.__module__)[base.__name__]
        return {name: Declared.of(p, helps[name]) for name, p in signature(cls).parameters.items()}

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        """Return the options for the values that a user gave. None means the default."""
        declared = cls.declared()
        return cls(**{n: declared[n].converted(v) for n, v in given.items() if v is not None})


@cache
def _field_docstrings(module: str) -> dict[str, dict[str, str]]:
    """Return the docstring under each field of a module's classes, which Python does not keep."""
    body = ast.parse(getsource(sys.modules[module])).body
    return {
        node.name: {
            ast.unparse(field.target): " ".join(ast.literal_eval(text.value).split())
            for field, text in pairwise(node.body)
            if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
        }
        for node in body
        if isinstance(node, ast.ClassDef)
    }


def takes_options(method: Callable[..., Returned]) -> Callable[..., Returned]:
    """Turn a method's last parameter, an options class, into one argument for each option.

    The method's signature and docstring then list them. It still accepts an instance of the class.
    """
    original = signature(method)
    *owner, last = original.parameters.values()
    declared = last.annotation.declared()
    public: Signature = original.replace(
        parameters=[*owner, *(each.parameter for each in declared.values())]
    )

    @wraps(method)
    def call(*arguments: Any, **keywords: Any) -> Returned:
        if arguments and isinstance(arguments[-1], Options):
            return method(*arguments, **keywords)
        given = public.bind(*arguments, **keywords).arguments
        return method(*(given.pop(each.name) for each in owner), last.annotation.of(given))

    listed = "".join(f"\n    {name}: {each.help}" for name, each in declared.items())
    call.__doc__ = f"{cleandoc(method.__doc__ or '')}\n\nArgs:{listed}"
    call.__signature__ = public  # type: ignore[attr-defined]
    return call
