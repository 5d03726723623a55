"""Turning the library's errors into a message and an exit status."""

import functools
from collections.abc import Callable
from typing import ParamSpec

import typer

import lanewise as lw

P = ParamSpec("P")


def reporting_errors(command: Callable[P, None]) -> Callable[P, None]:
    """Show an `lw.Error` or a lack of memory in one line. Any other is a bug: it is raised."""

    @functools.wraps(command)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> None:
        try:
            command(*args, **kwargs)
        except lw.Error as error:
            typer.echo(f"error: {error}", err=True)
            raise typer.Exit(1) from error
        except MemoryError as error:
            typer.echo("error: there is not enough memory", err=True)
            raise typer.Exit(1) from error

    return guarded
