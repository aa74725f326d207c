import asyncio
import json
import shutil
from pathlib import Path

import msgspec
import pytest
from aiohttp import web

from gateway.auth.errors import CredentialsError
from gateway.auth.outbound.credentials import REJECTIONS, Credentials
from gateway.auth.outbound.login import login
from gateway.auth.outbound.token_requests import TokenRequests
from gateway.auth.outbound.token_store import Tokens
from gateway.config.model import ServerConfig
from gateway.telemetry.redact import MOST_EXPIRING, redact, register
from tests.auth.provider import browse, oauth_error
from tests.auth.replicas import Replica, Store, vault
from tests.support import until

ROBOT = {"grant": "client_credentials", "client_id": "robot", "client_secret": "robot-secret"}


@pytest.fixture
async def docs(upstream, provider):
    docs = await upstream()
    provider.guard(docs)
    provider.clients["robot"] = dict(ROBOT)
    return docs


@pytest.fixture
def credentials(docs, tmp_path, endings):
    def make(oauth=None, folder=tmp_path, cluster=None, url=None, **settings):
        server = ServerConfig(url=url or docs.url, oauth=oauth or {})
        store = vault(folder, cluster, **settings).store("docs", server)
        made = Credentials("docs", TokenRequests(server), store)
        endings.gateways.push_async_callback(made.close)
        return made

    return make


@pytest.fixture
def sign_in(docs, tmp_path):
    async def sign_in():
        server = ServerConfig(url=docs.url, oauth={})
        tokens = await login(server, vault(tmp_path).store("docs", server), browse)
        return f"Bearer {tokens.access_token}"

    return sign_in


async def one_header(*holders):
    (header,) = set(await asyncio.gather(*(each.authorization() for each in holders * 20)))
    return header


async def test_logins_are_picked_up_while_running(credentials, sign_in, clock):
    held = credentials()
    with pytest.raises(CredentialsError, match="run `prompt-gateway login docs`"):
        await held.authorization()
    assert await sign_in() == await held.authorization()
    second = await sign_in()
    clock.advance(2)

    async def replaced():
        return await held.authorization() == second

    await until(replaced)


async def test_tokens_do_not_follow_an_entry_to_another_url(credentials, sign_in, docs):
    await sign_in()
    with pytest.raises(CredentialsError, match="nobody has logged in"):
        await credentials(url=docs.url + "/other").authorization()


async def test_holders_of_one_folder_refresh_once(credentials, sign_in, provider, clock):
    header, holders = await sign_in(), [credentials() for _ in range(3)]
    for refreshes in (1, 2):
        clock.advance(provider.lifetime)
        before, header = header, await one_header(*holders)
        assert header != before
        assert len(provider.grants("refresh_token")) == refreshes
    assert all(redact(token) == "[redacted]" for token in provider.issued)


async def test_replicas_share_a_login_and_refresh_once(
    credentials, sign_in, provider, clock, tmp_path
):
    store = Store()
    first = credentials(cluster=Replica("a", store))
    others = [credentials(folder=tmp_path / name, cluster=Replica(name, store)) for name in "bc"]
    assert await sign_in() == await first.authorization() == await one_header(*others)
    clock.advance(provider.lifetime)
    assert await one_header(*others, first) == f"Bearer {provider.issued[-2]}"
    assert len(provider.grants("refresh_token")) == 1
    assert not store.claims


@pytest.mark.parametrize("signs_in_again", [False, True])
async def test_a_refresh_during_an_outage_does_not_undo_a_disconnection(
    signs_in_again, credentials, sign_in, docs, provider, clock, tmp_path
):
    server, shared = ServerConfig(url=docs.url, oauth={}), Store()
    await sign_in()
    await credentials(cluster=Replica("a", shared)).authorization()
    cut_off = Replica("b", shared)
    on_b = vault(tmp_path / "b", cut_off).store("docs", server)
    assert (await on_b.load()).access_token

    cut_off.store = Store()
    await on_b.remove()
    wanted = (await login(server, on_b, browse)).access_token if signs_in_again else None
    clock.advance(provider.lifetime)
    await credentials(cluster=Replica("a", shared)).authorization()

    cut_off.store = shared
    on_a = vault(tmp_path, Replica("a", shared)).store("docs", server)
    assert [(await each.load()).access_token for each in (on_b, on_a)] == [wanted] * 2


