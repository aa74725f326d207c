"""The dashboard, scrape config and alerts, against promtool and a real Prometheus."""

import asyncio
import contextlib
import json
import math
import re
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest
import yaml

from tests.support import REVISIONS, RpcError, failure, text, until

pytestmark = pytest.mark.monitoring

ROOT = Path(__file__).parents[2]
CONFIGS = ROOT / "config/prometheus"
DASHBOARD = ROOT / "grafana/dashboards/prompt-gateway.json"
RULES = yaml.safe_load((CONFIGS / "alerts.yml").read_text())["groups"][0]["rules"]
KEYS = {
    "ops": {"key": "admin-key-0123456789abcdef", "admin": True},
    "prometheus": {"key": "scrape-key-0123456789abcdef", "scrape": True},
}


def promtool(*arguments, input=None):
    done = subprocess.run(["promtool", *arguments], input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_accepts_the_config_and_the_rules_pass_their_tests():
    promtool("check", "config", "--lint-fatal", CONFIGS / "prometheus.yml")
    promtool("test", "rules", CONFIGS / "alerts.test.yml")


def test_each_alert_has_a_case_in_which_it_fires_and_a_runbook_entry():
    cases = yaml.safe_load((CONFIGS / "alerts.test.yml").read_text())["tests"]
    checks = [check for case in cases for check in case["alert_rule_test"]]
    names = [rule["alert"] for rule in RULES]
    assert {check["alertname"] for check in checks if check["exp_alerts"]} == set(names)
    assert re.findall(r"^## (.+)", (ROOT / "docs/runbook.md").read_text("utf-8"), re.M) == names
    for rule in RULES:
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"


def test_the_dashboard_is_what_its_source_generates():
    generated = subprocess.check_output([sys.executable, ROOT / "grafana/generate.py"])
    assert json.loads(generated) == json.loads(DASHBOARD.read_text()), "run `make dashboard`"


@pytest.fixture
async def busy(upstream, serve):
    """A gateway with auth on, under traffic of every revision and outcome until the test ends."""
    new, old, gone = await upstream(), await upstream("2025-06-18", "stdio"), await upstream()
    new.ttl_ms, new.scope = 200, "public"
    for each in (new, old, gone):
        each.everywhere("review", "Review")
        each.prompt("breaks", RpcError(-32603 if each is old else -32602, "no"))
        each.tool("fails", {"content": [text("no")], "isError": True})
    old.on("prompts/list", RpcError(-32603, "no"))
    gateway = await serve(
        {"new": new, "old": old, "gone": gone}, auth={"keys": KEYS}, log={"audit": False}
    )
    clients = [await gateway.connect(revision, key=KEYS["ops"]["key"]) for revision in REVISIONS]
    await gone.stop()

    async def one_round():
        await gateway.get("/status", headers={})
        for client in clients:
            await client.list()
            await failure(client.get("gone__review"))
            await failure(client.get("nobody__review"))
            for prefix in ("new", "old"):
                await client.get(f"{prefix}__review")
                await client.call(f"{prefix}__fails")
                await failure(client.get(f"{prefix}__breaks"))

    async def traffic():
        while True:
            await one_round()

    await one_round()
    task = asyncio.create_task(traffic())
    yield gateway
    task.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await task


async def test_promtool_accepts_the_metrics(busy):
    status, body = await busy.get("/metrics")
    assert status == 200
    assert "mcp_gateway_errors_total{" in body
    promtool("check", "metrics", input=body)


@pytest.fixture
async def prometheus(busy, tmp_path):
    """Asks a Prometheus that runs on the shipped config, with only target, key and pace changed."""
    config = yaml.safe_load((CONFIGS / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(CONFIGS / name) for name in config["rule_files"]]
    [job] = config["scrape_configs"]
    job["static_configs"] = [{"targets": [busy.url.removeprefix("http://")]}]
    job["authorization"] = {"credentials": KEYS["prometheus"]["key"]}
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    log = tmp_path / "prometheus.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            [
                "prometheus",
                "--config.file=prometheus.yml",
                "--storage.tsdb.path=data",
                "--web.listen-address=127.0.0.1:0",
            ],
            cwd=tmp_path,
            stderr=output,
        )

    async def ask(path, **params):
        [address] = re.findall(r'"Listening on".* address=(127.0.0.1:\d+)', log.read_text())
        async with aiohttp.request("GET", f"http://{address}/api/v1/{path}", params=params) as got:
            answer = await got.json()
        assert answer["status"] == "success", (params, answer)
        return answer["data"]

    async def scraped_enough():
        found = await ask("query", query="count_over_time(mcp_gateway_build_info[1m]) >= 4")
        return found["result"]

    with process:
        try:
            await until(lambda: "Server is ready" in log.read_text(), 30)
            await until(scraped_enough, 30)
            yield ask
        finally:
            process.kill()


