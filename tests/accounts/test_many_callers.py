"""Fifty callers at once, through refreshes, revocations and new sign-ins."""

import asyncio
import random

import pytest

from gateway.routing.naming import names
from tests.accounts.people import PER_CALLER, Page, person_of
from tests.support import ERAS, HANDSHAKE, RpcError

KEYS = {f"caller{n}": {"key": f"key-of-caller-{n:020}", "admin": n == 0} for n in range(50)}
STEPS = 12
URI = names.qualify_resource("notes", "memo://whoami")


async def live(name, seed, gateways, provider, seen):
    """One caller's day. Each of their sign-ins is as another person, whom only they may meet."""
    chance, key = random.Random(f"{seed} {name}"), KEYS[name]["key"]
    clients = [await gateway.connect(chance.choice(ERAS), key=key) for gateway in gateways]
    person, sure = None, True

    def mine(grant):
        return grant["person"] == person

    for step in range(STEPS):
        client, page = chance.choice(clients), Page(chance.choice(gateways), key)
        event = chance.choice(["none"] * 4 + ["expire"] * 2 + ["revoke", "leave", "join"])
        if event == "join" or step == 0:
            person, sure = f"{name}.{step}", True
            await page.connect(person)
        elif event == "leave":
            person, sure = None, True
            await page.disconnect()
        elif event != "none":
            provider.revoke(mine, refresh_tokens=event == "revoke")
            # The gateway stops renewing for someone whose tokens are refused again and again.
            sure = sure and event == "expire" and seen.count(("expire", name)) < 2
            seen.append((event, name))

        uses = client.tool_text("notes__whoami"), client.text("notes__whoami")
        *results, listed = await asyncio.gather(
            *uses, client.resource_text(URI), client.names(), return_exceptions=True
        )
        prompts = [] if isinstance(listed, RpcError) else listed
        own = [each.removeprefix("notes__of-") for each in prompts if "__of-" in each]
        answers = [each for each in (*results, *own) if not refusal(each)]
        assert set(answers) <= {person}
        assert len(answers) == 4 or not (person and sure), (results, listed)
        seen.extend(answers)


def refusal(outcome):
    return isinstance(outcome, RpcError) or "/connect/notes" in outcome


@pytest.mark.timeout(180)
@pytest.mark.parametrize("era", ERAS)
async def test_nothing_crosses_and_no_token_is_logged(era, start_notes, provider, start_gateways):
    notes = await start_notes(era, ttl_ms=60_000, scope="public")
    servers = {"notes": notes.entry(oauth=PER_CALLER)}
    settings = {"auth": {"keys": KEYS}, "log": {"level": "debug"}, "timeouts": {"list_wait": 30}}
    gateways = await start_gateways(servers, **settings)
    seen = []
    await asyncio.gather(*(live(name, era, gateways, provider, seen) for name in KEYS))

    assert len(seen) > len(KEYS) * STEPS
    assert len(provider.grants("refresh_token")) > len(KEYS)
    spent = [asked["refresh_token"] for asked in provider.grants("refresh_token")]
    assert len(spent) == len(set(spent))
    if era == HANDSHAKE:
        people = {
            (call.session.id, person_of(call.headers)) for call in notes.received if call.session.id
        }
        assert len(people) == len(dict(people))
    for gateway in gateways:
        shown = gateway.log + (await gateway.get("/status"))[1] + (await gateway.get("/metrics"))[1]
        assert not [token for token in provider.issued if token in shown]
        assert "Traceback" not in shown
