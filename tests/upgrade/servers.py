"""The servers that 0.1.0 stood before when it wrote the files in `released`."""

import shlex

from tests.support import HANDSHAKE, form


async def docs(upstream):
    """Its definitions are of the kinds that a gateway repairs, rewrites or might reorder."""
    docs = await upstream(HANDSHAKE)
    docs.prompt("review", required=["code"], optional=["tone"], description="Caf\u00e9\u200b")
    docs.tool("repo/commit", inputSchema={"properties": {"id": {"maximum": 2**70}}}, title=None)
    docs.tool("chart", _meta={"ui": {"resourceUri": "ui://chart"}})
    docs.tool("move", inputSchema={"type": "object", "required": ["to", "from"]})
    docs.resource("memo://plan")

    async def chatty(call):
        call.log("info", "quiet")
        call.log("error", "loud")
        return "done"

    docs.tool("chatty", chatty)
    return docs


async def tickets(upstream):
    """It asks a question, and gives back the state that the retry carries."""
    tickets = await upstream()

    def triage(call):
        if "inputResponses" in call.params:
            return call.params["requestState"]
        asked = {"ticket": form("Which?", "ticket")}
        return {"resultType": "input_required", "inputRequests": asked, "requestState": "step 2"}

    tickets.prompt("triage", triage, optional=["queue"])
    return tickets


def program(fake):
    """An entry for a stdio server, whose command line is the same in every run."""
    entry = fake.entry()
    line = shlex.join([entry["command"], *entry["args"]])
    return {"command": "sh", "args": ["-c", 'eval "exec $SERVER"'], "env": {"SERVER": line}}
