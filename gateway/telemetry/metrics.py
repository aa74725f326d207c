"""The gateway's series.

They are plain numbers that one event loop updates, and `exposition` reads them at a scrape:
prometheus-client's own types take a lock for each update, which a request would pay several times.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping

from gateway.protocol import errors

Labels = tuple[str, ...]

BUCKETS = (
    *(0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05),
    *(0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0),
)
_CODES = frozenset({
    *range(errors.INTERNAL_ERROR, errors.INVALID_REQUEST + 1), errors.PARSE_ERROR,
    *errors.STATELESS_CODES, errors.RESOURCE_NOT_FOUND, errors.URL_REQUIRED, errors.RATE_LIMITED,
    -32000, -32001,
})  # fmt: skip


def code_label(code: int) -> str:
    """An unusual code is counted as "other", since an upstream or a client could invent no end."""
    return str(code) if code in _CODES else "other"


class Durations:
    """The buckets and the sum of one series of a histogram."""

    __slots__ = ("counts", "total")

    def __init__(self) -> None:
        self.counts = [0] * (len(BUCKETS) + 1)
        self.total = 0.0

    def observe(self, seconds: float) -> None:
        self.counts[bisect_left(BUCKETS, seconds)] += 1
        self.total += seconds


class Histogram(defaultdict[Labels, Durations]):
    """A histogram by its labels. Use as `histogram[labels].observe(seconds)`."""

    def __init__(self, name: str, text: str, *labels: str) -> None:
        super().__init__(Durations)
        self.name, self.text, self.labels = name, text, labels


class Counter(defaultdict[Labels, int]):
    """A counter by its labels. Use as `counter[labels] += 1`."""

    def __init__(self, name: str, text: str, *labels: str) -> None:
        super().__init__(int)
        self.name, self.text, self.labels = name, text, labels
        if not labels:
            self[()] = 0


class Gauge:
    """A gauge. Its owner sets `read`, which is called at each scrape."""

    def __init__(self, name: str, text: str, *labels: str) -> None:
        self.name, self.text, self.labels = name, text, labels
        self.read: Callable[[], Mapping[Labels, float]] = dict


class Metrics:
    """Every series that the gateway reports, one attribute each."""

    def __init__(self) -> None:
        method, own = "mcp_method_name", "mcp_gateway_"
        self.served = Histogram(
            "mcp_server_operation_duration_seconds",
            "Time from a client's request to its answer.",
            *(method, "mcp_protocol_version"),
        )
        self.fetched = Histogram(
            "mcp_client_operation_duration_seconds",
            "Time that an upstream took to answer.",
            *("upstream", method),
        )
        self.overhead = Histogram(
            own + "overhead_seconds", "Time of a request not spent waiting for others.", method
        )
        self.requests = Counter(
            own + "requests_total", "Requests that have ended, refused ones included.", method
        )
        self.upstream_errors = Counter(
            own + "upstream_errors_total",
            "Requests to an upstream that failed, the gateway's own lists included.",
            *("upstream", "code", "reason"),
        )
        self.errors = Counter(
            own + "errors_total",
            "Errors sent to clients, by JSON-RPC code and who caused them.",
            *("code", "source", "upstream", method),
        )
        self.refusals = Counter(
            own + "http_refusals_total", "Requests refused at the level of HTTP.", "status"
        )
        self.cache = Counter(
            own + "cache_requests_total",
            "Cache look-ups, by result: hit, miss, shared (joined a fetch) or stale.",
            *(method, "result"),
        )
        self.degraded_lists = Counter(
            own + "degraded_lists_total",
            "Lists in which an upstream's part was stale or missing.",
            *("upstream", "reason"),
        )
        self.dropped_entries = Counter(
            own + "dropped_entries_total",
            "List entries left out, by reason: malformed or repeated.",
            *("upstream", "reason"),
        )
        self.empty_prompts = Counter(
            own + "empty_prompts_total", "Prompts that came with no messages.", "upstream"
        )
        self.notices = Counter(
            own + "upstream_notices_total", "Change notices from upstreams.", "upstream"
        )
        self.lost_sessions = Counter(
            own + "upstream_sessions_lost_total",
            "Sessions that ended with their upstream or replica.",
            "upstream",
        )
        self.reloads = Counter(own + "config_reloads_total", "Config reloads.", "result")
        self.reload_ok = Gauge(own + "config_reload_ok", "0 while the config file is rejected.")
        self.restart_needed = Gauge(
            own + "config_restart_needed", "1 while a changed setting waits for a restart."
        )
        self.missing_servers = Gauge(
            own + "config_missing_servers", "Servers that a fault in their entry keeps out."
        )
        self.up = Gauge(own + "upstream_up", "1 while an upstream answers.", "upstream")
        self.failing = Gauge(
            own + "upstream_failing", "1 while an upstream fails its lists or calls.", "upstream"
        )
        self.latency = Gauge(
            own + "latency_seconds",
            "Exact percentiles of what clients' requests took in the last minute.",
            "percentile",
        )
        self.upstream_latency = Gauge(
            own + "upstream_latency_seconds",
            "Exact percentiles of what an upstream took in the last minute.",
            *("upstream", "percentile"),
        )
        self.in_flight = Gauge(own + "upstream_in_flight", "Calls in flight.", "upstream")
        self.queued = Gauge(own + "upstream_queued", "Calls waiting their turn.", "upstream")
        self.connections = Gauge(
            own + "upstream_connections", "Open sessions or processes.", "upstream"
        )
        self.parked = Gauge(own + "parked_calls", "Calls waiting for an answer.", "upstream")
        self.tool_tasks = Gauge(own + "tool_tasks", "Tool calls that run as tasks.", "upstream")
        self.tool_tasks_ended = Counter(
            own + "tool_tasks_ended_total",
            "Tasks by their end: completed, failed, cancelled, expired or lost.",
            *("upstream", "status"),
        )
        self.withheld = Gauge(
            own + "withheld_definitions", "Definitions that differ from the lock file.", "upstream"
        )
        self.streams = Gauge(own + "open_streams", "Open notice streams to clients.")
        self.memory_bytes = Gauge(own + "memory_bytes", "What is held of limits.memory_bytes.")
        self.memory_limit = Gauge(own + "memory_limit_bytes", "limits.memory_bytes.")
        self.memory_waiting = Gauge(own + "memory_waiting", "Messages that wait for memory.")
        self.cache_bytes = Gauge(own + "cache_bytes", "Size of the cache.")
        self.tasks = Gauge(own + "tasks", "Tasks on the event loop.")
        self.redis_up = Gauge(own + "redis_up", "1 while Redis answers; absent without Redis.")

    def __iter__(self) -> Iterator[Histogram | Counter | Gauge]:
        return iter(vars(self).values())
