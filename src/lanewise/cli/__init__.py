"""The `lanewise` command."""

import typer

from lanewise.cli.bench import bench
from lanewise.cli.errors import reporting_errors
from lanewise.cli.info import info
from lanewise.cli.profile import profile
from lanewise.cli.run import run

__all__ = ["app"]

app = typer.Typer(
    help="Machine-learning operators, compiled at run time for this machine.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(reporting_errors(info))
app.command()(reporting_errors(run))
app.command()(reporting_errors(profile))
app.command()(reporting_errors(bench))
