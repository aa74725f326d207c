import asyncio
import base64
import hashlib
import json
import subprocess
import sys

import jwt
import pytest
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa

from gateway.auth.errors import DeniedError
from gateway.auth.inbound import signing_keys
from gateway.auth.inbound.callers import Authenticator
from gateway.config.model import Config
from gateway.protocol.caller import LOCAL

PUBLIC = "https://gw.example.com/team"
RESOURCE = f"{PUBLIC}/mcp"
SERVERS = {"docs": {"command": "docs"}, "db": {"command": "db"}}


def config(public_url=PUBLIC, **auth):
    listen = {"public_url": public_url}
    return Config.model_validate({"mcpServers": SERVERS, "listen": listen, "auth": auth})


@pytest.fixture
def trusting(provider, endings):
    def make(public_url=PUBLIC, keys=None, previous=None, **oauth):
        oauth = {"issuer": provider.issuer, **oauth}
        made = Authenticator(config(public_url, keys=keys or {}, oauth=oauth), previous)
        endings.gateways.push_async_callback(made.close)
        return made

    return make


async def admitted(authenticator, token):
    return await authenticator.verify(f"Bearer {token}", RESOURCE)


async def denial(authenticator, token, resource=RESOURCE):
    with pytest.raises(DeniedError) as denied:
        await authenticator.verify(token and f"Bearer {token}", resource)
    assert authenticator.recall(f"Bearer {token}") is None
    return denied.value


def usable(caller):
    return [name for name in SERVERS if caller.rules is None or caller.rules.permits(name, "x")]


def test_without_auth_everybody_is_local():
    assert Authenticator(config()).recall("Bearer anything") is LOCAL
    assert Authenticator(config()).metadata(RESOURCE) is None


def test_a_key_is_known_by_its_text_or_its_hash():
    hashed = "sha256:" + hashlib.sha256(b"second-key").hexdigest()
    known = Authenticator(config(keys={"a": {"key": "first-key"}, "b": {"key_hash": hashed}}))
    assert known.recall("Bearer first-key").name == "a"
    assert known.recall("bearer  second-key ").name == "b"
    for wrong in (None, "", "Bearer ", "first-key", "Basic first-key", f"Bearer {hashed}"):
        assert known.recall(wrong) is None
    assert known.recall("Bearer first-key\udcff") is None


def test_a_scrape_key_may_use_nothing():
    caller = Authenticator(config(keys={"p": {"key": "k", "scrape": True}})).recall("Bearer k")
    assert (caller.scrape, caller.admin, usable(caller)) == (True, False, [])


async def test_no_key_has_the_name_of_another_caller(provider, trusting):
    names = [f"{provider.issuer}#ada", "ada", "local", "key#local"]
    known = trusting(keys={name: {"key": f"key-{n}"} for n, name in enumerate(names)})
    tokens = [provider.token(RESOURCE), *(f"key-{n}" for n in range(4))]
    assert len({LOCAL.name, *[(await admitted(known, token)).name for token in tokens]}) == 6


