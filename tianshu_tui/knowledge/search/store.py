"""The index on disk: an SQLite database that several processes may share. Every call blocks."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import accumulate
from pathlib import Path

from tianshu_tui.base.values import Value
from tianshu_tui.knowledge.search.chunks import Chunk
from tianshu_tui.knowledge.search.words import words

FILE_NAME = "v1.sqlite"  # A change to the tables, the chunks, the words or the embedding model needs a new name.
CANDIDATES = 300
MAX_QUERY_WORDS = 32
_MAX_SCORED = 8000  # Scoring is what a query spends its time on.
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS files (path TEXT PRIMARY KEY, stamp INTEGER) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS chunks (id INTEGER PRIMARY KEY, path TEXT, first INTEGER, last INTEGER, digest BLOB);
    CREATE INDEX IF NOT EXISTS chunks_by_path ON chunks (path);
    CREATE VIRTUAL TABLE IF NOT EXISTS terms USING fts5(name, body, tokenize = 'porter unicode61');
    CREATE TABLE IF NOT EXISTS vectors (digest BLOB PRIMARY KEY, vector BLOB);
    CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT);
"""


class ChunkHit(Value):
    path: str
    first_line: int
    last_line: int


class IndexCorrupt(Exception):
    pass


@contextmanager
def open_store(folder: Path) -> Iterator["IndexStore"]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(folder / FILE_NAME, timeout=30, isolation_level="IMMEDIATE")) as database:
            database.executescript(_SCHEMA)
            yield IndexStore(database)
    except sqlite3.DatabaseError as error:
        # A full disk or a busy database is no reason to rebuild the index.
        transient = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY)
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in transient:
            raise OSError(f"Cannot use the search index in {folder}: {error}. Use grep meanwhile.") from None
        raise IndexCorrupt(f"The search index in {folder} is damaged: {error}.") from None


def delete_store(folder: Path) -> None:
    for file in folder.glob(f"{FILE_NAME}*"):
        file.unlink(missing_ok=True)


class IndexStore:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._run = database.execute

    def stamps(self) -> dict[str, int]:
        return dict(self._run("SELECT path, stamp FROM files"))

    @property
    def rules(self) -> str:
        """The permission rules that every file in it has passed."""
        return str(next(self._run("SELECT value FROM notes WHERE name = 'rules'"), ("",))[0])

    @rules.setter
    def rules(self, rules: str) -> None:
        with self._database:
            self._run("REPLACE INTO notes VALUES ('rules', ?)", (rules,))

    def remove(self, paths: Iterable[str]) -> None:
        with self._database:
            for path in paths:
                self._remove(path)

    def put(self, files: Iterable[tuple[str, int, Iterable[Chunk]]]) -> None:
        with self._database:
            for path, stamp, chunks in files:
                self._remove(path)
                self._run("INSERT INTO files VALUES (?, ?)", (path, stamp))
                for chunk in chunks:
                    name, body = words(f"{path} {chunk.heading}"), words(chunk.text)
                    digest = hashlib.sha256(f"{name}\n{body}".encode()).digest()[:12]
                    row = (path, chunk.first_line, chunk.last_line, digest)
                    number = self._run("INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
                    self._run("INSERT INTO terms (rowid, name, body) VALUES (?, ?, ?)", (number, name, body))

    def matching(self, query: str) -> list[ChunkHit]:
        """Returns the matching chunks by BM25 score, best first."""
        terms = [f'"{word}"' for word in dict.fromkeys(words(query).split())][:MAX_QUERY_WORDS]
        counts = {term: count for term in terms if (count := self._count(term))}
        terms = sorted(counts, key=counts.__getitem__)
        totals = accumulate(counts[term] for term in terms)
        rare = [term for term, total in zip(terms, totals, strict=True) if total <= _MAX_SCORED]
        if rare == terms:
            return self._best(" OR ".join(terms)) if terms else []
        # In a large project, common words add to a chunk's score but do not make it a candidate.
        if rare:
            return self._best(f"({' OR '.join(rare)}) AND ({' OR '.join(terms)})")
        return self._best(" AND ".join(terms)) or self._best(" OR ".join(terms))

    def chunk_count(self) -> int:
        return int(self._run("SELECT count(*) FROM chunks").fetchone()[0])

    def without_vectors(self) -> list[int]:
        return [row[0] for row in self._run("SELECT id FROM chunks WHERE digest NOT IN (SELECT digest FROM vectors)")]

    def texts(self, numbers: Sequence[int]) -> dict[bytes, str]:
        select = "SELECT digest, name || ' ' || body FROM chunks JOIN terms ON terms.rowid = id WHERE id = ?"
        return dict(row for number in numbers for row in self._run(select, (number,)))

    def put_vectors(self, vectors: Iterable[tuple[bytes, bytes]]) -> None:
        with self._database:
            self._database.executemany("REPLACE INTO vectors VALUES (?, ?)", vectors)

    def drop_unused_vectors(self) -> None:
        with self._database:
            self._run("DELETE FROM vectors WHERE digest NOT IN (SELECT digest FROM chunks)")

    def vectors(self) -> list[tuple[ChunkHit, bytes]]:
        rows = self._run("SELECT path, first, last, vector FROM chunks JOIN vectors USING (digest)")
        return [(ChunkHit(path, first, last), vector) for path, first, last, vector in rows]

    def _remove(self, path: str) -> None:
        if self._run("DELETE FROM files WHERE path = ?", (path,)).rowcount:
            self._run("DELETE FROM terms WHERE rowid IN (SELECT id FROM chunks WHERE path = ?)", (path,))
            self._run("DELETE FROM chunks WHERE path = ?", (path,))

    def _count(self, term: str) -> int:
        select = "SELECT count(*) FROM (SELECT 1 FROM terms WHERE terms MATCH ? LIMIT ?)"
        return int(self._run(select, (term, _MAX_SCORED + 1)).fetchone()[0])

    def _best(self, expression: str) -> list[ChunkHit]:
        best = "SELECT rowid, bm25(terms, 4, 1) AS score FROM terms WHERE terms MATCH ? ORDER BY score LIMIT ?"
        select = f"SELECT path, first, last FROM ({best}) AS best JOIN chunks ON id = best.rowid ORDER BY score, path"
        return [ChunkHit(*row) for row in self._run(select, (expression, CANDIDATES))]
