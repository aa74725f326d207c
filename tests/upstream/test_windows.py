"""How a program is found and started on Windows. None of this needs Windows to run."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.upstream.transports.windows import find_program, invocation

NPX = r"C:\Program Files\nodejs\npx.cmd"
FILES = {
    NPX,
    NPX.removesuffix(".cmd"),
    r"C:\work\npx.exe",
    r"C:\work\.venv\Scripts\python.exe",
    r"C:\own\uvx.exe",
}
ENVIRONMENT = {"PATH": r'C:\bin;;"C:\Program Files\nodejs"', "PATHEXT": ".COM;.EXE;.BAT;.CMD;.JS"}


@pytest.mark.parametrize(
    ("command", "own", "found"),
    [
        ("npx", {}, NPX),
        ("npx.cmd", {}, NPX),
        (r".venv\Scripts\python", {}, r"C:\work\.venv\Scripts\python.exe"),
        (".venv/Scripts/python.exe", {}, r"C:\work\.venv\Scripts\python.exe"),
        (r"C:\own\uvx", {}, r"C:\own\uvx.exe"),
        ("uvx", {"Path": r"C:\own"}, r"C:\own\uvx.exe"),
        ("uvx", {}, None),
    ],
)
def test_a_command_is_found_without_its_suffix(command, own, found):
    assert find_program(command, r"C:\work", ENVIRONMENT | own, FILES.__contains__) == found


def test_a_program_proper_gets_no_shell():
    assert invocation(r"C:\own\uvx.exe", ["a&b"], {}) == ([r"C:\own\uvx.exe", "a&b"], {})


def line_for(*args):
    command, environment = invocation(NPX, args, {"SystemRoot": r"D:\Win"})
    assert command[:-1] == [r"D:\Win\System32\cmd.exe", "/d", "/v:off", "/c"]
    return environment[command[-1].strip("%")]


def test_a_batch_file_gets_its_arguments_quoted():
    line = line_for("-y", "pkg@^1.2", "https://x/?a=1&b=%PATH%", "C:\\my files\\", "")
    assert line == f'"{NPX}" -y "pkg@^1.2" "https://x/?a=1&b=%PATH%" "C:\\my files\\\\" ""'


def as_a_program_reads(line):
    """The rules of Microsoft's "Parsing C command-line arguments"."""
    words, quoted, at = [""], False, 0
    while at < len(line):
        if run := re.match(r'(\\*)"', line[at:]):
            at += run.end()
            words[-1] += "\\" * (len(run[1]) // 2)
            if len(run[1]) % 2:
                words[-1] += '"'
            elif quoted and line[at : at + 1] == '"':
                words[-1] += '"'
                at += 1
            else:
                quoted = not quoted
            continue
        if line[at] == " " and not quoted:
            words.append("")
        else:
            words[-1] += line[at]
        at += 1
    return words


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.text('a \\"&^|<>()%!,;=é', max_size=8), max_size=4))
def test_any_argument_stays_text(args):
    line = line_for(*args)
    outside_quotes = "".join(line.split('"')[::2])
    assert not set(outside_quotes) & set("&^|<>()%!,;=")
    assert as_a_program_reads(line) == [NPX, *args]


@pytest.mark.parametrize("argument", ["a\nb", "x" * 8191])
def test_what_cmd_would_cut_off_is_refused(argument):
    with pytest.raises(OSError, match="batch file"):
        line_for(argument)
