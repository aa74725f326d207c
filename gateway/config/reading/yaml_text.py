"""YAML in which a bare value is text unless it is `true`, `false` or null."""

import re
from typing import Any, ClassVar

import yaml

from gateway.config.bare import Bare
from gateway.config.errors import Invalid
from gateway.config.reading.table import Table

_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [
            (f"{_TAG}bool", re.compile(r"(?:true|false)\Z")),
            (f"{_TAG}null", re.compile(r"(?:~|null|Null|NULL|)\Z")),
            ("!bare", re.compile(r"(?:-?[0-9][0-9.eE+-]*|True|TRUE|False|FALSE)\Z")),
            (f"{_TAG}merge", re.compile(r"<<\Z")),
        ]
    }

    def construct_bare(self, node: yaml.ScalarNode) -> Bare:
        return Bare(self.construct_scalar(node))

    def construct_table(self, node: yaml.MappingNode) -> dict[str, Any]:
        own: list[tuple[str, Any]] = []
        inherited: list[tuple[str, Any]] = []
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise yaml.MarkedYAMLError(None, None, "a key must be text", key.start_mark)
            item = self.construct_object(value, deep=True)
            if key.tag != f"{_TAG}merge":
                own.append((key.value, item))
                continue
            for base in item if isinstance(item, list) else [item]:
                if not isinstance(base, dict):
                    raise yaml.MarkedYAMLError(None, None, "<< needs a table", key.start_mark)
                inherited += base.items()
        table = Table(own)
        # To override what `<<` brings in is no repeat.
        for name, item in inherited:
            table.setdefault(name, item)
        return table


_Loader.add_constructor(f"{_TAG}map", _Loader.construct_table)
_Loader.add_constructor("!bare", _Loader.construct_bare)


def parse(text: str) -> Any:
    try:
        return _Loader(text).get_single_data()
    except yaml.MarkedYAMLError as error:
        raise Invalid(_describe(error)) from None
    except yaml.YAMLError:
        raise Invalid("not valid YAML: it holds a control character; save it as UTF-8") from None
    except (ValueError, KeyError, AttributeError):
        raise Invalid("not valid YAML: a value does not fit its !!tag; remove the tag") from None


def _describe(error: yaml.MarkedYAMLError) -> str:
    # PyYAML's own text shows the line, and quotes aliases and tags: any may be a secret.
    problem = re.sub(r"(alias|tag|handle) ['\"].*", r"\1", error.problem or "")
    mark = error.problem_mark
    where = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
    if r"'\t'" in problem:
        advice = "indent with spaces, not tabs"
    elif "escape" in problem:
        advice = "put a Windows path in single quotes"
    else:
        advice = (
            "check the indentation, and quote values that hold ${...} or start with punctuation"
        )
    return f"{where}not valid YAML: {problem}; {advice}"
