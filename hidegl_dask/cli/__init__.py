"""The `hidegl` command. Each command imports the pipeline only when it runs, so that help is instant."""

from typing import Any

import click

from hidegl_dask import __version__
from hidegl_dask.cli.appending import append
from hidegl_dask.cli.demo import demo
from hidegl_dask.cli.labelling import build, label, predict
from hidegl_dask.cli.loop import audit, evaluate, suggest
from hidegl_dask.errors import ClusterError, InputError
from hidegl_dask.terminal import printable


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        """What the user can mend is reported without a traceback."""
        try:
            return super().invoke(context)
        except BrokenPipeError:  # as with `| head`, which click ends quietly
            raise
        except (InputError, ClusterError, OSError) as error:
            raise click.ClickException("\n".join(map(printable, str(error).split("\n")))) from error

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Commands, commands=[demo, label, predict, build, append, suggest, audit, evaluate])
@click.version_option(__version__, prog_name="hidegl")
def main() -> None:
    """Give a class to millions of rows from a few labels."""
