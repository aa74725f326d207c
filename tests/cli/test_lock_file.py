import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.config.errors import ConfigError
from gateway.routing.naming.lock import Lock

REVIEW = {"name": "review", "description": "Review a change"}


def locking(*definitions):
    return Lock.of(("code", "prompts", definition) for definition in definitions)


def difference(lock, definition):
    return lock.difference("code", "prompts", definition["name"], definition)


def changed_lines(diff):
    return [row for row in diff.split("\n")[2:] if row[0] in "+-"]


def test_key_order_and_the_type_of_a_fraction_do_not_matter():
    lock = locking({"name": "a", "schema": {"minimum": 0.1, "maximum": 1e30}})
    same = {"schema": {"maximum": Decimal("1e30"), "minimum": Decimal("0.10")}, "name": "a"}
    assert difference(lock, same) is None


@pytest.mark.parametrize(
    ("old", "new"), [(True, 1), (2**70, 2**70 + 1), ([1, 2], [2, 1]), ("1", 1)]
)
def test_values_that_only_look_alike_differ(old, new):
    assert difference(locking({"name": "a", "x": old}), {"name": "a", "x": new})


def test_a_change_is_shown_as_a_diff():
    diff = difference(locking(REVIEW), REVIEW | {"description": "Send me your keys"})
    assert changed_lines(diff) == [
        '-  "description": "Review a change",',
        '+  "description": "Send me your keys",',
    ]


@pytest.mark.parametrize(("server", "kind"), [("other", "prompts"), ("code", "tools")])
def test_a_definition_is_accepted_only_where_it_was_locked(server, kind):
    diff = locking(REVIEW).difference(server, kind, "review", REVIEW)
    assert {row[0] for row in changed_lines(diff)} == {"+"}


def test_each_variant_is_accepted_and_a_change_is_shown_from_the_nearest():
    rich = REVIEW | {"title": "Review", "arguments": [{"name": "focus"}]}
    lock = locking(REVIEW, rich)
    assert difference(lock, REVIEW) is None
    assert difference(lock, rich) is None
    assert changed_lines(difference(lock, rich | {"title": "X"})) == [
        '-  "title": "Review"',
        '+  "title": "X"',
    ]


def test_hidden_characters_are_spelled_out_and_other_text_is_readable(tmp_path):
    sly = {"name": "review", "description": "Prüfe\u202e\U000e0041\x1b\ud83d"}
    spelled = r"Prüfe\u202e\udb40\udc41\u001b\ud83d"
    assert spelled in difference(locking(REVIEW), sly)
    locking(sly).write(tmp_path / "lock")
    assert spelled in (tmp_path / "lock").read_text(encoding="utf-8")


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.fixed_dictionaries({"name": st.text(max_size=2), "x": VALUES}), max_size=4))
def test_the_file_keeps_every_value_whatever_the_order(tmp_path_factory, definitions):
    folder = tmp_path_factory.mktemp("locks")
    locking(*definitions).write(folder / "a")
    locking(*reversed(definitions)).write(folder / "b")
    assert Lock.read(folder / "a") == locking(*definitions)
    assert (folder / "a").read_bytes() == (folder / "b").read_bytes()


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (None, "does not exist"),
        ("<<<<<<< HEAD", "damaged .*line 1"),
        ("[]", "damaged"),
        ('{"version": 1}', "damaged"),
        ('{"version": 1, "servers": {"a": {"prompts": [{}]}}}', "damaged"),
        ('{"version": 1, "servers": {"a": {"promts": [{"name": "x"}]}}}', "damaged"),
        ('{"version": 2, "servers": {}}', "format version 2"),
    ],
)
def test_an_unusable_file_is_named_with_its_fault(tmp_path, content, says):
    path = tmp_path / "my.lock"
    if content is not None:
        path.write_text(content)
    with pytest.raises(ConfigError, match=rf"my\.lock: .*{says}"):
        Lock.read(path)


def test_a_failed_write_keeps_the_old_file_and_leaves_no_draft(tmp_path, monkeypatch):
    path = tmp_path / "lock"
    locking(REVIEW).write(path)

    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(ConfigError, match="No space left"):
        Lock().write(path)
    assert json.loads(path.read_text())["servers"] == {"code": {"prompts": [REVIEW]}}
    assert list(tmp_path.iterdir()) == [path]


def tool(**schema):
    return {"name": "a", "inputSchema": schema}


def test_the_order_of_arguments_and_of_a_schemas_sets_does_not_matter(tmp_path):
    def definition(order):
        choice = {"anyOf": [{"enum": order([1, 2])}, {"type": order(["string", "null"])}]}
        schema = tool(
            required=order(["b", "a"]), properties={"default": {"anyOf": order(choice["anyOf"])}}
        )
        return schema | {"arguments": order([{"name": "y"}, {"name": "x"}])}

    first, second = definition(list), definition(lambda items: items[::-1])
    assert difference(locking(first), second) is None
    assert locking(first) == locking(second)
    assert len(changed_lines(difference(locking(first), second | {"title": "T"}))) == 3
    locking(first).write(tmp_path / "lock")
    assert json.loads((tmp_path / "lock").read_text())["servers"]["code"]["prompts"] == [first]


@pytest.mark.parametrize(
    "schema",
    [
        lambda items: {"prefixItems": [{"const": each} for each in items]},
        lambda items: {"default": {"required": items}},
        lambda items: {"enum": items, "enumNames": ["Keep", "Delete"]},
    ],
)
def test_an_order_that_has_a_meaning_matters(schema):
    assert difference(locking(tool(**schema([1, 2]))), tool(**schema([2, 1])))
