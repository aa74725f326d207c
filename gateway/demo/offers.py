"""The prompts, tools and resources of the three demo servers."""

from gateway.demo.server import DemoArgument, DemoPrompt, DemoResource, DemoServer, DemoTool

_FOCUS = DemoArgument(
    "focus",
    "What should the review look at first?",
    default="correctness",
    choices=("correctness", "security", "performance", "readability", "tests"),
)

CODE = DemoServer(
    "code",
    "Prompts for reviewing, testing and committing code.",
    prompts=[
        DemoPrompt(
            "review",
            "Review code",
            "Review a change against the team's checklist",
            [DemoArgument("target", "A file, branch or pasted diff"), _FOCUS],
            "Review {target}, looking at {focus} first, then at the attached checklist.\n"
            "For each finding give the file and line, an input that shows the fault, and the "
            "smallest fix. Put what must change before merging first. If nothing must, say so.",
            attachment="guide://review-checklist",
            asks=_FOCUS,
        ),
        DemoPrompt(
            "write_tests",
            "Write tests",
            "Write the tests that a piece of code lacks",
            [
                DemoArgument("target", "A file or function"),
                DemoArgument(
                    "framework",
                    "The test framework",
                    default="the project's test framework",
                    choices=("pytest", "vitest", "jest", "junit", "go test", "cargo test"),
                ),
            ],
            "List what {target} promises its callers, including on empty, huge and invalid input. "
            "With {framework}, write one test for each promise that has none, named after the "
            "promise. Use real collaborators where they are quick. Run the tests, and report a "
            "failure as a possible bug instead of changing the test to pass.",
        ),
        DemoPrompt(
            "commit_message",
            "Write a commit message",
            "Describe the staged changes",
            [
                DemoArgument(
                    "style",
                    "The form of the subject",
                    default="imperative",
                    choices=("imperative", "conventional"),
                )
            ],
            "Read the staged changes and write their commit message in the {style} style: a "
            "subject of at most 60 characters, then a body that says why. If they do two "
            "unrelated things, propose how to split them instead.",
        ),
    ],
    resources=[
        DemoResource(
            "review-checklist",
            "guide://review-checklist",
            "- Input from outside is checked where it enters.\n"
            "- Each failure reaches someone who can act on it.\n"
            "- A test fails without the change.\n"
            "- It can be rolled back, stored data included.",
        )
    ],
)

_TICKETS = {
    "BUG-101": "Checkout charges twice when Pay is pressed again during a slow response. "
    "14 customers since release 4.2.",
    "BUG-102": "CSV export stops at 10,000 rows without a warning. Seen on one large account.",
    "BUG-103": "The password reset link has expired on arrival for users east of UTC.",
}


def _search(text: str) -> str:
    lines = (f"{key}: {report}" for key, report in _TICKETS.items())
    return "\n".join(line for line in lines if text.casefold() in line.casefold()) or "No match."


_TICKET = DemoArgument("ticket", "The ticket's key", choices=tuple(_TICKETS))

TICKETS = DemoServer(
    "tickets",
    "A tracker with three sample tickets. Search it before reporting a bug.",
    prompts=[
        DemoPrompt(
            "triage",
            "Triage a ticket",
            "Rate a ticket and name the next step",
            [_TICKET],
            "Triage {ticket}, attached. Rate it from S1 (money or data is being lost) to S4 "
            "(cosmetic), with the reason. Give the likeliest cause, the quickest way to confirm "
            "it, and what to ask the reporter.",
            attachment="ticket://{ticket}",
        ),
        DemoPrompt(
            "reply",
            "Reply to a reporter",
            "Draft an answer to a ticket's reporter",
            [
                _TICKET,
                DemoArgument(
                    "state",
                    "Where the ticket stands",
                    default="confirmed",
                    choices=("confirmed", "fixed", "not-reproduced", "not-planned"),
                ),
            ],
            "Draft a reply of under 100 words to the reporter of {ticket}, attached, whose state "
            "is {state}. Say what we know, what they can do meanwhile and what happens next. "
            "Promise no date.",
            attachment="ticket://{ticket}",
        ),
    ],
    tools=[
        DemoTool(
            "search", "Find tickets by a text", [DemoArgument("text", "What to look for")], _search
        )
    ],
    resources=[DemoResource(key, f"ticket://{key}", report) for key, report in _TICKETS.items()],
)

OPS = DemoServer(
    "ops",
    "Prompts for releases and incidents.",
    prompts=[
        DemoPrompt(
            "release_notes",
            "Write release notes",
            "Turn recent commits into release notes",
            [
                DemoArgument("since", "The tag or commit of the last release"),
                DemoArgument(
                    "audience",
                    "Who will read them",
                    default="users",
                    choices=("users", "operators", "developers"),
                ),
            ],
            "Write release notes for {audience} from the commits since {since}. Start with what "
            "breaks and how to upgrade, then what is new, then what is fixed. Leave out what "
            "they cannot notice.",
        ),
        DemoPrompt(
            "postmortem",
            "Draft a postmortem",
            "Draft a blameless incident report",
            [DemoArgument("incident", "What happened, or a pasted timeline")],
            "Draft a blameless postmortem of this incident: {incident}\n"
            "Cover impact, timeline, causes, what slowed detection and recovery, and follow-up "
            "work that can be checked off. Mark what you do not know as an open question.",
        ),
    ],
)
