"""The page on the architecture names only files that exist."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_each_file_and_folder_that_the_page_names_exists():
    page = (ROOT / "docs/architecture.md").read_text()
    named = set(re.findall(r"`(\w[\w/]*(?:\.py|/))`", page))
    paths = [path.relative_to(ROOT).as_posix() for path in (ROOT / "gateway").rglob("*")]

    missing = {
        name for name in named if not any(f"/{name.rstrip('/')}/" in f"/{path}/" for path in paths)
    }

    assert len(named) > 40
    assert missing == set()
