"""The command line. Each command calls the API function of its name, and shows the record."""

import atexit
import gc
import io
import json
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

import click

from interp_probe.api import commands
from interp_probe.api.runs import Run, as_run
from interp_probe.cli.options import parameter
from interp_probe.config import StudySettings
from interp_probe.errors import InterpProbeError, Unfinished, first_line, is_out_of_memory


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="interp-probe")
def main() -> None:
    """Find what a probe on a language model has learned, why it fails under shift, and what is
    wrong with its dataset.

    Start with: interp-probe prune --task 66_living-room
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every terminal can show every text
        sys.stdout.reconfigure(errors="replace")
    # Walking the millions of objects that torch and its kin import takes seconds, and frees none.
    gc.set_threshold(100_000, 20, 100)
    # Triton, though, complains at length of any object of its own that is left at exit.
    atexit.register(lambda: None if "triton" in sys.modules else gc.freeze())


def _add(name: str) -> None:
    function, settings = commands.COMMANDS[name]

    def work(as_json: bool, **options: Any) -> None:
        try:
            with redirect_stdout(sys.stderr):  # what libraries print must not spoil the record
                run = function(**options)
        except Unfinished as error:
            _show(as_run(error.record), as_json)
            raise
        _show(run, as_json)

    as_json = click.Option(["--json", "as_json"], is_flag=True, help="Print the record as JSON.")
    _register(name, work, settings, (function.__doc__ or "").partition("\n")[0], as_json)


def _serve(**options: Any) -> None:
    settings = commands.parse_settings(StudySettings, options)
    from interp_probe.api.server import serve

    serve(settings)


def _register(
    name: str, work: Callable[..., None], settings: Any, summary: str, *more: click.Option
) -> None:
    def callback(**options: Any) -> None:
        try:
            work(**{key: value for key, value in options.items() if value != ()})
        except click.exceptions.Exit, BrokenPipeError:
            raise
        except (Exception, KeyboardInterrupt) as error:
            if os.environ.get("INTERP_PROBE_DEBUG"):
                raise
            _fail(error)

    positional = commands.POSITIONAL.get(name, ())
    parameters = [
        parameter(key, field, key in positional) for key, field in settings.model_fields.items()
    ]
    main.add_command(
        click.Command(name, callback=callback, params=[*parameters, *more], help=summary)
    )


def _show(run: Run, as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps(run, indent=1))
    else:
        run.show()


def _fail(error: BaseException) -> None:
    from interp_probe.render.blocks import visible

    if isinstance(error, InterpProbeError):
        message = str(error)
    elif isinstance(error, KeyboardInterrupt):
        message = "Interrupted. Finished work is kept: run the same command to go on."
    elif isinstance(error, OSError):
        message = (
            f"{first_line(error)}\nCheck that there is room and permission to write, or choose "
            "other folders with --out and INTERP_PROBE_CACHE. Finished work is kept."
        )
    elif is_out_of_memory(error):
        message = "The run ran out of memory. Give it fewer rows, or a lower --max-tokens."
    else:
        message = (
            f"{type(error).__name__}: {first_line(error)}\nThis is a fault in interp-probe. Set "
            "INTERP_PROBE_DEBUG=1 to see where it arose."
        )
    click.echo("Error: " + "\n".join(map(visible, message.split("\n"))), err=True)
    raise click.exceptions.Exit(getattr(error, "exit_code", 1))


for _name in commands.COMMANDS:
    _add(_name)
_register("mcp", _serve, StudySettings, "Serve the tools of `investigate` to a coding assistant.")
