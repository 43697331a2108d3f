"""`skein models`: what the provider offers."""

from pathlib import Path

import anyio
import click

from skein_cli.options import connection_options
from skein_cli.providers.connection import known_keys, resolve
from skein_llm.catalog import list_models
from skein_runtime.config import settings
from skein_runtime.model import ModelError
from skein_runtime.shell.output import plain
from skein_runtime.store.secrets import Secrets


@click.command()
@connection_options
def models(env_file: Path | None, **flags: object) -> None:
    """List the provider's models, one a line."""
    found = settings.load(flags, env_file)
    connection = resolve(found, needs_model=False)
    try:
        names = anyio.run(list_models, connection)
    except ModelError as error:
        click.echo(plain(Secrets(known_keys(found)).mask(str(error))), err=True)
        raise SystemExit(1) from None
    for name in names:
        click.echo(" ".join(plain(name).split()))
    if not names:
        click.echo(f"{connection.provider} lists no models. Load one on the server.", err=True)
