"""Turns a function that takes an options class into a Typer command."""

from collections.abc import Callable
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from alearn.options import OUTPUT, SPEED, Argument, Declared, Option
from alearn.words import ambiguous_number
from alearn.workspace.api import Workspace

AS_JSON = Declared(
    Parameter("json", Parameter.KEYWORD_ONLY, default=False),
    "Print one JSON object, and nothing else.",
    Option(group=OUTPUT),
    bool,
    several=False,
)


class _PlainHelp:
    def get_help_option(self, context: Any) -> Any:
        """Return the option `--help` without the type that Typer would print beside it."""
        option = super().get_help_option(context)  # type: ignore[misc]
        option.metavar = ""
        return option


class Command(_PlainHelp, TyperCommand):
    """A command whose `--help` is listed as a plain flag."""


class Group(_PlainHelp, TyperGroup):
    """A group of commands whose `--help` is listed as a plain flag."""


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Return a function whose signature has one Typer parameter for each option.

    The given function may have any of these parameters: `workspace`, `folder` (the value of `-C`),
    `context` (Typer's), `options` and `as_json`.
    """
    wanted = signature(function).parameters
    declared = wanted["options"].annotation.declared() if "options" in wanted else {}

    def command(context: typer.Context, json: bool = False, **typed: Any) -> None:
        values = {"context": context, "folder": context.obj, "as_json": json}
        if "options" in wanted:
            given = {name: _parsed(declared[name], value) for name, value in typed.items()}
            values["options"] = wanted["options"].annotation.of(given)
        if "workspace" in wanted:
            values["workspace"] = Workspace(context.obj)
        function(**{name: values[name] for name in wanted})

    listed = [*declared.values(), *([AS_JSON] if "as_json" in wanted else [])]
    listed.sort(key=lambda each: {SPEED: 1, OUTPUT: 2}.get(each.option.group or "", 0))
    context = Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context)
    parameters = [context, *map(_parameter, listed)]
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = function.__doc__
    return command


def _parameter(declared: Declared) -> Parameter:
    option = declared.option
    name, default = declared.parameter.name, declared.parameter.default
    flag, help = name.rstrip("_").replace("_", "-"), declared.help
    kind: Any = str if declared.kind is Any or option.commas else declared.kind
    kind = list[kind] if declared.several and not option.commas else kind
    if _is_one_file(declared):
        kind = list[kind]
    if default is True:
        flag, help, default = f"no-{flag}", f"Do not {help[0].lower()}{help[1:]}", False
    elif declared.parameter.kind is Parameter.VAR_POSITIONAL or default == ():
        default = None
    elif isinstance(default, tuple):
        default = ",".join(map(str, default)) if option.commas else list(default)
    shown: dict[str, Any] = {"help": help, "rich_help_panel": option.group}
    shown["show_default"] = bool(default) and default is not Parameter.empty
    if isinstance(option, Argument):
        about = typer.Argument(metavar=option.metavar, **shown)
    else:
        about = typer.Option(
            *filter(None, [f"--{flag}", option.short]),
            metavar="" if kind is bool else option.metavar or flag.upper(),
            parser=_area if option.metavar == "M2" else None,
            min=option.min,
            max=option.max,
            **shown,
        )
    kind = kind | None if default is None else kind
    annotation = Annotated[kind, about]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _is_one_file(declared: Declared) -> bool:
    """Return whether an option takes one input file. Typer would use only the last of several."""
    is_file = declared.option.metavar in ("PATH", "LAYER", "FILE") and not declared.several
    return is_file and declared.parameter.default is None


def _area(text: str) -> float:
    if doubt := ambiguous_number(text):
        raise typer.BadParameter(f"{doubt}.")
    return float(text)


def _parsed(declared: Declared, value: Any) -> Any:
    flag = f"--{declared.parameter.name.rstrip('_').replace('_', '-')}"
    if _is_one_file(declared):
        if len(set(value or ())) > 1:
            message = "give it once. For several files, give their folder, or merge them."
            raise typer.BadParameter(message, param_hint=flag)
        return value[0] if value else None
    if declared.parameter.default is True:
        return not value
    if value is None or not declared.option.commas:
        return value
    if declared.kind is str:
        return [word.strip() for word in value.split(",")]
    try:
        return [int(word) for word in value.replace(",", " ").split()]
    except ValueError:
        message = f"give whole numbers, such as {declared.option.metavar}"
        raise typer.BadParameter(message, param_hint=flag) from None