def interpolated(expression, values):
    return re.sub(r"\$(\w+)", lambda found: values[found[1]], expression)


@pytest.mark.timeout(120)
async def test_every_panel_has_data_and_alerts_see_the_trouble(prometheus):
    board = json.loads(DASHBOARD.read_text())
    everything = {"__rate_interval": "1m"}
    offered = {}
    for variable in board["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(
                r"label_values\((.+), (\w+)\)", variable["query"]
            ).groups()
            match = {"match[]": interpolated(selector, everything)}
            offered[label] = await prometheus(f"label/{label}/values", **match)
            everything[variable["name"]] = variable.get("allValue") or "|".join(offered[label])
    assert offered["job"] == ["prompt-gateway"]
    assert offered["upstream"] == ["gone", "new", "old"]
    assert len(offered["instance"]) == 1

    async def plotted(target, **chosen):
        """Each line's legend and value, as Grafana would show them."""
        query = interpolated(target["expr"], everything | chosen)
        lines = {}
        for each in (await prometheus("query", query=query))["result"]:
            legend = re.sub(r"{{(\w+)}}", r"{\1}", target["legendFormat"]).format(**each["metric"])
            if math.isfinite(value := float(each["value"][1])):
                lines[legend] = value
        return lines

    shown = {}
    for panel in board["panels"]:
        for target in panel.get("targets", ()):
            lines = await plotted(target)
            assert lines, f"{panel['title']} has no data: {target['expr']}"
            assert not await plotted(target, instance="another")
            if "{{upstream}}" in target["legendFormat"]:
                assert {line[:4] for line in await plotted(target, upstream="gone")} <= {"gone"}
            shown.setdefault(panel["title"], {}).update(lines)
    assert shown["Health"] == {"gone": 0, "new": 1, "old": 0.5}
    assert shown["Down or failing"] == {"Down or failing": 2}
    assert "gone: unreachable (-32603)" in shown["Errors by upstream"]
    assert set(REVISIONS) <= shown["Requests by revision"].keys()
    kinds = {"-32602 from client", "-32603 from upstream", "tool_error from upstream", "HTTP 401"}
    assert kinds <= shown["Errors by code and source"].keys()
    assert 0.3 < shown["Error ratio"]["Error ratio"] < 0.8
    assert 0 < shown["Cache hits"]["Cache hits"] < 1

    async def alerts():
        return {each["labels"]["alertname"] for each in (await prometheus("alerts"))["alerts"]}

    async def trouble_is_pending():
        expected = {"GatewayUpstreamDown", "GatewayErrorRatioHigh", "GatewayListsDegraded"}
        return expected <= await alerts()

    await until(trouble_is_pending)
    assert not {"GatewayDown", "GatewayReloadFailed", "GatewayRedisDown"} & await alerts()
    known = await prometheus("label/__name__/values")
    used = {name for rule in RULES for name in re.findall(r"mcp_\w+(?=[{\[)]| ==)", rule["expr"])}
    assert used - set(known) == {"mcp_gateway_redis_up"}
