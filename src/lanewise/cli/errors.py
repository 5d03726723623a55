"""Turning the library's errors into a message and an exit status."""

import functools
from collections.abc import Callable
from typing import ParamSpec

import typer

import lanewise as lw

P = ParamSpec("P")


def reporting_errors(command: Callable[P, None]) -> Callable[P, None]:
    """Show an `lw.Error` in one line. Anything else is a bug, and keeps its traceback."""

    @functools.wraps(command)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            command(*args, **kwargs)
        except lw.Error as error:
            typer.echo(f"error: {error}", err=True)
            raise typer.Exit(1) from error

    return guarded
