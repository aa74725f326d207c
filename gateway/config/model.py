"""The checked form of a config. Durations are seconds and sizes are bytes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, Self, TypeVar

import platformdirs
from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from gateway.config.errors import ConfigWarning, Invalid, Location, SkipKind, quoted
from gateway.config.secrets import of_config
from gateway.config.sections.auth import Access, ApiKey, Auth, Grant, OAuth, RateLimit
from gateway.config.sections.base import FilePath, RedisUrl, Secret, Section, matching, setting
from gateway.config.sections.catalog import Override, Profile, ProfileTable, Search, SearchChoice
from gateway.config.sections.listen import Listen, Tls, is_loopback
from gateway.config.sections.prefixes import cuts_cleanly, prefix_from
from gateway.config.sections.server import ServerConfig, UpstreamOAuth
from gateway.config.sections.tuning import Limits, Log, Timeouts
from gateway.config.sections.units import MIB

__all__ = [
    "MIB",
    "Access",
    "ApiKey",
    "Auth",
    "Config",
    "Grant",
    "Limits",
    "Listen",
    "Log",
    "OAuth",
    "Override",
    "Profile",
    "RateLimit",
    "Search",
    "ServerConfig",
    "Timeouts",
    "Tls",
    "UpstreamOAuth",
]

Separator = Annotated[str, matching(r"[!-~]{1,8}", "must be 1 to 8 ASCII characters, such as __")]
G = TypeVar("G", bound=Grant)


class Config(Section):
    """All the settings of a gateway."""

    guards = ("auth", "lock_file")

    servers: dict[str, ServerConfig] = Field(
        alias="mcpServers", description="The upstreams, by name."
    )
    listen: Listen = setting("Where the gateway is reached.", Listen())
    auth: Auth = setting("Who may call, and what they may use.", Auth())
    limits: Limits = setting("Bounds on sizes and counts.", Limits())
    timeouts: Timeouts = setting("How long things may take.", Timeouts())
    log: Log = setting("What is logged, and how.", Log())
    lazy: bool = setting("Start each program at its first use, and stop it when it is idle.", False)
    separator: Separator = setting("What stands between a prefix and a name.", "__")
    max_tool_name: int = setting(
        "A longer prefixed tool name is shortened to end in a digest.", 55, ge=16
    )
    prompts_as_tools: bool = setting(
        "Add the tools `list_prompts` and `get_prompt`, for clients without prompts.", False
    )
    search: SearchChoice = setting(
        "List three tools that find and call the others, in place of every tool.", False
    )
    profiles: ProfileTable = setting(
        "Named sets of rules and options, each served at `/profiles/NAME/mcp`.", {}
    )
    lock_file: FilePath | None = setting(
        "Withhold definitions that differ from this file, which `prompt-gateway lock` writes.", None
    )
    secret: Secret | None = setting(
        "Seals session ids, request state and stored tokens. By default a key is made and kept in "
        "`state_dir`.",
        None,
        repr=False,
    )
    previous_secrets: tuple[Secret, ...] = setting(
        "Earlier values of `secret`, still accepted while it is rotated.", (), repr=False
    )
    redis: RedisUrl | None = setting(
        "The Redis or Valkey server that replicas share. Needs `secret`.", None, repr=False
    )
    state_dir: FilePath = Field(
        default_factory=lambda: platformdirs.user_state_path("prompt-gateway"),
        description="Holds the key, sessions and upstream tokens. By default, the user's state "
        "folder.",
    )

    # Never set by a file.
    skipped: dict[str, str] = Field(default={}, exclude=True)
    """Entries that are not started, each with the reason."""
    skip_kinds: SkipJsonSchema[dict[str, SkipKind]] = Field(default={}, exclude=True)
    """The kind of each of those reasons."""
    skipped_prefixes: dict[str, str] = Field(default={}, exclude=True)
    """The `prefix` of those that have one."""
    warnings: SkipJsonSchema[tuple[ConfigWarning, ...]] = Field(default=(), exclude=True)
    """What the file says to no effect, such as an unknown key."""
    companions: tuple[Path, ...] = Field(default=(), exclude=True)
    """The client's other files that were looked for. A change to one calls for a reload."""
    one_off: bool = Field(default=False, exclude=True)
    """Whether a command asks for itself, and so is no guide to what clients are like."""
    on_stdio: SkipJsonSchema[bool] = Field(default=False, exclude=True)
    """Whether the gateway's one client is the program that started it."""
    rules_set_aside: SkipJsonSchema[tuple[tuple[Location, Access], ...]] = Field(
        default=(), exclude=True, repr=False
    )
    """The rules of the `auth` that such a command runs without. They are still checked."""
    secrets: frozenset[str] = Field(default=frozenset(), exclude=True, repr=False)
    """Values that must appear in no log, error, metric or status."""

    def prefix(self, name: str) -> str:
        """What a server's exposed names start with; empty for none."""
        chosen = self.servers[name].prefix
        return prefix_from(name) if chosen is None else chosen

    def label(self, name: str) -> str:
        """What access rules call a server: its prefix, or one made from its key if it has none."""
        server = self.servers.get(name)
        return (server.prefix if server else self.skipped_prefixes.get(name)) or prefix_from(name)

    def roots(self, name: str) -> Literal["client"] | tuple[Path, ...]:
        """The folders that a server is given as roots, unless it gets its client's."""
        chosen = self.servers[name].roots if name in self.servers else None
        if chosen is None:
            # A remote client's paths belong to another machine, yet would replace the operator's.
            local = self.on_stdio or (self.listen.is_local and not self.auth.enabled)
            chosen = "client" if local else "none"
        return () if chosen == "none" else chosen

    def is_lazy(self, name: str) -> bool:
        """A command that asks for itself needs what the program says now."""
        server = self.servers.get(name)
        if server is None or not server.command or self.one_off:
            return False
        return self.lazy if server.lazy is None else server.lazy

    def rules(self) -> Iterator[tuple[Location, Access]]:
        """Every `allow` and `deny` pair as it is written, with its place."""
        yield from ((("auth", *at), grant) for at, grant in self.auth.rules())
        yield from ((("profiles", name), profile) for name, profile in self.profiles.items())

    def search_at(self, profile: str | None) -> Search | None:
        """The search at an endpoint, if it is on. What a profile leaves out is the top level's."""
        own = self.profiles[profile].search if profile in self.profiles else None
        if not (self.search if own is None else own):
            return None
        usual = self.search if isinstance(self.search, Search) else Search()
        changes = own.model_dump(exclude_unset=True) if isinstance(own, Search) else None
        return usual.model_copy(update=changes) if changes else usual

    def prompts_as_tools_at(self, profile: str | None) -> bool:
        own = self.profiles[profile].prompts_as_tools if profile in self.profiles else None
        return self.prompts_as_tools if own is None else own

    def models(self) -> set[str]:
        """The embedding models that any endpoint searches with."""
        searches = map(self.search_at, (None, *self.profiles))
        return {search.model for search in searches if search and search.model}

    def with_profiles(self, grant: G) -> G:
        """The grant as if the rules of its profiles were written into it.

        A profile without `allow` gives everything only if nothing else in the grant has one.
        """
        if grant.profiles is None:
            return grant
        parts: list[Access] = [grant, *(self.profiles[name] for name in grant.profiles)]
        allow = tuple(glob for part in parts for glob in part.allow or ())
        deny = tuple(glob for part in parts for glob in part.deny)
        if grant.profiles and all(part.allow is None for part in parts):
            allow = ("*",)
        return grant.model_copy(update={"allow": allow, "deny": deny})

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        owners: dict[str, str] = {}
        for name in self.servers:
            if not name.strip() or not name.isprintable():
                raise Invalid("a server's name must be printable text", "mcpServers", name)
            prefix, label = self.prefix(name), self.label(name)
            if not cuts_cleanly(prefix, self.separator):
                raise Invalid(
                    f"the prefix `{prefix}` runs into the separator `{self.separator}`, so its "
                    "names could not be routed; set another `prefix` or `separator`",
                    "mcpServers",
                    name,
                )
            # Prefixes also stand in URIs, where case is not always kept.
            first = owners.setdefault(label.lower(), name)
            if first != name:
                raise Invalid(
                    f"this server and {quoted(first)} would both go by the prefix `{label}` (case "
                    "is ignored); rename one, or give it another `prefix`",
                    "mcpServers",
                    name,
                )
        return self

    @model_validator(mode="after")
    def _check_exposure(self) -> Self:
        if not (self.auth.enabled or self.auth.single_caller or is_loopback(self.listen.host)):
            raise Invalid(
                f"{self.listen.host} is beyond loopback and there is no authentication, so anyone "
                "who can reach it could use every server. Either add `auth.keys` or `auth.oauth`, "
                "or, if all clients are one trusted person, set `auth: {single_caller: true}`",
                "listen",
                "host",
            )
        for name, server in self.servers.items() if self.auth.enabled else ():
            if "authorization" in map(str.lower, server.forward_headers):
                raise Invalid(
                    "with auth on, a client's Authorization is its gateway credential, which never "
                    "goes upstream; map another header, as in {X-Upstream-Token: Authorization}",
                    *("mcpServers", name, "forward_headers"),
                )
            if server.oauth and server.oauth.grant == "login" and not server.shared_identity:
                raise Invalid(
                    "with auth on, every caller would act as the person who ran `login`; set "
                    "`shared_identity: true` on this server to accept that, or use "
                    "`grant: per_caller` for each caller's own account",
                    *("mcpServers", name, "oauth"),
                )
        return self

    @model_validator(mode="after")
    def _check_accounts(self) -> Self:
        unknown_url = not (self.listen.public_url or is_loopback(self.listen.host))
        for name, server in self.servers.items():
            at = "mcpServers", name, "oauth", "grant"
            if server.connects and unknown_url:
                raise Invalid("needs `listen.public_url`, for the link that people open", *at)
            if server.has_accounts and not (server.connects or self.auth.oauth):
                raise Invalid("needs `auth.oauth`, whose tokens it exchanges", *at)
        return self

    @model_validator(mode="after")
    def _check_access(self) -> Self:
        if self.auth.oauth and not (self.auth.oauth.audiences or self.listen.public_url):
            raise Invalid(
                "needs `listen.public_url` or `audiences`, to tell tokens that are meant for this "
                "gateway from the provider's other tokens",
                *("auth", "oauth"),
            )
        for at, rules in self.rules():
            for index, glob in enumerate(rules.deny):
                if not any(mark in glob for mark in ("*", "?", "[", "__", self.separator)):
                    raise Invalid(
                        "matches nothing, so it would deny nothing; write <prefix>__* for a whole "
                        "server, or *__<name> for a name on any server",
                        *(*at, "deny", index),
                    )
        return self

    @model_validator(mode="after")
    def _check_profiles(self) -> Self:
        for at, grant in self.auth.rules():
            for index, name in enumerate(grant.profiles or ()):
                if name not in self.profiles:
                    known = ", ".join(self.profiles) or "none"
                    message = f"is not under `profiles`, which has {known}"
                    raise Invalid(message, "auth", *at, "profiles", index)
        return self

    @model_validator(mode="after")
    def _check_secret(self) -> Self:
        if self.redis and not self.secret:
            raise Invalid(
                "needs `secret`, so that replicas can read each other's sessions; set it to the "
                "same long random text on all of them",
                "redis",
            )
        return self

    @model_validator(mode="after")
    def _gather_secrets(self) -> Self:
        found = of_config(self.servers.values(), self.auth, self.redis)
        own = filter(None, (self.secret, *self.previous_secrets))
        object.__setattr__(self, "secrets", self.secrets.union(found, own))
        return self
