"""The source of dashboards/prompt-gateway.json. `make dashboard` writes that file."""

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, statetimeline
from grafana_foundation_sdk.builders import timeseries as series
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as model

SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")

SERVED = "mcp_server_operation_duration_seconds"
FETCHED = "mcp_client_operation_duration_seconds"
OVERHEAD = "mcp_gateway_overhead_seconds"
REQUESTS = "mcp_gateway_requests_total"
ERRORS = "mcp_gateway_errors_total"
CACHE = "mcp_gateway_cache_requests_total"
METHOD = "mcp_method_name"

UPSTREAM = 'upstream=~"$upstream"'


def select(metric, *matchers):
    matchers = ('job=~"$job"', 'instance=~"$instance"', *matchers)
    return f"{metric}{{{', '.join(matchers)}}}"


def total(expression, by=""):
    return f"sum by ({by}) ({expression})" if by else f"sum({expression})"


def rate(metric, *matchers, by=""):
    return total(f"rate({select(metric, *matchers)}[$__rate_interval])", by)


def quantile(share, metric, *matchers, by=""):
    buckets = rate(f"{metric}_bucket", *matchers, by=f"le, {by}" if by else "le")
    return f"histogram_quantile({share}, {buckets})"


def exact(percent, metric, *matchers, by=""):
    """Percentiles cannot be added up, so this is that of the slowest instance."""
    chosen = select(f"mcp_gateway_{metric}", f'percentile="p{percent}"', *matchers)
    return f"max by ({by}) ({chosen})"


def hit_ratio(by=""):
    # From the misses, because the series of hits is absent until there is one.
    others = rate(CACHE, 'result!="hit"', by=by)
    return f"1 - {others} / {rate(CACHE, by=by)}"


def panel(builder, title, description, unit, queries):
    """`queries` maps a legend to its expression."""
    builder.title(title).description(description).unit(unit).datasource(SOURCE)
    for letter, (legend, expression) in zip("ABCDEF", queries.items(), strict=False):
        query = prometheus.Dataquery().ref_id(letter).datasource(SOURCE).range()
        builder.with_target(query.expr(expression).legend_format(legend))
    return builder


def thresholds(*steps):
    """Green, then each (value, colour) from that value up."""
    steps = [model.Threshold(value, colour) for value, colour in [(None, "green"), *steps]]
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)


def figure(title, description, unit, expression, *steps):
    latest = common.ReduceDataOptions().calcs(["last"])
    builder = stat.Panel().span(4).height(4).reduce_options(latest).thresholds(thresholds(*steps))
    builder.graph_mode(styles.BigValueGraphMode.AREA).no_value("none")
    return panel(builder, title, description, unit, {title: expression})


def graph(title, description, unit, queries, *, span=8, stacked=False):
    legend = common.VizLegendOptions().show_legend(True).placement(styles.LegendPlacement.BOTTOM)
    tooltip = common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI)
    builder = series.Panel().span(span).height(8).min(0).no_value("None in this period")
    builder.legend(legend.display_mode(styles.LegendDisplayMode.LIST))
    builder.tooltip(tooltip.sort(styles.SortOrder.DESCENDING))
    if stacked:
        builder.stacking(common.StackingConfig().mode(styles.StackingMode.NORMAL)).fill_opacity(30)
    return panel(builder, title, description, unit, queries)


def condition():
    """For each upstream: 0 while it is down, 0.5 while it is failing, or else 1."""
    up, failing = (select(f"mcp_gateway_upstream_{state}", UPSTREAM) for state in ("up", "failing"))
    return f"min by (upstream) ({up} * (1 - {failing} / 2))"


def health():
    states = {
        "0": model.ValueMappingResult("down", "red"),
        "0.5": model.ValueMappingResult("failing", "orange"),
        "1": model.ValueMappingResult("up", "green"),
    }
    builder = statetimeline.Panel().span(16).height(8).mappings([model.ValueMap(states)])
    builder.merge_values(True).legend(common.VizLegendOptions().show_legend(False))
    description = "The worst that any chosen instance sees. The console says why."
    return panel(builder, "Health", description, "none", {"{{upstream}}": condition()})


def overview():
    requests = rate(REQUESTS)
    failed = rate(ERRORS, 'source!="client"')
    troubled = f"sum({condition()} < bool 1)"
    yield figure(
        "Requests", "Requests from clients, those over a limit included.", "reqps", requests
    )
    yield figure(
        "Error ratio",
        "Requests that the gateway or an upstream failed, tool errors included.",
        "percentunit",
        f"{failed} / {requests}",
        *((0.01, "orange"), (0.05, "red")),
    )
    yield figure("p95 latency", "As clients see it.", "s", exact(95, "latency_seconds"))
    yield figure(
        "p99 overhead", "The gateway's own share.", "s", quantile(0.99, OVERHEAD), (0.05, "red")
    )
    yield figure("Cache hits", "Look-ups answered from the cache.", "percentunit", hit_ratio())
    yield figure(
        "Down or failing", "Upstreams, on any chosen instance.", "none", troubled, (1, "red")
    )


