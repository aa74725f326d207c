"""Servers whose lists hold what some client refuses, or what a prefix could break."""

from pydantic import AnyUrl

from tests.bends.bend import bend, rewrite_replies
from tests.support import messages, text


def schema(**fields):
    return {"type": "object", **fields}


@bend()
def pages(fake):
    fake.page_size = 1


def end_lists_with(fake, cursor):
    def rewrite(reply, call):
        if call.method.endswith("/list"):
            reply["result"]["nextCursor"] = cursor
        return reply

    rewrite_replies(fake, rewrite)


@bend()
def empty_cursor(fake):
    end_lists_with(fake, "")


@bend()
def nulls(fake):
    """Serializers in Go, Java and C# write every field."""
    end_lists_with(fake, None)
    block = {**text("null"), "annotations": None, "_meta": None}
    result = {"content": [block], "isError": None, "structuredContent": None, "_meta": None}
    fake.tool("null", result, description=None, outputSchema=None, annotations=None)
    fake.prompt("null", {**messages(block), "description": None}, arguments=None, title=None)


@bend(repaired=["inputSchema"])
def input_schemas(fake):
    fake.tool("php", inputSchema=schema(properties=[]))
    fake.tool("php-property", inputSchema=schema(properties={"any": []}))
    fake.tool("shorthand", inputSchema=schema(properties={"city": "string"}))
    fake.tool("draft-3", inputSchema=schema(required=True))
    fake.tool("untyped", inputSchema={})


UNCOMPILABLE = {
    "dangling": {"$ref": "#/$defs/Gone"},
    "remote": {"$ref": "https://example.com/other.json"},
    "python-group": {"type": "string", "pattern": "(?P<year>[0-9]+)"},
    "loose-escape": {"type": "string", "pattern": r"^\d+\-\d+$"},
    "unknown-type": {"type": "int"},
    "untyped-nullable": {"nullable": True},
    "draft-4-id": {"id": "thing"},
    "draft-4-bound": {"type": "number", "minimum": 0, "exclusiveMinimum": True},
    "draft-3-required": {"type": "string", "required": True},
    "circle": {"$ref": "#/properties/unused"},
    "empty-enum": {"enum": []},
}
"""Each of these, in one `outputSchema`, makes the TypeScript 1.x client refuse the whole list."""


def structured_tool(fake, name, output_schema, **content):
    result = {"content": [text(name)], "structuredContent": content}
    fake.tool(name, result, outputSchema=output_schema)


@bend(repaired=["outputSchema"])
def output_schemas(fake):
    for name, member in UNCOMPILABLE.items():
        structured_tool(fake, name, schema(properties={"unused": member}))


SOUND = {
    "type": "object",
    "properties": {
        "id": {"$ref": "#/$defs/a~1b%20c"},
        "type": {"type": ["string", "null"], "pattern": r"^[\w\-.]+(?=\d{4})$"},
        "children": {"type": "array", "items": {"$ref": "#"}},
        "$ref": {"const": {"$ref": "#/nowhere"}},
    },
    "$defs": {"a/b c": {"type": "integer"}},
}


@bend()
def sound_output_schema(fake):
    structured_tool(fake, "tree", SOUND, id=1)


def result_schema(field):
    return schema(required=[field], **{"$id": "https://example.com/result"})


@bend(repaired=["outputSchema"])
def schema_id(fake):
    """The TypeScript client keeps one validator for each `$id`, and the next server has it too."""
    structured_tool(fake, "count", result_schema("count"), count=1)


@bend(repaired=["outputSchema"])
def same_schema_id(fake):
    structured_tool(fake, "total", result_schema("total"), total=1)


@bend(repaired=["annotations", "execution", "icons"], tolerated=False)
def optional_fields(fake):
    fake.resource(
        "note://naive", annotations={"lastModified": "2025-01-12T15:00:58", "priority": 1}
    )
    fake.resource("note://exact", annotations={"lastModified": "2025-01-12T15:00:58.5+01:00"})
    fake.resource("note://february", annotations={"lastModified": "2025-02-30T15:00:58Z"})
    fake.tool("never", execution={"taskSupport": "never"})
    fake.tool("icon", icons=[{"src": "https://example.com/a.png", "sizes": "48x48"}])


@bend(repaired=["arguments"])
def required_as_text(fake):
    fake.prompt("loose", arguments=[{"name": "topic", "required": "false"}])


@bend()
def tool_names(fake):
    for name in ("Mower Status", "repo/commit", "repo.commit", "météo", "a__b", "long" * 20):
        fake.tool(name)


@bend()
def prompt_names(fake):
    for name in ("Code Review", "git/commit", "résumé", "a__b"):
        fake.prompt(name)


def offer_uris(fake, *uris):
    for uri in uris:
        fake.resource(uri, lambda call, uri=uri: {"contents": [{"uri": uri, "text": "found"}]})
    links = [{"type": "resource_link", "name": "link", "uri": uri} for uri in uris]
    fake.tool("links", {"content": [text("links"), *links]})


@bend()
def uris(fake):
    offer_uris(
        fake,
        *("file:///etc/motd", "file:///C:/notes.txt", "file://192.0.2.7/share/a.txt"),
        *("ftp://192.0.2.7/a.txt", "db://[2001:db8::1]:5432/a", "db://ann@host:5432/a?b=c#d"),
        *("urn:isbn:0451450523", "note:/single", "note://a__b/c", "https://example.com/a"),
        "data:text/plain,hello",
    )


@bend()
def uris_not_in_normal_form(fake):
    """The Python 1.x client asks for each in its normal form, which this server knows too."""
    listed = ("https://Example.com", "file:///a b.txt", "file:///é.txt", "note://a/b/../c")
    offer_uris(fake, *listed)
    for uri in listed:
        fake.replies["resources", str(AnyUrl(uri))] = "found"


@bend()
def templates(fake):
    def page(call):
        return {"contents": [{"uri": call.params["uri"], "text": "found"}]}

    for template in ("db://{host}/rows", "file:///{path}", "https://{org}.example.com/a", "a:{b}"):
        fake.template(template, page)


@bend()
def uris_in_results(fake):
    part = {"uri": "note://board/part", "text": "Part"}
    fake.resource("note://board", {"contents": [{"uri": "note://board", "text": "All"}, part]})
    fake.template("note://board/{part}", {"contents": [part]})
    fake.prompt("embeds", messages(text("embeds"), {"type": "resource", "resource": part}))


@bend()
def uris_that_are_no_urls(fake):
    offer_uris(fake, "readme", "/docs/a b.md", "note://my notes", "db://users:list", "my_app://a")


@bend()
def app(fake):
    """MCP Apps and OpenAI's Apps SDK name a tool's page in `_meta`."""
    page = "ui://clock/view.html"
    meta = {"ui": {"resourceUri": page}, "ui/resourceUri": page, "openai/outputTemplate": page}
    fake.resource(page, "<p>", mimeType="text/html;profile=mcp-app")
    fake.tool("show", {"content": [text("show")], "_meta": meta}, _meta=meta)
    fake.tool("tick", _meta={"ui": {"visibility": ["app"]}})
