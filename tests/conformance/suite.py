"""Run the official suite and judge what it wrote.

Its own exit code forgives warnings and unscored scenarios; this does not.
Against any URL that fronts the fixture: python -m tests.conformance.suite URL ERA
"""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass

import yaml

from .expected import ALSO_REQUIRED, NOT_EXPRESSIBLE
from .processes import ROOT, TOOLS

NODE = TOOLS / "node/bin/node"
PACKAGE = TOOLS / "conformance/node_modules/@modelcontextprotocol/conformance"
RESULTS = TOOLS / "conformance-results"
REVISIONS = {"handshake": "2025-11-25", "stateless": "2026-07-28"}
HURRIED = "server-stateless"
"""It waits only 0.5 to 1.5 s for some events, which a busy machine can miss."""


@dataclass
class Verdict:
    title: str
    passed: int
    total: int
    problems: list[str]

    def report(self):
        """Print the outcome; return whether all is well."""
        print(f"{'FAIL' if self.problems else 'ok  '} {self.passed}/{self.total} {self.title}")
        for problem in self.problems:
            print(f"       {problem}")
        sys.stdout.flush()
        return not self.problems


def required(revision, role):
    return yaml.safe_load((PACKAGE / f"requirements/{revision}.yaml").read_text())[role]


def run(folder, *arguments):
    """Returns the finished process; each scenario's checks are left under `folder`."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    command = [NODE, PACKAGE / "dist/index.js", *arguments, "--output-dir", folder]
    with (folder / "suite.log").open("w") as log:
        return subprocess.run(command, stdout=log, stderr=log, cwd=ROOT, timeout=600)


def faults(folder, scenario):
    """What went wrong in a scenario, by check id."""
    found = list(folder.glob(f"{scenario}-????-??-??T*/checks.json"))
    checks = json.loads(found[0].read_text()) if found else []
    wrong = {
        check["id"]: f"{check['status']}: {check.get('errorMessage') or check['description']}"
        for check in checks
        if check["status"] in ("FAILURE", "WARNING")
    }
    # The suite adds its wire-schema check even to a scenario that skipped all of its own.
    proven = any(c["status"] == "SUCCESS" and not c["id"].startswith("wire-") for c in checks)
    return wrong if wrong or proven else {"no-check-passed": f"see {folder / 'suite.log'}"}


def judge(title, outcomes, scored, excused=(), excused_may_pass=False):
    """`outcomes` has each scenario's faults; `excused` has (scenario, check id) pairs."""
    seen = {(name, check): why for name, wrong in outcomes.items() for check, why in wrong.items()}
    # A check is only ever excused for a warning, which the suite counts as a pass.
    unexcused = {
        key: why for key, why in seen.items() if key not in excused or why.startswith("FAILURE")
    }
    problems = [f"{name} {check} {why}" for (name, check), why in unexcused.items()]
    problems += [
        f"{name} {check} is excused in expected.py but passed: remove it there"
        for name, check in excused
        if (name, check) not in seen and not excused_may_pass
    ]
    failed = {name for name, _ in unexcused}
    return Verdict(title, len(set(scored) - failed), len(scored), problems)


def server_scenarios(url, revision, upstream_era, label, excused_may_pass=False):
    folder = RESULTS / f"{label}-{upstream_era}-{revision}"
    process = run(folder, "server", "--url", url, "--requirements", revision)
    scored = required(revision, "server")
    outcomes = {n: faults(folder, f"server-{n}") for n in (*scored, *ALSO_REQUIRED[revision])}
    title = f"server scenarios of {revision}, {label}, {upstream_era} fixture"
    excused = NOT_EXPRESSIBLE.get((revision, upstream_era), ())
    missed = [check for check in outcomes.get(HURRIED, ()) if (HURRIED, check) not in excused]
    if missed:
        print(f"{HURRIED} runs a second time, for {', '.join(missed)}")
        outcomes[HURRIED] = scenario_faults(url, revision, HURRIED, label)
    verdict = judge(title, outcomes, scored, excused, excused_may_pass)
    if process.returncode and not missed:
        verdict.problems.append(f"the suite failed: see {folder / 'suite.log'}")
    return verdict


def scenario_faults(url, revision, scenario, label):
    folder = RESULTS / f"{label}-{scenario}"
    selection = ["--scenario", scenario, "--spec-version", revision, "--force"]
    run(folder, "server", "--url", url, *selection)
    return faults(folder, f"server-{scenario}")


def server_scenario(url, revision, scenario, label):
    outcomes = {scenario: scenario_faults(url, revision, scenario, label)}
    return judge(f"{scenario}, {label}", outcomes, [scenario])


def client_scenario(revision, scenario, driver, *arguments):
    """Returns the scenario's faults when the module `driver` plays the client."""
    folder = RESULTS / "-".join(["client", revision, scenario.replace("/", "-"), *arguments])
    command = shlex.join([sys.executable, "-m", driver, *arguments])
    selection = ["--scenario", scenario, "--spec-version", revision, "--force"]
    process = run(folder, "client", "--command", command, *selection)
    wrong = faults(folder, scenario)
    if process.returncode and not wrong:
        return {"driver": f"FAILURE: see {folder / 'suite.log'}"}
    return wrong


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("era", choices=REVISIONS, help="of the fixture behind the URL")
    parser.add_argument("--label", default="url", help="names the run and its results folder")
    parser.add_argument(
        "--several-sessions",
        action="store_true",
        help="replicas each have an upstream session, so an excused check may pass",
    )
    options = parser.parse_args()
    verdicts = [
        server_scenarios(
            options.url, revision, options.era, options.label, options.several_sessions
        ).report()
        for revision in REVISIONS.values()
    ]
    sys.exit(not all(verdicts))
