"""The form in which the lock compares definitions: one in which order means nothing."""

import json
from typing import Any

_SETS = frozenset({"required", "enum", "type", "anyOf", "oneOf", "allOf"})
_DATA = frozenset({"default", "const", "examples", "enum"})
"""Keywords that hold values. An array in a value keeps its order."""
_BY_NAME = frozenset({"properties", "patternProperties", "$defs", "definitions"})
"""Keywords whose members are named by the schema's author, and so are no keywords."""


def text(value: Any) -> str:
    # Texts are compared, not values, because to Python `true` equals 1.
    return json.dumps(value, sort_keys=True, separators=(",", ":"), default=float)


def unordered(definition: dict[str, Any]) -> str:
    """Equal for definitions that differ only in the order of keys, arguments or a schema's sets."""
    result = dict(definition)
    for key in result.keys() & {"inputSchema", "outputSchema"}:
        result[key] = _schema(result[key])
    for key in result.keys() & {"arguments", "icons"}:
        result[key] = _sorted(result[key])
    return text(result)


def _sorted(value: Any) -> Any:
    return sorted(value, key=text) if isinstance(value, list) else value


def _schema(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_schema, schema))
    if not isinstance(schema, dict):
        return schema
    result = {}
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            value = {name: _schema(member) for name, member in value.items()}
        elif key not in _DATA:
            value = _schema(value)
        # `enumNames` labels the choices by their position.
        is_set = key in _SETS and not (key == "enum" and "enumNames" in schema)
        result[key] = _sorted(value) if is_set else value
    return result
