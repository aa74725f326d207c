"""Where this project's demands differ from the suite's. docs/conformance.md gives the reasons."""

# Scenarios that the suite runs without scoring them, and that must pass here all the same.
ALSO_REQUIRED = {
    "2025-11-25": ("server-session-lifecycle", "json-schema-2020-12"),
    "2026-07-28": (
        "json-schema-2020-12",
        "http-header-validation",
        "http-custom-header-server-validation",
        "tasks-capability-negotiation",
        "tasks-dispatch-and-envelope",
        "tasks-lifecycle",
        "tasks-mrtr-composition",
        "tasks-mrtr-input",
        "tasks-request-headers",
        "tasks-request-state-removal",
        "tasks-wire-fields",
    ),
}

# It demands an error where the gateway by default waits, so it runs with `wait_for_tasks: false`.
WITHOUT_WAITING = "tasks-required-task-error"

# Checks that end in a warning with an upstream of the other era, by (revision, upstream era).
# One that stops warning fails the run, so this cannot go stale.
NOT_EXPRESSIBLE = {
    # It sends an answer under the key `user_name` without having been asked. A handshake server's
    # key is its request id, which an earlier scenario has used up for that session.
    ("2026-07-28", "handshake"): (
        ("input-required-result-ignore-extra-params", "sep-2322-ignore-unexpected-params"),
    ),
}
