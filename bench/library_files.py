"""The files of a library to measure: commands and skills in equal numbers."""

from pathlib import Path

from bench.trial import Upstreams

FILLER = "Read the change, and say what could go wrong.\n"


def write(folder: Path, spec: Upstreams) -> None:
    """As with the upstreams, a reply holds the prompt's description and then its argument."""
    for number in range(spec.entries):
        mark = f"File number {number}"
        path = folder / (f"skills/s{number}/SKILL.md" if number % 2 else f"commands/{number}.md")
        front = f"---\nname: s{number}\ndescription: {mark}\narguments: [topic]\n---\n"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{front}{FILLER * (spec.reply_bytes // len(FILLER))}{mark} $topic\n")
