"""Mixed requests to a real gateway while its upstreams fail and its config changes."""

import argparse
import asyncio
import collections
import contextlib
import itertools
import random
import signal
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.soak.traffic import Traffic
from tests.soak.upstreams import WAYS, Upstream
from tests.soak.windows import Windows
from tests.support.client import Client
from tests.support.links import HttpLink
from tests.support.referee import Referee, envelope_faults, era_faults
from tests.support.running import Process
from tests.support.wire import STATELESS

WARM_UP = 3000
"""Requests before the starting level is read, so that lazy imports and caches are behind it."""
WINDOWS_SHARE = 0.05
"""The part of all requests that goes to the stateful upstreams."""
LOSS_COMES = 120
"""Seconds for which a storm goes on, at most, if no window has lost its state yet."""
SESSIONS_END = 10
"""Seconds in which the last tasks expire, and then their sessions have been idle for too long."""
SOCKETS_END = 9
"""Seconds in which idle sockets close, which takes up to twice 4 s."""
MEMORY_SLACK = 12
"""MiB. An allocator keeps some of what it has needed once."""
SETTINGS = {
    "limits": {"cache_bytes": "1MiB"},
    "timeouts": {
        "config_poll": 0.2,
        "retry_max": 0.5,
        "list_wait": 2,
        "connect": 2,
        "idle_connection": 2,
    },
}


class QuickReferee(Referee):
    def fault(self, why, message):
        super().fault(why, message)
        if len(self.faults) <= 50:
            print(f"{time.strftime('%X')} VIOLATION {self.faults[-1]}", flush=True)

    def judge(self, revision, message, answering=None):
        for why in envelope_faults(message) or era_faults(revision, message, answering):
            self.fault(why, message)


