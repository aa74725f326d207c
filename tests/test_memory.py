"""The memory that a machine or container has, read from files as Linux lays them out."""

import psutil
import pytest

from gateway import memory

MIB = 1 << 20
V1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
V2 = ("memory.max", "memory.current", "inactive_file")


@pytest.fixture
def groups(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "_MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)

    def lay_out(memberships, names, folders):
        (tmp_path / "cgroup").write_text(memberships)
        for path, (limit, used, cache) in folders.items():
            folder = tmp_path / path
            folder.mkdir(parents=True, exist_ok=True)
            (folder / names[0]).write_text(f"{limit}\n")
            (folder / names[1]).write_text(f"{used}\n")
            (folder / "memory.stat").write_text(f"anon 1\n{names[2]} {cache}\n")

    return lay_out


@pytest.mark.parametrize(
    ("memberships", "names", "folder"),
    [
        ("0::/\n", V2, "."),
        ("0::/system.slice/gateway.service\n", V2, "system.slice/gateway.service"),
        ("5:cpu:/\n4:memory:/docker/abc\n0::/\n", V1, "memory"),
        ("4:memory:/docker/abc\n", V1, "memory/docker/abc"),
    ],
)
def test_a_limit_counts_and_idle_file_cache_is_left(memberships, names, folder, groups):
    groups(memberships, names, {folder: (64 * MIB, 40 * MIB, 10 * MIB)})
    assert (memory.total(), memory.available()) == (64 * MIB, 34 * MIB)


def test_the_tightest_of_nested_groups_counts(groups):
    groups("0::/a/b/c\n", V2, {"a": (90, 85, 0), "a/b": (50, 20, 0), "a/b/c": ("max", 20, 0)})
    assert (memory.total(), memory.available()) == (50, 5)


@pytest.mark.parametrize("linux", [True, False])
def test_without_a_limit_the_machine_counts(linux, groups):
    if linux:
        groups("4:memory:/\n", V1, {"memory": (2**63 - 4096, MIB, 0)})
    assert 0 < memory.available() < memory.total() == psutil.virtual_memory().total
