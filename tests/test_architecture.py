"""The page on the architecture names only files that exist, and each class has its own name."""

import re
from collections import Counter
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


def test_no_two_public_classes_have_one_name():
    sources = (path.read_text() for path in (ROOT / "gateway").rglob("*.py"))
    names = Counter(name for text in sources for name in re.findall(r"(?m)^class ([A-Z]\w*)", text))

    assert len(names) > 200
    assert [name for name, uses in names.items() if uses > 1] == []
