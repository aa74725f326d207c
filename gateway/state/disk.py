"""Values that outlive the process, in an SQLite file that several processes may share."""

import sqlite3
from pathlib import Path

from gateway import clock

VERSION = 1
PURGE_EVERY = 600
_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS state (key TEXT PRIMARY KEY, value BLOB, ends REAL);
    CREATE INDEX IF NOT EXISTS by_end ON state (ends);
    PRAGMA user_version = {VERSION};
    COMMIT;
"""


class Disk:
    """The SQLite file.

    Every method raises OSError when the file cannot be used.

    Calls are made on the event loop: with a write-ahead log a read waits for nobody and a commit
    does not wait for the disk, so either costs less than passing it to a thread.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._db: sqlite3.Connection | None = None
        self._purge_at = 0.0

    def get(self, key: str) -> bytes | None:
        rows = self._run("SELECT value FROM state WHERE key = ? AND ends > ?", key, clock.wall())
        return rows[0][0] if rows else None

    def put(self, key: str, value: bytes, ttl: float) -> None:
        self._run("REPLACE INTO state VALUES (?, ?, ?)", key, value, clock.wall() + ttl)
        if clock.now() >= self._purge_at:
            self._purge_at = clock.now() + PURGE_EVERY
            self._run("DELETE FROM state WHERE ends <= ?", clock.wall())

    def delete(self, key: str) -> None:
        self._run("DELETE FROM state WHERE key = ?", key)

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None

    def _run(self, statement: str, *values: str | bytes | float) -> list[tuple[bytes]]:
        try:
            if self._db is None:
                self._db = self._open()
            return self._db.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            self.close()
            raise OSError(str(error)) from None

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._path.exists():
            # SQLite gives its log the mode of the file.
            self._path.touch(mode=0o600)
        db = sqlite3.connect(self._path, timeout=1, isolation_level=None)
        try:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version == 0:
                _set_up(db)
            elif version != VERSION:
                raise OSError(f"it has format {version}; this release reads {VERSION}")
            db.execute("PRAGMA synchronous = NORMAL")
        except BaseException:
            db.close()
            raise
        return db


def _set_up(db: sqlite3.Connection) -> None:
    # SQLite refuses at once, without waiting, when two processes change the journal mode together.
    deadline = clock.now() + 1
    while True:
        try:
            db.executescript(_SCHEMA)
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or clock.now() > deadline:
                raise
