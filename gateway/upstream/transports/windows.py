"""Starting a program on Windows. This is all text, so that it can be tested on any system."""

import ntpath
import re
from collections.abc import Callable, Mapping, Sequence

_BATCH = (".bat", ".cmd")
_RUNNABLE = (".com", ".exe", *_BATCH)
_COMMAND = "PROMPT_GATEWAY_COMMAND"
_LONGEST_LINE = 8191


def find_program(
    command: str, folder: str, environment: Mapping[str, str], is_file: Callable[[str], bool]
) -> str | None:
    """The file that a command means. A command with a path is relative to `folder`.

    Unlike `shutil.which`, this adds a suffix to a path too, and looks for a bare name only in
    PATH. It passes over a file without a suffix, such as the shell script beside `npx.cmd`.
    """
    variables = _upper(environment)
    folders = [folder] if ntpath.dirname(command) else variables.get("PATH", "").split(";")
    listed = [each for each in variables.get("PATHEXT", "").lower().split(";") if each in _RUNNABLE]
    suffixes = [""] if command.lower().endswith(_RUNNABLE) else listed or _RUNNABLE
    candidates = (
        ntpath.normpath(ntpath.join(folder, each.strip('"'), command + suffix))
        for each in filter(None, folders)
        for suffix in suffixes
    )
    return next(filter(is_file, candidates), None)


def invocation(
    program: str, args: Sequence[str], environment: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """The command line and environment with which `program` gets `args` as text.

    Windows runs a batch file through cmd.exe, which would act on `&`, `^` and `%` in arguments.
    Quotes stop the first two. For `%`, the line is handed over in a variable, since cmd.exe does
    not expand again what a variable gave. Raises OSError for what cmd.exe cannot pass on.
    """
    variables = _upper(environment)
    if not program.lower().endswith(_BATCH):
        return [program, *args], variables
    line = " ".join(map(_quoted, (program, *args)))
    if "\n" in line or "\r" in line or len(line) > _LONGEST_LINE:
        problem = f"a batch file takes no line break, and at most {_LONGEST_LINE:,} characters"
        raise OSError(0, problem, program)
    shell = ntpath.join(variables.get("SYSTEMROOT", r"C:\Windows"), "System32", "cmd.exe")
    return [shell, "/d", "/v:off", "/c", f"%{_COMMAND}%"], variables | {_COMMAND: line}


def _upper(environment: Mapping[str, str]) -> dict[str, str]:
    """Windows ignores the case of names, so an entry's `Path` replaces the inherited `PATH`."""
    return {name.upper(): value for name, value in environment.items()}


def _quoted(argument: str) -> str:
    if re.fullmatch(r"[\w@:./\\+-]+", argument, re.ASCII):
        return argument
    # A quote is doubled, since for cmd.exe `\"` would end the quoted text. Programs halve the
    # backslashes before a quote.
    escaped = re.sub(
        r'(\\+)("|\Z)?', lambda run: run[0] if run[2] is None else run[1] + run[0], argument
    )
    return '"' + escaped.replace('"', '""') + '"'