async def test_a_used_up_copy_does_not_end_the_replicas_login(
    credentials, sign_in, provider, clock, tmp_path
):
    store = Store()
    await sign_in()
    await credentials(cluster=Replica("a", store)).authorization()
    clock.advance(provider.lifetime)
    other = credentials(folder=tmp_path / "b", cluster=Replica("b", store))
    renewed = await other.authorization()
    clock.advance(5)
    # As `stdio` does, this one reads the first replica's folder and knows nothing of Redis.
    with pytest.raises(CredentialsError, match="login has ended"):
        await credentials().authorization()
    assert await credentials(cluster=Replica("a", store)).authorization() == renewed


async def test_a_token_in_use_stays_masked_while_others_come_and_go(sign_in, docs, tmp_path):
    await sign_in()
    store = vault(tmp_path).store("docs", ServerConfig(url=docs.url, oauth={}))
    for number in range(MOST_EXPIRING):
        tokens = await store.load()
        register([f"another-upstreams-{number}"], expiring=True)
    assert redact(tokens.access_token) == redact(tokens.refresh_token) == "[redacted]"


async def test_an_empty_token_is_a_failure_and_is_not_asked_for_by_each_request(
    credentials, provider
):
    async def empty(request):
        return web.json_response({"access_token": ""})

    provider.intercept = empty
    held = credentials({**ROBOT, "token_url": f"{provider.origin}/token"})
    for _ in range(20):
        with pytest.raises(CredentialsError, match="not a bearer token"):
            await held.authorization()
    assert provider.hits["/token"] <= 3


async def test_a_token_is_renewed_ahead_without_holding_requests_up(
    credentials, sign_in, provider, clock
):
    held, header = credentials(), await sign_in()
    await held.authorization()
    clock.advance(provider.lifetime - 30)
    assert await held.authorization() == header
    await until(lambda: provider.grants("refresh_token"))


async def test_a_refresh_outlives_its_waiter(credentials, sign_in, provider, clock):
    await sign_in()
    clock.advance(provider.lifetime)
    held, proceed = credentials(), asyncio.Event()

    async def slowly(request):
        await proceed.wait()

    provider.intercept = slowly
    waiter = asyncio.create_task(held.authorization())
    await until(lambda: provider.hits["/token"] == 2)
    waiter.cancel()
    proceed.set()
    await held.close()
    assert await credentials().authorization() == f"Bearer {provider.issued[-2]}"
    assert len(provider.grants("refresh_token")) == 1


async def test_an_ended_login_says_so_and_is_not_tried_again(credentials, sign_in, provider, clock):
    await sign_in()
    provider.refreshable.clear()
    for _ in range(3):
        clock.advance(provider.lifetime)
        with pytest.raises(CredentialsError, match="login has ended; run `prompt-gateway login"):
            await credentials().authorization()
    assert len(provider.grants("refresh_token")) == 1


async def test_an_outage_is_waited_out_and_ends_no_login(credentials, sign_in, provider, clock):
    async def unavailable(request):
        return oauth_error("temporarily_unavailable", 503)

    held, _ = credentials(), await sign_in()
    clock.advance(provider.lifetime)
    provider.intercept = unavailable
    for _ in range(20):
        with pytest.raises(CredentialsError, match="temporarily_unavailable"):
            await held.authorization()
    assert provider.hits["/token"] <= 3
    provider.intercept = None
    clock.advance(30)
    assert await held.authorization() == f"Bearer {provider.issued[-2]}"


async def test_a_rejected_token_is_replaced_once_and_not_for_ever(credentials, provider):
    held = credentials(ROBOT)
    for _ in range(REJECTIONS):
        header = await one_header(held)
        assert all(await asyncio.gather(*(held.rejected(header, None) for _ in range(10))))
    assert not await held.rejected(await one_header(held), None)
    assert len(provider.token_requests) == REJECTIONS + 1


