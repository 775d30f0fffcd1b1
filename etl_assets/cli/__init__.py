"""The `etl` command. Each subcommand imports what it needs when it runs, so that --help is quick."""

import atexit
import gc
from typing import Any

import click

from etl_assets.cli.check import check
from etl_assets.cli.init import init
from etl_assets.cli.ledger import prune, rejects, status, trace
from etl_assets.cli.run import amend, release, run, undo
from etl_assets.cli.schema import schema
from etl_assets.cli.ui import desk, ui
from etl_assets.core.errors import EtlError, PipelineError
from etl_assets.core.secrets import redact


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # Looking for garbage among the objects that imports make, then and at exit, would be a sixth of a small run.
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (EtlError, OSError) as error:
            click.echo(redact(str(error)), err=True)
            ctx.exit(2 if isinstance(error, PipelineError) else 1)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Commands,
    commands=[init, check, run, ui, desk, status, trace, undo, release, rejects, amend, prune, schema],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="etl-assets")
def main() -> None:
    """Take in batch files, with every record accounted for.

    \b
    Example:
      etl init inbox/jan.csv > orders.yaml
      etl run orders.yaml
      etl ui
    """
