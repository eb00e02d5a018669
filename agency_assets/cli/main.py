"""The `agency` command: its subjects put together, and how it ends."""

import gc
import io
import os
import sys
import traceback
from typing import Annotated, NoReturn

import typer

from agency_assets.cli.commands import controls, data, lab, reports, research, sessions, setup, universe
from agency_assets.cli.commands import home as home_commands
from agency_assets.cli.exit_codes import ExitCode, problem_of
from agency_assets.cli.help import Sections, examples
from agency_assets.cli.options import HomeOption
from resources.runtime.interrupts import ctrl_c_past_finalizers, noticing_ctrl_c

app = typer.Typer(cls=Sections, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for subject in (home_commands, setup, data, sessions, reports, lab, controls, research):
    app.add_typer(subject.app)
app.add_typer(universe.app, name="universe")


def _show_version(is_asked: bool) -> None:
    if is_asked:
        from importlib import metadata

        print(f"agency {metadata.version('agency')}")
        raise typer.Exit


@app.callback(epilog=examples("demo", "why --help"))
def agency(
    home: HomeOption = None,
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """An ethical, long-only paper-trading agency for US stocks. Start with: agency demo"""
    if home:
        os.environ["AGENCY_HOME"] = str(home)


def main() -> None:
    # Libraries and a year of rows are millions of long-lived objects; the default would scan them all the time.
    gc.set_threshold(200_000, 20, 100)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    with ctrl_c_past_finalizers(), noticing_ctrl_c() as was_pressed:
        try:
            app(prog_name="agency")
        except BaseException as error:
            if isinstance(error, SystemExit) and not (error.code and was_pressed()):
                raise
            _fail(KeyboardInterrupt() if was_pressed() else error)
        finally:
            gc.freeze()  # Spares the interpreter a last collection, which can take a second.


def _fail(error: BaseException) -> NoReturn:
    problem = problem_of(error)
    if problem.code is ExitCode.INTERRUPTED:
        print(problem.message, file=sys.stderr)  # Rich may be half imported.
    else:
        from agency_assets.cli.terminal import say

        if problem.code is ExitCode.CRASH:
            traceback.print_exception(error)
        say(f"Error: {problem.message}", "red", stderr=True)
    sys.exit(problem.code)
