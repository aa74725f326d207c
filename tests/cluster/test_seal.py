import json
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.config.errors import ConfigError
from gateway.config.model import Config
from gateway.state.seal import Sealer

OLD, NEW = "old-" * 10, "new-" * 10
quick = settings(derandomize=True, max_examples=60, database=None, deadline=None)


def sealer(secret, *previous):
    servers = {"unused": {"command": "unused"}}
    return Sealer(Config(mcpServers=servers, secret=secret, previous_secrets=previous))


@quick
@given(st.text(), st.binary())
def test_what_is_sealed_opens_for_its_purpose_only(purpose, data):
    text = sealer(OLD).seal_text(purpose, data)
    assert sealer(OLD).open_text(purpose, text) == data
    assert sealer(OLD).open_text(purpose + "x", text) is None
    assert sealer(NEW).open_text(purpose, text) is None


@quick
@given(st.text(), st.binary())
def test_noise_does_not_open(text, noise):
    assert sealer(OLD).open_text("session", text) is None
    assert sealer(OLD).open("session", b"\x01" + noise) is None


@pytest.mark.parametrize("data", [b"", b"a", b"ab"])
def test_no_altered_text_opens(data):
    one = sealer(OLD)
    text = one.seal_text("session", data)
    signs = [*map(chr, range(128)), "é", "\ud800"]
    altered = {text[:at] + sign + text[at + 1 :] for at in range(len(text) + 1) for sign in signs}
    altered |= {text[:at] for at in range(len(text))} | {text + "==", " " + text}
    assert [each for each in altered if one.open_text("session", each) is not None] == [text]


def test_sealing_hides_the_data_and_its_repetition():
    first, second = (sealer(OLD).seal("value", b"private words") for _ in range(2))
    assert b"private" not in first
    assert first[17:] != second[17:]


def test_the_stored_format_stays_readable():
    text = "Ac_2koTOD2zhnTAs2PmGZJC96azu1kh5nwoNnQ4W6vKV3B4qMvw"
    assert sealer(OLD).open_text("session", text) == b"hello"


def test_neighbouring_steps_of_a_rotation_read_each_other():
    steps = [sealer(OLD), sealer(OLD, NEW), sealer(NEW, OLD), sealer(NEW)]
    for before, after in pairwise(steps):
        assert after.open("p", before.seal("p", b"x")) == b"x"
        assert before.open("p", after.seal("p", b"x")) == b"x"
    assert steps[-1].open("p", steps[0].seal("p", b"x")) is None


def test_a_reload_changes_the_secret(configure):
    running = sealer(OLD)
    earlier = running.seal("p", b"x")
    running.apply(configure(secret=NEW, previous_secrets=[OLD]))
    assert running.open("p", earlier) == b"x"
    assert sealer(NEW).open("p", running.seal("p", b"y")) == b"y"


def test_without_a_secret_a_private_key_is_made_on_first_use(configure):
    config = configure()
    first = Sealer(config)
    assert not config.state_dir.exists()
    assert Sealer(config).open("p", first.seal("p", b"x")) == b"x"
    (file,) = config.state_dir.iterdir()
    assert json.loads(file.read_text())["version"] == 1
    if sys.platform != "win32":
        assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_those_who_start_together_agree_on_the_key(configure):
    config = configure()
    with ThreadPoolExecutor(16) as pool:
        sealed = list(pool.map(lambda _: Sealer(config).seal("p", b"x"), range(16)))
    assert {Sealer(config).open("p", each) for each in sealed} == {b"x"}


def test_an_unusable_state_folder_says_what_to_set(configure, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match="Set `secret`, or set `state_dir`"):
        Sealer(configure(state_dir=tmp_path / "file" / "state")).seal("p", b"x")


@pytest.mark.parametrize(
    ("content", "message"),
    [("", "damaged"), ('{"version": 1, "secret": ""}', "damaged"), ('{"version": 2}', "format 2")],
)
def test_an_unreadable_key_is_named_and_left_alone(configure, content, message):
    config = configure()
    config.state_dir.mkdir()
    (config.state_dir / "key.json").write_text(content)
    with pytest.raises(ConfigError, match=message):
        Sealer(config).seal("p", b"x")
    assert (config.state_dir / "key.json").read_text() == content


def test_heavy_libraries_wait_for_their_first_use():
    code = "import sys, gateway.replicas.connect; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"cryptography", "redis", "sqlite3"} & set(loaded)