def clients():
    yield graph(
        "Requests by method",
        "Methods that the protocol does not have count under one name.",
        "reqps",
        {"{{mcp_method_name}}": rate(REQUESTS, by=METHOD)},
        stacked=True,
    )
    yield graph(
        "Requests by revision",
        "Shows how much traffic is still on an old revision of the protocol.",
        "reqps",
        {"{{mcp_protocol_version}}": rate(f"{SERVED}_count", by="mcp_protocol_version")},
        stacked=True,
    )
    yield graph(
        "Errors by code and source",
        "JSON-RPC errors and tool errors, and requests refused at the HTTP level.",
        "reqps",
        {
            "{{code}} from {{source}}": rate(ERRORS, by="code, source"),
            "HTTP {{status}}": rate("mcp_gateway_http_refusals_total", by="status"),
        },
        stacked=True,
    )
    for percent in (50, 95, 99):
        lines = {"{{mcp_method_name}}": quantile(percent / 100, SERVED, by=METHOD)}
        description = "From a client's request to its answer. An estimate from wide buckets."
        yield graph(f"p{percent} by method", description, "s", lines)


def upstreams():
    def each(metric):
        return total(select(f"mcp_gateway_{metric}", UPSTREAM), "upstream")

    failed = rate("mcp_gateway_upstream_errors_total", UPSTREAM, by="upstream, reason, code")
    yield health()
    yield graph(
        "Errors by upstream",
        "Requests to an upstream that failed, lists included and clients' mistakes aside.",
        "reqps",
        {"{{upstream}}: {{reason}} ({{code}})": failed},
        stacked=True,
    )
    for percent in (50, 95, 99):
        took = exact(percent, "upstream_latency_seconds", UPSTREAM, by="upstream")
        description = "What the upstream took, on the instance where it was slowest."
        yield graph(f"p{percent} by upstream", description, "s", {"{{upstream}}": took})
    yield graph(
        "Requests by upstream",
        "Requests that the gateway sent, its own listing included.",
        "reqps",
        {"{{upstream}}": rate(f"{FETCHED}_count", UPSTREAM, by="upstream")},
    )
    yield graph(
        "Calls and connections",
        "A queue means that the upstream is at its max_in_flight.",
        "none",
        {
            "{{upstream}} in flight": each("upstream_in_flight"),
            "{{upstream}} queued": each("upstream_queued"),
            "{{upstream}} parked": each("parked_calls"),
            "{{upstream}} connections": each("upstream_connections"),
        },
    )
    degraded = rate("mcp_gateway_degraded_lists_total", UPSTREAM, by="upstream, reason")
    yield graph(
        "Stale or partial lists",
        "Lists in which an upstream's part was old or left out.",
        "reqps",
        {"{{upstream}} {{reason}}": degraded},
    )


def gateway():
    yield graph(
        "Overhead",
        "Time of a request not spent waiting for an upstream or for a client's answer.",
        "s",
        {f"p{percent}": quantile(percent / 100, OVERHEAD) for percent in (50, 95, 99)},
    )
    yield graph(
        "Cache hit ratio",
        "An upstream that gives no ttlMs is never a hit, unless cache_ttl is set for it.",
        "percentunit",
        {"{{mcp_method_name}}": hit_ratio(METHOD)},
    )
    yield graph(
        "Streams and tasks",
        "Tasks that keep growing while streams do not are calls that are piling up.",
        "none",
        {
            "open streams": total(select("mcp_gateway_open_streams")),
            "tasks": total(select("mcp_gateway_tasks")),
        },
    )
    yield graph(
        "CPU",
        "One instance serves on one core: near 100%, add a replica.",
        "percentunit",
        {"{{instance}}": rate("process_cpu_seconds_total", by="instance")},
        span=12,
    )
    yield graph(
        "Memory",
        "The gateway's process, without the servers that it started.",
        "bytes",
        {
            "{{instance}} resident": select("process_resident_memory_bytes"),
            "{{instance}} cache": select("mcp_gateway_cache_bytes"),
        },
        span=12,
    )


def variable(label, selector):
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(SOURCE)
        .query(f"label_values({selector}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .current(model.VariableOption(True, "All", "$__all"))
    )


def build():
    board = (
        dashboard.Dashboard("Prompt gateway")
        .uid("prompt-gateway")
        .description("Generated by grafana/generate.py; changes made here are overwritten.")
        .tags(["mcp"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
        # "All" lists the jobs that are gateways: other programs use the same standard names.
        .with_variable(variable("job", "mcp_gateway_build_info"))
        .with_variable(variable("instance", 'mcp_gateway_build_info{job=~"$job"}').all_value(".+"))
        .with_variable(variable("upstream", select("mcp_gateway_upstream_up")).all_value(".+"))
    )
    for row in (overview, clients, upstreams, gateway):
        board.with_row(dashboard.Row(row.__name__.capitalize()))
        for each in row():
            board.with_panel(each)
    built = board.build()
    for number, each in enumerate(built.panels, 1):
        each.id_val = number
    return built


if __name__ == "__main__":
    print(JSONEncoder(sort_keys=True, indent=2).encode(build()))
