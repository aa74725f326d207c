"""`login`: sign in to an upstream that uses OAuth."""

import asyncio
import sys
import webbrowser
from threading import Thread
from typing import Annotated

import typer

from gateway.cli.options import ConfigFile
from gateway.config.errors import ConfigError
from gateway.config.load import load
from gateway.config.model import Config, ServerConfig
from gateway.protocol.caller import LOCAL
from gateway.telemetry import redact
from gateway.telemetry.logs import escape


def command(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The upstream's key in mcpServers.")],
    config: ConfigFile,
    port: Annotated[
        int,
        typer.Option(
            min=0,
            max=65535,
            show_default="any free port",
            help="The port of the redirect URI, http://127.0.0.1:PORT/callback.",
        ),
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page, as well as printing it.")] = True,
    new_issuer: Annotated[
        bool,
        typer.Option("--new-issuer", help="Accept that the upstream's issuer has changed."),
    ] = False,
) -> None:
    """Sign in to an upstream that uses OAuth, and store its tokens."""
    # Authlib is slow to import, and `--help` imports every command.
    from gateway.accounts.personal import owner_of
    from gateway.auth.errors import CredentialsError
    from gateway.auth.outbound.login import login
    from gateway.auth.outbound.token_store import Vault
    from gateway.state.seal import Sealer

    async def show(url: str) -> None:
        print(f"To sign in to {escape(name)}, open this page:\n\n{url}\n", flush=True)
        if browser:
            # With some browsers, `open` returns only when they are closed.
            Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    loaded = load(config)
    redact.register(loaded.secrets)
    server = _server(loaded, name)
    owner = owner_of(LOCAL) if server.connects else ""
    store = Vault(loaded.state_dir, Sealer(loaded)).store(name, server, owner)
    try:
        tokens = asyncio.run(login(server, store, show, port=port, new_issuer=new_issuer))
    except CredentialsError as error:
        sys.exit(escape(redact.redact(f"Error: cannot sign in to {name}: {error}")))
    print(escape(f"Signed in to {name}. The tokens are in {store.path}"))
    if (
        server.oauth
        and server.oauth.grant != "client_credentials"
        and tokens.expires
        and not tokens.refresh_token
    ):
        print("No refresh token was issued, so you will have to log in again when this one ends.")


def _server(config: Config, name: str) -> ServerConfig:
    if name in config.skipped:
        raise ConfigError(escape(f"{name} is not started: {config.skipped[name]}"))
    if name not in config.servers:
        known = ", ".join(config.servers)
        raise ConfigError(escape(f"The config has no upstream {name!r}. It has: {known}"))
    server = config.servers[name]
    if server.url is None:
        raise ConfigError(escape(f"{name} is a command, and takes its credentials from `env`."))
    if server.oauth is None:
        raise ConfigError(escape(f"Add `oauth: {{}}` to {name}, so that it uses the login."))
    if server.oauth.grant == "token_exchange":
        raise ConfigError(escape(f"{name} takes each caller's own token, and needs no login."))
    return server
