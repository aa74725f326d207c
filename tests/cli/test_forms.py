import io

import pytest

from gateway.cli.asking.forms import answer

COLOURS = [{"const": "#f00", "title": "Red"}, {"const": "#0f0", "title": "Green"}]


@pytest.fixture
def typing(monkeypatch):
    return lambda *rows: monkeypatch.setattr("sys.stdin", io.StringIO("\n".join([*rows, ""])))


def form(field, required=True):
    schema = {"properties": {"it": field}, "required": ["it"] if required else []}
    return {"message": "Which?", "requestedSchema": schema}


@pytest.mark.parametrize(
    ("field", "wrong", "advice", "right", "value"),
    [
        ({"type": "string"}, "", "needs an answer", "hello", "hello"),
        ({"type": "string", "maxLength": 2}, "abc", "at most 2 characters", "ab", "ab"),
        ({"type": "integer"}, "1.5", "a whole number", "-3", -3),
        ({"type": "integer", "minimum": 1}, "0", "at least 1", "1", 1),
        ({"type": "number"}, "nan", "a number", "0.5", 0.5),
        ({"type": "boolean"}, "maybe", "y or n", "N", False),
        ({"type": "string", "enum": ["2", "1"]}, "3", "one of the choices", "1", "1"),
        ({"type": "string", "oneOf": COLOURS}, "0", "one of the choices", "2", "#0f0"),
        (
            {"type": "array", "minItems": 2, "items": {"anyOf": COLOURS}},
            "1,1",
            "at least 2",
            "2, #f00",
            ["#0f0", "#f00"],
        ),
    ],
)
def test_a_wrong_answer_is_asked_for_again(typing, capsys, field, wrong, advice, right, value):
    typing(wrong, right)
    assert answer(form(field)) == {"action": "accept", "content": {"it": value}}
    printed = capsys.readouterr()
    assert advice in printed.err
    assert printed.out == ""


def test_enter_takes_the_default_or_skips_an_optional_field(typing):
    typing("", "")
    assert answer(form({"type": "boolean", "default": False}))["content"] == {"it": False}
    assert answer(form({"type": "string"}, required=False))["content"] == {}


def test_the_end_of_input_cancels(typing):
    typing()
    assert answer(form({"type": "string"})) == {"action": "cancel"}


@pytest.mark.parametrize(("typed", "action"), [("y", "accept"), ("n", "decline")])
def test_an_address_is_shown_whole_and_not_opened(typing, capsys, typed, action):
    typing(typed)
    url = "https://example.com/" + "a" * 200
    assert answer({"mode": "url", "message": "Sign in", "url": url}) == {"action": action}
    assert url in capsys.readouterr().err


def test_the_questions_text_cannot_drive_the_terminal(typing, capsys):
    sly = "\x1b[2J[red]x"
    typing("1")
    answer(
        form({"title": sly, "description": sly, "enum": [sly], "default": sly}) | {"message": sly}
    )
    printed = capsys.readouterr().err
    assert "\x1b" not in printed
    assert printed.count(r"\u001b[2J[red]x") == 5
