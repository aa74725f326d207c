"""All of `make conformance`, or the named parts: python -m tests.conformance [PART ...]."""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from . import suite
from .driver import SCENARIOS
from .expected import NOT_EXPRESSIBLE, WITHOUT_WAITING
from .processes import ROOT, fixture, gateway
from .suite import RESULTS, REVISIONS


@contextmanager
def gateway_over_fixture(era, label, **settings):
    with fixture(era, RESULTS / f"{label}-{era}-fixture.log") as upstream:
        servers = {"fixture": {"url": upstream, "prefix": "", **settings}}
        with gateway(servers, RESULTS / f"{label}-{era}-gateway.log") as url:
            yield url


def direct():
    """The fixture alone, so that a failure in the next part is the gateway's."""
    for era, revision in REVISIONS.items():
        with fixture(era, RESULTS / f"direct-{era}-fixture.log") as url:
            yield suite.server_scenarios(url, revision, era, "direct")


def server():
    for era in REVISIONS:
        for label, path in {"merged": "/mcp", "bridge": "/servers/fixture/mcp"}.items():
            with gateway_over_fixture(era, label) as url:
                endpoint = url.removesuffix("/mcp") + path
                for revision in REVISIONS.values():
                    yield suite.server_scenarios(endpoint, revision, era, label)
        with gateway_over_fixture(era, "no-waiting", wait_for_tasks=False) as url:
            label = f"no-waiting-{era}"
            yield suite.server_scenario(url, REVISIONS["stateless"], WITHOUT_WAITING, label)
    for (revision, era), checks in NOT_EXPRESSIBLE.items():
        for scenario, _ in checks:
            with gateway_over_fixture(era, "new-session") as url:
                yield suite.server_scenario(url, revision, scenario, "new-session")


def skills():
    """The demo's library, and the same through a second gateway."""
    library = {"team": {"folder": str(ROOT / "gateway/demo/library")}}
    with (
        gateway(library, RESULTS / "library-gateway.log") as first,
        gateway({"first": {"url": first}}, RESULTS / "second-gateway.log") as second,
    ):
        for label, url in {"library": first, "second-gateway": second}.items():
            for part in ("enumeration", "manifest", "directory"):
                scenario = f"sep-2640-skills-{part}"
                yield suite.server_scenario(url, REVISIONS["stateless"], scenario, label)


def client():
    for revision in REVISIONS.values():
        names = [
            name for name in suite.required(revision, "client") if not name.startswith("auth/")
        ]
        unscored = ["json-schema-2020-12-preservation"]
        assert {*names, *unscored} <= SCENARIOS.keys()
        for era in REVISIONS:
            outcomes = {
                name: suite.client_scenario(revision, name, "tests.conformance.driver", era)
                for name in names + unscored
            }
            yield suite.judge(f"client scenarios of {revision}, {era} client", outcomes, names)


def auth():
    for revision in REVISIONS.values():
        names = [name for name in suite.required(revision, "client") if name.startswith("auth/")]
        scenarios = [*names, "auth/client-credentials-basic"]
        play = partial(suite.client_scenario, revision, driver="tests.auth.conformance_driver")
        # Unlike the other parts, these measure no timing, so they can share the machine.
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            outcomes = dict(zip(scenarios, pool.map(play, scenarios), strict=True))
        yield suite.judge(f"authorization scenarios of {revision}", outcomes, names)


PARTS = {part.__name__: part for part in (direct, server, skills, client, auth)}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
chosen = parser.parse_args().parts or PARTS
if unknown := set(chosen) - PARTS.keys():
    parser.error(f"no part named {', '.join(unknown)}")
verdicts = [verdict.report() for name in chosen for verdict in PARTS[name]()]
print(f"Each check and log is in {RESULTS}")
sys.exit(not all(verdicts))
