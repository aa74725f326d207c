"""The common kind of case: one trial beside its baselines."""

from dataclasses import dataclass, replace

from bench.measure import Bench, Figures
from bench.report import Row, show
from bench.trial import Trial


@dataclass(frozen=True)
class Baseline:
    name: str
    trial: Trial
    at_least: float | None = None


@dataclass(frozen=True)
class Comparison:
    work: str
    trial: Trial
    baselines: list[Baseline]


def relay(trial: Trial, at_least: float | None = None) -> Baseline:
    """The same work through the relay, which knows only stateless JSON over HTTP."""
    upstreams = replace(trial.upstreams, era="stateless", transport="json")
    same = replace(trial, upstreams=upstreams, client="stateless", front="http")
    same = replace(same, auth=None, feature=None)
    if upstreams.list_ttl_ms == 0:
        return Baseline("relay that merges", replace(same, system="merging relay"), at_least)
    return Baseline("relay", replace(same, system="relay"), at_least)


def beside_relay(work: str, trial: Trial, at_least: float | None = None) -> Comparison:
    return Comparison(work, trial, [relay(trial, at_least)])


async def compare(bench: Bench, cases: dict[str, Comparison]) -> list[tuple[str, Row]]:
    """Measure all the cases together, so that a baseline that they share is run once a round."""
    trials = [
        trial
        for case in cases.values()
        for trial in (case.trial, *(baseline.trial for baseline in case.baselines))
    ]
    figures = dict(zip(trials, await bench.measure(*trials), strict=True))
    return [
        (name, _row(case, baseline, figures[case.trial], figures[baseline.trial]))
        for name, case in cases.items()
        for baseline in case.baselines
    ]


def _row(case: Comparison, baseline: Baseline, ours: Figures, theirs: Figures) -> Row:
    if case.trial.front == "command":
        return Row(f"{case.work}: time", "ms", ours.p50, baseline.name, theirs.p50)
    note = f"CPU {show(ours.cpu, 'µs')} against {show(theirs.cpu, 'µs')}"
    if case.trial.connections == 1:
        return Row(f"{case.work}: time", "µs", ours.p50, baseline.name, theirs.p50, note=note)
    note += f", so {theirs.cpu / ours.cpu:.2f} by CPU"
    if caveat := ours.caveat or theirs.caveat:
        note += f"; {caveat}"
    return Row(case.work, "/s", ours.rate, baseline.name, theirs.rate, baseline.at_least, note=note)