async def test_missing_scopes_are_added_to_those_already_held(credentials, sign_in, provider, docs):
    provider.guard(docs, "read")
    more = 'Bearer error="insufficient_scope", scope="write"'
    robot = credentials(ROBOT)
    assert await robot.rejected(await robot.authorization(), more)
    assert not await robot.rejected(await robot.authorization(), more)
    assert [asked["scope"] for asked in provider.token_requests] == ["read", "read write"]

    person, header = credentials(), await sign_in()
    assert not await person.rejected(await person.authorization(), more)
    assert await person.authorization() == header
    await sign_in()
    assert provider.authorizations[-1]["scope"] == "read write"


@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
async def test_token_url_needs_no_discovery(credentials, provider, docs, method):
    provider.clients["robot"]["token_endpoint_auth_method"] = method
    held = credentials({**ROBOT, "token_url": f"{provider.origin}/token", "scopes": ["a", "b"]})
    asked = provider.live[(await held.authorization()).removeprefix("Bearer ")]
    assert (asked["scope"], asked["resource"]) == ("a b", docs.url)
    assert list(provider.hits) == ["/token"]


async def test_a_secret_goes_to_no_second_issuer(credentials, docs, start_provider, clock):
    await credentials(ROBOT).authorization()
    other = await start_provider()
    other.guard(docs)
    clock.advance(other.lifetime)
    with pytest.raises(CredentialsError, match="now names the issuer"):
        await credentials(ROBOT).authorization()
    assert not other.token_requests


async def test_an_error_that_echoes_the_secret_is_masked(credentials):
    with pytest.raises(CredentialsError) as refused:
        await credentials({**ROBOT, "client_secret": "mistyped-secret"}).authorization()
    assert str(refused.value).endswith("invalid_client: Not [redacted] or Basic [redacted]")


async def test_client_credentials_need_no_writable_folder(credentials, provider, tmp_path, clock):
    (tmp_path / "file").touch()
    held = credentials(ROBOT, tmp_path / "file")
    header = await held.authorization()
    clock.advance(5)
    assert await one_header(held) == header
    await held.close()
    assert len(provider.token_requests) == 1


async def test_a_damaged_or_newer_file_is_explained(credentials, sign_in, tmp_path):
    await sign_in()
    (path,) = tmp_path.glob("tokens/*.json")
    path.write_text(json.dumps({"version": 3}))
    with pytest.raises(CredentialsError, match="has format 3; this release reads up to 2"):
        await credentials().authorization()
    path.write_bytes(b"\xff{")
    with pytest.raises(CredentialsError, match="run `prompt-gateway login docs`"):
        await credentials().authorization()
    assert await sign_in() == await credentials().authorization()


async def test_a_file_of_the_first_release_works_and_is_sealed(tmp_path, endings):
    (released,) = (Path(__file__).parent / "released").iterdir()
    (tmp_path / "tokens").mkdir()
    path = Path(shutil.copy(released, tmp_path / "tokens"))
    server = ServerConfig(url="https://notes.example.com/mcp", oauth={})
    held = Credentials("notes", TokenRequests(server), vault(tmp_path).store("notes", server))
    endings.gateways.push_async_callback(held.close)
    assert await held.authorization() == "Bearer example-access-token"
    assert json.loads(path.read_text())["version"] == 2
    assert "example-" not in path.read_text()

    again = await vault(tmp_path).store("notes", server).load()
    assert again == msgspec.json.decode(released.read_bytes(), type=Tokens)
    assert (again.refresh_token, again.client.secret) == (
        "example-refresh-token",
        "example-client-secret",
    )


async def test_tokens_move_to_a_new_secret_and_are_kept_under_a_wrong_one(
    credentials, sign_in, tmp_path, caplog
):
    header, new = await sign_in(), "a new secret, which is long enough"
    old = json.loads((tmp_path / "key.json").read_text())["secret"]
    with pytest.raises(CredentialsError, match=r"sealed with another `secret`.*login docs"):
        await credentials(secret=new).authorization()
    assert "previous_secrets" in caplog.text
    assert await credentials(secret=new, previous_secrets=[old]).authorization() == header
    assert await credentials(secret=new).authorization() == header
