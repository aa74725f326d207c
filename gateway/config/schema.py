"""The JSON Schema of a config file, for editors. `python -m gateway.config.schema` prints it.

It describes a file as it is written, so it also admits clients' keys and `${NAME}`.
"""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from gateway.config.clients import dialects
from gateway.config.model import Config

_REFERENCE = {"type": "string", "pattern": r"\$\{"}
_SCALAR = ["string", "number", "boolean"]


class _AsWritten(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return {"type": ["string", "number"]}

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        if isinstance(schema.get("default"), str | int | float):
            return super().default_schema(schema)
        return self.generate_inner(schema["schema"])


def build() -> dict[str, Any]:
    schema = Config.model_json_schema(schema_generator=_AsWritten)
    for section in (schema, *schema["$defs"].values()):
        settings = section["properties"]
        for name, one in settings.items():
            if "enum" in one or one.get("type") in ("integer", "boolean"):
                notes = {key: one.pop(key) for key in ("description", "default") if key in one}
                settings[name] = {**notes, "anyOf": [one, _REFERENCE]}
    _admit_client_files(schema)
    _admit_client_entries(schema["$defs"]["ServerConfig"], schema["$defs"]["UpstreamOAuth"])
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "prompt-gateway config",
    }


def _admit_client_files(schema: dict[str, Any]) -> None:
    settings = schema["properties"]
    for name in settings.keys() - Config.names():
        del settings[name]
    for name in (place[0] for place in dialects.TABLES[1:] if len(place) == 1):
        settings[name] = settings["mcpServers"] | {"description": "The same as `mcpServers`."}
    del schema["required"], schema["additionalProperties"]
    keys = [place[0] for place in (*dialects.TABLES, *dialects.SHARED_TABLES) if place]
    schema["anyOf"] = [{"required": [key]} for key in dict.fromkeys([*keys, "projects"])]


def _admit_client_entries(server: dict[str, Any], oauth: dict[str, Any]) -> None:
    settings = server["properties"]
    del server["additionalProperties"]
    settings["args"]["items"] = {"type": _SCALAR}
    settings["headers"]["additionalProperties"] = {"type": _SCALAR}
    settings["env"]["additionalProperties"] = {"type": [*_SCALAR, "null"]}
    settings["transport"]["anyOf"][1] = {"type": "string"}
    settings["oauth"]["anyOf"] = [{"$ref": settings["oauth"].pop("$ref")}, {"type": "boolean"}]
    for theirs, ours in (dialects.RENAMED | dialects.TOOL_LISTS).items():
        settings[theirs] = settings[ours] | {"description": f"The same as `{ours}`."}
    settings["tools"]["type"] = ["array", "object"]
    flag = [{"type": "boolean"}, _REFERENCE]
    settings["disabled"] = {"description": "Do not start this server.", "anyOf": flag}
    settings["envFile"] = {"description": "A file of NAME=value lines for `env`.", "type": "string"}
    oauth["properties"] |= {
        key: {}
        for key in (*dialects.OAUTH_RENAMED, *dialects.OAUTH_IGNORED)
        if key not in oauth["properties"]
    }
    oauth["properties"]["scopes"]["type"] = ["array", "string"]


def text() -> str:
    return json.dumps(build(), indent=2) + "\n"


if __name__ == "__main__":
    print(text(), end="")