class Soak:
    def __init__(self, folder, seed):
        self.upstreams = [Upstream(way, well, folder) for well in (True, False) for way in WAYS]
        self.sick = [each for each in self.upstreams if not each.well]
        self.gateway, self.referee = Process(None, folder), QuickReferee()
        self.crowds = []
        self.seed, self.random, self.faults = seed, random.Random(seed), collections.Counter()

    def servers(self, stormy=False):
        return {each.name: each.entry(stormy) for each in self.upstreams}

    async def run(self, requests):
        async with contextlib.AsyncExitStack() as endings:
            for each in self.upstreams:
                endings.push_async_callback(each.stop)
                await each.start()
            endings.push_async_callback(self.gateway.close)
            await self.gateway.start(self.servers(), **SETTINGS)
            self.process = psutil.Process(self.gateway.process.pid)
            self.crowds = [self.crowd(Traffic, stateful=False), self.crowd(Windows, stateful=True)]
            await self.all_up()
            await self.send(WARM_UP, stormy=False)
            await self.come_to_rest()
            await asyncio.sleep(SOCKETS_END)
            before = await self.level()

            await self.storm(requests)

            await self.all_up()
            await self.send(1000, stormy=False)
            await self.come_to_rest()
            await self.check_return_to(before)
            await self.check_idle()
            self.check_ledgers({token for each in self.crowds for token in each.ran})
            await self.check_exit()
        return self.referee.faults

    def crowd(self, kind, stateful):
        upstreams = [each for each in self.upstreams if each.stateful == stateful]
        return kind(self.gateway.url, upstreams, self.referee, self.seed)

    async def send(self, requests, stormy):
        traffic, windows = self.crowds
        for each in self.crowds:
            each.stormy = stormy
            each.outcomes.clear()
        share = round(requests * WINDOWS_SHARE)
        await asyncio.gather(traffic.send(requests - share), windows.send(share))

    async def send_until_state_is_lost(self, requests):
        """Only by chance does a fault strike a session that its window uses again."""
        await self.send(requests, stormy=True)
        windows, until = self.crowds[1], time.monotonic() + LOSS_COMES
        while not windows.outcomes["reset with notice"] and time.monotonic() < until:
            await windows.send(windows.CLIENTS * windows.VISIT)

    async def storm(self, requests):
        traffic, windows = self.crowds
        began = time.monotonic()
        sending = asyncio.create_task(self.send_until_state_is_lost(requests))
        await asyncio.gather(sending, self.harm(sending), self.reload(sending))
        print(f"{requests:,} requests in {time.monotonic() - began:.0f} s:")
        for counts in (traffic.outcomes, windows.outcomes, self.faults):
            print(f"  {dict(counts)}")
        if not traffic.outcomes["failed by a sick upstream"]:
            self.referee.fault("no fault was felt", self.faults)
        if not windows.outcomes["reset with notice"]:
            self.referee.fault("no window was told of lost state", self.faults)

    async def all_up(self):
        for each in self.upstreams:
            await self.gateway.reaches(each.name, state="up")

    async def harm(self, sending):
        cases = itertools.product(("killed", "frozen"), self.random.sample(self.sick, len(WAYS)))
        for fault, upstream in itertools.cycle(cases):
            longest = 0.6 if fault == "killed" else 4
            await upstream.suffer(fault, self.random.uniform(0, longest), self.process)
            self.faults[fault] += 1
            if (await asyncio.wait([sending], timeout=0.3))[0]:
                return

    async def reload(self, sending):
        """Replaces one upstream's connections, retunes another, and adds or removes a third."""
        for round in itertools.count():
            if (await asyncio.wait([sending], timeout=1.5))[0]:
                break
            servers = self.servers(stormy=True)
            replaced, retuned = self.random.sample(list(servers.values()), 2)
            replaced["env" if "command" in replaced else "headers"] = {"Round": str(round)}
            retuned["max_queued"] = 1000 + round
            if round % 2:
                servers["extra"] = self.upstreams[round // 2 % len(WAYS)].entry()
            self.gateway.write_config(servers, **SETTINGS)
            if round % 3 == 0:
                self.gateway.process.send_signal(signal.SIGHUP)
            self.faults["reloads"] += 1
        self.gateway.write_config(self.servers(), **SETTINGS)
        await asyncio.sleep(1)
        if await self.gateway.metric("mcp_gateway_config_reloads_total", result="success") < round:
            self.referee.fault("reloads were missed", round)

    async def come_to_rest(self):
        """An upstream whose last session had run a tool has none left, and any other has one. A
        list gives each just one, so that two levels can be compared."""
        await asyncio.sleep(SESSIONS_END)
        link = HttpLink(self.gateway.url + "/mcp", {})
        client = Client(self.referee, link, STATELESS)
        await link.open(client)
        await client.list("tools")
        await client.close()
        for each in self.upstreams:
            await self.gateway.reaches(each.name, connections=1)

    async def level(self):
        process, upstreams = self.process, (await self.gateway.status())["upstreams"].values()
        return {
            "tasks": int(await self.gateway.metric("mcp_gateway_tasks")),
            "calls": int(sum(s["in_flight"] + s["queued"] + s["parked"] for s in upstreams)),
            "tool tasks": sum(s["tasks"] for s in upstreams),
            "descriptors": process.num_fds(),
            "processes": len(process.children(recursive=True)),
            "MiB": round(process.memory_info().rss / 2**20),
        }

    async def check_return_to(self, before):
        for _ in range(3 * SOCKETS_END):
            await asyncio.sleep(1)
            after = await self.level()
            slack = {"MiB": MEMORY_SLACK}
            above = [name for name in after if after[name] > before[name] + slack.get(name, 0)]
            if not above:
                break
        print(f"At rest before: {before}\nAt rest after:  {after}")
        for name in above:
            self.referee.fault(f"{name} did not return to {before[name]}", after[name])

    async def check_idle(self):
        self.process.cpu_percent()
        await asyncio.sleep(2)
        if (share := self.process.cpu_percent()) >= 5:
            self.referee.fault("the gateway is busy without clients, in % of a core", share)

    def check_ledgers(self, ran):
        runs = collections.Counter(token for each in self.upstreams for token in each.runs())
        print(f"{len(runs):,} tool calls ran")
        if twice := [token for token, count in runs.items() if count > 1]:
            self.referee.fault("tools ran twice", twice)
        if never := ran - runs.keys():
            self.referee.fault("tools were answered and never ran", never)

    async def check_exit(self):
        children = self.process.children(recursive=True)
        with contextlib.suppress(TimeoutError):
            await self.gateway.close()
        if code := await self.gateway.process.wait():
            self.referee.fault("the gateway's exit code is not 0", code)
        if left := [child for child in children if child.is_running()]:
            self.referee.fault("children outlived the gateway", left)
        if "Traceback" in (log := self.gateway.log):
            self.referee.fault("the log has a traceback", log[log.index("Traceback") :])


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--requests", type=int, default=200_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder for the log and the ledgers")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.keep:
            options.keep.mkdir()
        violations = asyncio.run(
            Soak(options.keep or Path(folder), options.seed).run(options.requests)
        )
    print(f"{len(violations)} violations")
    return bool(violations)


if __name__ == "__main__":
    sys.exit(main())
