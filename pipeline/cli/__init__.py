"""The command line. A command is imported only when it is used, so each pays for its own start-up alone."""

import errno
import keyword
from importlib import import_module
from typing import Any

import click

from pipeline.errors import DeviceError, Error

COMMANDS = ("run", "validate", "plan", "compare", "bench", "tune", "import", "devices", "schema")
INTERRUPTED = 130  # what shells report for Ctrl-C


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return import_module(f"pipeline.cli.{cmd_name}{'_' * keyword.iskeyword(cmd_name)}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Error as error:
            # Diagnostics begin with their own place in the file.
            message, status = str(error) if hasattr(error, "problems") else f"error: {error}", error.exit_status
        except MemoryError:
            message, status = "error: the machine ran out of memory", DeviceError.exit_status
        except OSError as error:
            if error.errno == errno.EPIPE:  # as after `| head`: click ends quietly
                raise
            message, status = f"error: {error}", DeviceError.exit_status
        except KeyboardInterrupt:
            message, status = "interrupted", INTERRUPTED
        click.echo(message, err=True)
        ctx.exit(status)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="opencl-pipeline", prog_name="pipeline")
def main() -> None:
    """Describe a neural network in YAML; run it on any OpenCL device.

    Exit status: 0 fine, 1 the model or an input is wrong, 2 wrong usage, 3 the device or the machine is at fault.
    """
