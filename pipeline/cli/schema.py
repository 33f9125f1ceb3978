"""`pipeline schema`"""

import click

from pipeline.description.schema import published


@click.command("schema")
def command() -> None:
    """Print the JSON schema of a model file."""
    click.echo(published(), nl=False)