def test_keys_alone_import_no_oauth_library():
    program = """
import sys, gateway.auth.inbound.callers as c, gateway.config.model as m
c.Authenticator(m.Config(servers={}, auth={"keys": {"a": {"key": "k"}}}))
print({"joserfc", "authlib"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


async def test_the_challenge_says_how_to_sign_in(provider, trusting):
    known = trusting(scopes={"docs": {"allow": ["docs__*"]}, "root": {"admin": True}})
    assert (await denial(known, None)).headers["WWW-Authenticate"] == (
        'Bearer realm="prompt-gateway", '
        f'resource_metadata="{PUBLIC}/.well-known/oauth-protected-resource/mcp", scope="docs"'
    )
    assert 'error="invalid_token"' in (await denial(known, "wrong")).headers["WWW-Authenticate"]
    assert known.metadata(RESOURCE) == {
        "resource": RESOURCE,
        "authorization_servers": [provider.issuer],
        "bearer_methods_supported": ["header"],
        "scopes_supported": ["docs"],
    }


async def test_the_host_header_is_no_audience_and_stays_text(provider, trusting):
    known = trusting(public_url=None, audiences=["api://gateway"])
    claimed = 'https://other.example", x="\r\n/mcp'
    denied = await denial(known, provider.token(claimed), claimed)
    assert "audience" in denied.message
    assert "other.example%22, x=%22%0D%0A/" in denied.headers["WWW-Authenticate"]


async def test_a_verified_token_is_recalled_until_it_expires(provider, trusting, clock):
    known, token = trusting(), provider.token(RESOURCE, exp=int(clock.wall()) + 100)
    assert known.recall(f"Bearer {token}") is None
    caller = await admitted(known, token)
    assert known.recall(f"Bearer {token}") is caller
    other = await admitted(known, provider.token(RESOURCE))
    assert other.name == caller.name == f"{provider.issuer}#ada"
    assert other.credential != caller.credential
    clock.advance(101)
    assert (await denial(known, token)).message == "The token has expired"


@pytest.mark.parametrize(
    ("claims", "blamed"),
    [
        ({"iss": "https://other.example"}, "iss"),
        ({"iss": None}, "iss"),
        ({"aud": "https://gw.example.com/mcp"}, "audience"),
        ({"aud": f"{PUBLIC}/mcp2"}, "audience"),
        ({"aud": None}, "aud"),
        ({"aud": {"a": 1}}, "aud"),
        ({"exp": 1}, "expired"),
        ({"exp": None}, "exp"),
        ({"exp": "never"}, "exp"),
        ({"exp": float("nan")}, "exp"),
        ({"nbf": 2**39}, "nbf"),
        ({"sub": None}, "sub"),
        ({"sub": ""}, "sub"),
    ],
)
async def test_a_wrong_claim_is_named(provider, trusting, claims, blamed):
    denied = await denial(trusting(), provider.token(RESOURCE, **claims))
    assert denied.status == 401
    assert blamed in denied.message


@pytest.mark.parametrize(
    "audience", [PUBLIC, RESOURCE + "/", "HTTPS://GW.example.com:443/team/mcp", ["x", "api://gw"]]
)
async def test_audiences_that_mean_this_gateway(provider, trusting, audience):
    caller = await admitted(trusting(audiences=["api://gw"]), provider.token(audience))
    assert caller.rules is None


async def test_a_token_for_one_endpoint_reaches_only_that_server(provider, trusting):
    token = provider.token(f"{PUBLIC}/servers/db/mcp", groups=["ops"])
    caller = await admitted(trusting(groups={"ops": {"admin": True}}), token)
    assert (usable(caller), caller.admin) == (["db"], False)


async def test_an_audience_names_a_server_by_its_key_before_any_prefix(provider, endings):
    servers = {"db": {"command": "x", "prefix": "sql"}, "vault": {"command": "x", "prefix": "db"}}
    settings = {"listen": {"public_url": PUBLIC}, "auth": {"oauth": {"issuer": provider.issuer}}}
    known = Authenticator(Config.model_validate({"mcpServers": servers, **settings}))
    endings.gateways.push_async_callback(known.close)
    caller = await admitted(known, provider.token(f"{PUBLIC}/servers/db/mcp"))
    assert (caller.rules.reaches("sql"), caller.rules.reaches("db")) == (True, False)


async def test_tokens_that_the_issuer_did_not_sign_are_refused(provider, trusting):
    def part(value):
        return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")

    known, good = trusting(), provider.token(RESOURCE)
    header, payload, signature = good.split(".")
    claims = jwt.decode(good, options={"verify_signature": False})
    odd_headers = [[], "alg", {}, {"alg": []}, {"alg": "RS256"}, {"alg": "ES256", "kid": {}}]
    for token in [
        f"{header}.{part(claims | {'sub': 'eve'})}.{signature}",
        jwt.encode(claims, None, "none"),
        jwt.encode(claims, jwt.Key.load("k" * 32, "HS256"), headers={"kid": provider.key_id}),
        provider.token(RESOURCE, header={"crit": ["new"], "new": 1}),
        *(f"{part(odd)}.{payload}.{signature}" for odd in odd_headers),
        *("..", "é.é.é", "\udcff.a.b", "a" * 200_000 + ".b.c"),
    ]:
        assert (await denial(known, token)).status == 401


@pytest.mark.parametrize("algorithm", ["RS256", "PS512", "EdDSA"])
@pytest.mark.filterwarnings("ignore:EdDSA is deprecated")
async def test_usual_algorithms_and_headers(provider, trusting, algorithm):
    edwards = algorithm == "EdDSA"
    key = ed25519.Ed25519PrivateKey.generate() if edwards else rsa.generate_private_key(65537, 2048)
    provider.rotate(key, algorithm)
    for header in ({"typ": "at+jwt", "nonce": "n" * 2000}, {"kid": None}):
        assert (await admitted(trusting(), provider.token(RESOURCE, header))).expires


async def test_a_new_signing_key_works_at_once_and_a_withdrawn_one_ends(provider, trusting, clock):
    known, old_key, old = trusting(), provider.key_id, provider.token(RESOURCE)
    await asyncio.gather(*(admitted(known, provider.token(RESOURCE)) for _ in range(20)))
    await admitted(known, old)
    provider.rotate()
    await admitted(known, provider.token(RESOURCE))
    assert provider.hits["/jwks"] == 2
    del provider.keys[old_key]
    clock.advance(signing_keys.FRESH_FOR + 1)
    assert (await denial(known, old)).status == 401


async def test_unknown_keys_do_not_flood_the_issuer(provider, trusting):
    known = trusting()
    for n in range(20):
        await denial(known, provider.token(RESOURCE, {"kid": f"unknown-{n}"}))
    assert provider.hits["/jwks"] == 2


async def test_known_keys_outlast_the_issuer_and_a_reload(provider, trusting, clock):
    known = trusting()
    await admitted(known, provider.token(RESOURCE))
    await provider.stop()
    clock.advance(signing_keys.FRESH_FOR + 1)
    known = trusting(previous=known)
    await admitted(known, provider.token(RESOURCE))
    clock.advance(signing_keys.USABLE_FOR)
    denied = await denial(known, provider.token(RESOURCE))
    assert (denied.status, denied.headers) == (503, {"Retry-After": "1"})


async def test_jwks_url_needs_no_metadata(provider, trusting):
    await admitted(trusting(jwks_url=f"{provider.origin}/jwks"), provider.token(RESOURCE))
    assert list(provider.hits) == ["/jwks"]


async def test_an_endless_key_set_is_cut_off(provider, trusting, caplog):
    async def flood(request):
        return web.Response(body=b" " * 2**21)

    provider.intercept = flood
    assert (await denial(trusting(), provider.token(RESOURCE))).status == 503
    assert "more than 1048576 bytes" in caplog.text


GRANTS = {
    "scopes": {"docs": {"allow": ["docs__*"]}, "watch": {"scrape": True}},
    "groups": {"staff": {}, "guests": {"deny": ["db__*"]}, "ops": {"admin": True}},
}


@pytest.mark.parametrize(
    ("claims", "servers", "admin"),
    [
        ({"scope": "openid docs"}, ["docs"], False),
        ({"scp": ["docs"]}, ["docs"], False),
        ({"groups": "staff"}, ["docs", "db"], False),
        ({"groups": ["staff", "guests", 7]}, ["docs"], False),
        ({"groups": ["ops"]}, ["docs", "db"], True),
        ({"scope": "watch"}, [], False),
    ],
)
async def test_scopes_and_groups_add_up(provider, trusting, claims, servers, admin):
    caller = await admitted(trusting(**GRANTS), provider.token(RESOURCE, **claims))
    assert (usable(caller), caller.admin) == (servers, admin)


@pytest.mark.parametrize("claims", [{}, {"scope": "staff"}, {"groups": ["docs", "guests"]}])
async def test_a_token_that_is_granted_nothing_gets_403(provider, trusting, claims):
    denied = await denial(trusting(**GRANTS), provider.token(RESOURCE, **claims))
    assert denied.status == 403
    assert 'error="insufficient_scope"' in denied.headers["WWW-Authenticate"]


async def test_naming_admins_or_guests_shuts_nobody_else_out(provider, trusting):
    groups = {"ops": {"admin": True}, "guests": {"deny": ["db__*"]}}
    known = trusting(groups=groups, group_claim="realm_access.roles")
    other = provider.token(RESOURCE, realm_access={"roles": ["offline_access"]})
    assert usable(await admitted(known, other)) == ["docs", "db"]
    guest = provider.token(RESOURCE, realm_access={"roles": ["guests"]})
    assert usable(await admitted(known, guest)) == ["docs"]


CONTRACTORS = {"contractors": {"deny": ["db__*"]}}
OVERAGE = {"_claim_names": {"groups": "src1"}, "_claim_sources": {"src1": {"endpoint": "x"}}}


@pytest.mark.parametrize(
    ("claims", "why"),
    [
        (OVERAGE, "too many"),
        (OVERAGE | {"groups": ["staff"]}, "too many"),
        ({"hasgroups": True}, "too many"),
        ({}, "no `groups` claim"),
        ({"groups": [{"name": "contractors"}]}, "not a list of names"),
        ({"groups": {"contractors": {}}}, "not a list of names"),
    ],
)
async def test_unknown_groups_escape_no_deny(provider, trusting, claims, why):
    token = provider.token(RESOURCE, **claims)
    caller = await admitted(trusting(groups=CONTRACTORS), token)
    assert usable(caller) == ["docs"]
    assert why in caller.caveat
    assert why in (await denial(trusting(groups={"members": {}}), token)).message
    unrestricted = await admitted(trusting(groups={"ops": {"admin": True}}), token)
    assert (usable(unrestricted), unrestricted.caveat) == (["docs", "db"], "")


async def test_a_provider_may_be_trusted_to_leave_out_only_an_empty_claim(provider, trusting):
    known = trusting(groups=CONTRACTORS, omits_empty_groups=True)
    assert usable(await admitted(known, provider.token(RESOURCE))) == ["docs", "db"]
    assert usable(await admitted(known, provider.token(RESOURCE, **OVERAGE))) == ["docs"]


@pytest.mark.parametrize(
    ("named", "groups", "denied"),
    [
        ("contractors", ["/contractors"], True),
        ("contractors", ["/staff/contractors/emea"], True),
        ("contractors", ["CORP\\Contractors"], True),
        ("contractors", ["CN=Contractors,OU=Groups,DC=example"], True),
        ("contractors", ["contractors@example.com"], True),
        ("contractors", "staff contractors", True),
        ("contractors", "staff,contractors", True),
        ("/staff/contractors", ["/staff/contractors/emea"], True),
        ("/staff/contractors", ["contractors"], True),
        ("/staff/contractors", ["/staff", "/other/contractors"], False),
        ("contractors", ["subcontractors", "former contractors"], False),
        ("contractors", [], False),
    ],
)
async def test_a_deny_knows_each_spelling_of_a_group(provider, trusting, named, groups, denied):
    known = trusting(groups={named: {"deny": ["db__*"]}})
    caller = await admitted(known, provider.token(RESOURCE, groups=groups))
    assert (usable(caller), caller.caveat) == (["docs"] if denied else ["docs", "db"], "")


@pytest.mark.parametrize(
    ("group", "admin"), [("/ops", True), ("/guests/ops", False), ("/ops/x", False), ("OPS", False)]
)
async def test_only_the_group_itself_grants(provider, trusting, group, admin):
    known = trusting(groups={"ops": {"admin": True}})
    assert (await admitted(known, provider.token(RESOURCE, groups=[group]))).admin is admin
