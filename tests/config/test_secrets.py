import pytest

from gateway.config.model import Config

URL = "https://docs.example.com/mcp"
SECRET = "hunter2-hunter2-hunter2"


@pytest.mark.parametrize(
    "entry",
    [
        {"url": URL, "headers": {"X-Anything": SECRET}},
        {"url": URL, "headers": {"Authorization": f"Bearer {SECRET}"}},
        {"url": URL, "headers": {"Cookie": f"a=1; session={SECRET}; b=2"}},
        {"url": URL, "oauth": {"client_id": "me", "client_secret": SECRET}},
        {"url": f"https://me:{SECRET}@docs.example.com/mcp"},
        {"url": f"https://{SECRET}@docs.example.com/mcp"},
        {"url": f"{URL}?a=1&k={SECRET.replace('-', '%2D')}"},
        {"url": f"https://docs.example.com/s/{SECRET}/mcp"},
        {"command": "x", "env": {"GITHUB_PAT": SECRET}},
        {"command": "x", "env": {"MYSQL_PWD": SECRET}},
        {"command": "x", "args": [f"Server=db;Pwd={SECRET}"]},
        {"command": "x", "env": {"DB_PWD2": SECRET}},
        {"command": "x", "env": {"CONN": f"UID=sa;PWD={SECRET};"}},
        {"command": "x", "env": {"dbPassword": SECRET}},
        {"command": "x", "env": {"DATABASE": f"postgres://me:{SECRET}@db/app"}},
        {"command": "x", "env": {"HEADERS": f'{{"Authorization": "Bearer {SECRET}"}}'}},
        {"command": "x", "args": ["--api-key", SECRET]},
        {"command": "x", "args": [f"--token={SECRET}"]},
        {"command": "x", "args": ["-e", f"API_KEY={SECRET}"]},
        {"command": "x", "args": ["--header", f"Authorization:Bearer {SECRET}"]},
        {"command": "x", "args": [f"Server=db;Password={SECRET};"]},
        {"command": "x", "args": ["prefix-${ANYTHING}"]},
        {"command": "x", "envFile": ".env"},
    ],
)
def test_secrets_in_an_entry_are_found(read, tmp_path, monkeypatch, entry):
    monkeypatch.setenv("ANYTHING", SECRET)
    (tmp_path / ".env").write_text(f"ANYTHING={SECRET}")
    assert SECRET in read({"mcpServers": {"a": entry}}).secrets


def test_the_gateways_own_secrets_are_found_and_stay_out_of_its_repr():
    config = Config.model_validate(
        {
            "mcpServers": {"a": {"url": f"{URL}?k=in-query"}},
            "auth": {"keys": {"ci": {"key": "the-key\n"}}},
            "secret": "the-new",
            "previous_secrets": ["the-old"],
            "redis": "redis://:p%40ss@localhost/0?health_check_interval=3000",
        }
    )
    assert config.secrets == {"in-query", "the-key", "the-new", "the-old", "p%40ss", "p@ss"}
    assert [secret for secret in config.secrets if secret in repr(config)] == []


def test_ordinary_words_are_not_masked(read, monkeypatch):
    monkeypatch.setenv("DOCS_HOST", "127.0.0.1")
    monkeypatch.setenv("TEAM", "platform-team")
    remote = {"url": "http://${DOCS_HOST}:1/mcp?v=2", "headers": {"X-Readonly": "true"}}
    local = {
        "command": "uvx",
        "args": ["mcp-server-sqlite", "--db-path", "${HOME}/app.db", "--no-auth", "--verbose"],
        "env": {"LOG_LEVEL": "warning", "KEY_FILE": "/etc/key.pem", "GIT_AUTHOR": "someone"},
        "prefix": "${TEAM}",
    }
    assert read({"mcpServers": {"a": remote, "b": local}}).secrets == frozenset()


def test_the_current_folder_is_no_secret(read, monkeypatch):
    monkeypatch.setenv("PWD", "/home/ann/project")
    assert not read({"mcpServers": {"a": {"command": "x", "args": ["${PWD}"]}}}).secrets
