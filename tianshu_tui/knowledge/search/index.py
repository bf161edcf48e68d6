"""A project's index, kept up to date by threads that outlive the call which started them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from tianshu_tui.base.masking import Masker
from tianshu_tui.base.text import pluralize
from tianshu_tui.base.threads import run_in_daemon_thread
from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths, slug
from tianshu_tui.knowledge.search.chunks import chunks, source_of
from tianshu_tui.knowledge.search.store import ChunkHit, IndexCorrupt, IndexStore, delete_store, open_store
from tianshu_tui.knowledge.search.words import words
from tianshu_tui.knowledge.stamps import file_stamps
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.events import Announced, Emit

if TYPE_CHECKING:
    from tianshu_tui.knowledge.search.embeddings import Embeddings

UPDATE_WAIT_SECONDS = 20  # After this, a query is answered from the incomplete index.
FRESH_SECONDS = 30
MAX_FILES = 200_000
MAX_EMBEDDED_CHUNKS = 50_000
_LOADING_SECONDS = 2  # A query waits this long for the model and the stored vectors to load.
_FILE_BATCH = 200
_VECTOR_BATCH = 16
_ANNOUNCE_ABOVE_CHUNKS = 200
_DAMPING = 60  # The usual constant of reciprocal rank fusion.


class IndexPolicy(Value):
    admits: Callable[[Path], bool]
    rules: Callable[[], str]  # Changes whenever `admits` might.
    masker: Masker


class SearchIndex:
    def __init__(self, paths: Paths, policy: IndexPolicy, emit: Emit) -> None:
        self.folder = paths.home / "index" / slug(paths.project)
        self.indexing = ""  # This and `embedding` describe the progress of work under way.
        self.embedding = ""
        self._paths = paths
        self._policy = policy
        self._emit = emit
        self._embed = find_spec("fastembed") is not None
        self._embeddings: Embeddings | None = None
        self.ranks_by_meaning = False
        self._vectors_are_stale = True
        self._fresh_until = 0.0
        self._closed = False
        self._updating: asyncio.Future[None] | None = None
        self._vectorizing: asyncio.Future[None] | None = None

    def mark_stale(self) -> None:
        """Files may have changed, so the next query updates the index first."""
        self._fresh_until = 0.0

    async def search(self, query: str, report: Callable[[str], None]) -> list[ChunkHit]:
        """Returns one hit for each file, best first."""
        try:
            return await self._search(query, report)
        except IndexCorrupt:
            delete_store(self.folder)
            self.mark_stale()
        try:
            return await self._search(query, report)
        except IndexCorrupt as error:
            raise ToolError(f"{error} Building it anew did not help. Use grep.") from None

    def close(self) -> None:
        self._closed = True

    async def _search(self, query: str, report: Callable[[str], None]) -> list[ChunkHit]:
        await self._wait_for_update(report)
        idle = not self._updating and (not self._vectorizing or self._vectorizing.done())
        if self._embed and self._vectors_are_stale and idle:
            self._vectors_are_stale = False
            self._vectorizing = run_in_daemon_thread(partial(self._vectorize, asyncio.get_running_loop()))
            if not self.ranks_by_meaning:
                await asyncio.wait([self._vectorizing], timeout=_LOADING_SECONDS)
        return await asyncio.to_thread(self._rank, query)

    async def _wait_for_update(self, report: Callable[[str], None]) -> None:
        deadline = time.monotonic() + UPDATE_WAIT_SECONDS
        while (self._updating or time.monotonic() > self._fresh_until) and time.monotonic() < deadline:
            if not self._updating:
                self._fresh_until = time.monotonic() + FRESH_SECONDS
                self._updating = run_in_daemon_thread(self._update)
            updating = self._updating
            await asyncio.wait([updating], timeout=0.2)
            if not updating.done():
                report(self.indexing)
                continue
            if self._updating is updating:  # Another query may have started the next.
                self._updating = None
            if updating.exception():
                self.mark_stale()
            updating.result()

    def _rank(self, query: str) -> list[ChunkHit]:
        with open_store(self.folder) as store:
            rankings = [store.matching(query)]
        # The model knows only English.
        if self._embeddings and self.ranks_by_meaning and (terms := words(query)).isascii():
            rankings.append(self._embeddings.nearest(terms))
        return fuse_rankings(*rankings)

    def _update(self) -> None:
        project, policy = self._paths.project, self._policy
        self.indexing = "listing files"
        try:
            present = file_stamps(project, self._stop_if_closed)
            if len(present) > MAX_FILES:
                raise ToolError(f"The project has over {MAX_FILES:,} files, too many to index. Use grep.")
            with open_store(self.folder) as store:
                known, rules = store.stamps(), policy.rules()
                checked = known if rules == store.rules else {}
                admitted = {path for path in present if path in checked or policy.admits(project / path)}
                gone = known.keys() - admitted
                store.remove(gone)
                store.rules = rules
                changed = sorted(path for path in admitted if present[path] != known.get(path))
                self._vectors_are_stale |= bool(gone or changed)
                self._add(store, [(path, present[path]) for path in changed])
        finally:
            self.indexing = ""

    def _add(self, store: IndexStore, files: list[tuple[str, int]]) -> None:
        for done in range(0, len(files), _FILE_BATCH):
            self._stop_if_closed()
            self.indexing = f"indexed {done:,} of {pluralize(len(files), 'file')}"
            store.put(
                (path, stamp, chunks(path, self._policy.masker.mask(source_of(self._paths.project / path))))
                for path, stamp in files[done : done + _FILE_BATCH]
            )

    def _vectorize(self, loop: asyncio.AbstractEventLoop) -> None:
        def announce(event: Announced) -> None:
            self._stop_if_closed()
            loop.call_soon_threadsafe(self._emit, event)

        try:
            with open_store(self.folder) as store:
                self._embed_missing(store, lambda text: announce(Announced(text)))
        except IndexCorrupt:
            delete_store(self.folder)
            self.mark_stale()
        except Exception as error:
            self._embed = self.ranks_by_meaning = False
            announce(Announced(f"search_code goes by words alone in this run. Embedding failed: {error}", "warning"))
        finally:
            self.embedding = ""

    def _embed_missing(self, store: IndexStore, announce: Callable[[str], None]) -> None:
        if store.chunk_count() > MAX_EMBEDDED_CHUNKS:
            raise ToolError(f"the project has over {MAX_EMBEDDED_CHUNKS:,} chunks.")
        from tianshu_tui.knowledge.search.embeddings import Embeddings

        missing = store.without_vectors()
        if is_long := len(missing) > _ANNOUNCE_ABOVE_CHUNKS:
            announce(f"Embedding {pluralize(len(missing), 'chunk')} in the background for search_code.")
        embeddings = self._embeddings = self._embeddings or Embeddings(self._paths.home / "models")
        for done in range(0, len(missing), _VECTOR_BATCH):
            self._stop_if_closed()
            self.embedding = f"embedded {done:,} of {pluralize(len(missing), 'chunk')}"
            texts = store.texts(missing[done : done + _VECTOR_BATCH])
            store.put_vectors(zip(texts, embeddings.embed(list(texts.values())), strict=True))
        store.drop_unused_vectors()
        embeddings.set_candidates(store.vectors())
        self.ranks_by_meaning = True
        if is_long:
            announce("search_code now ranks by meaning too.")

    def _stop_if_closed(self) -> None:
        if self._closed:
            raise asyncio.CancelledError


def fuse_rankings(*rankings: Sequence[ChunkHit]) -> list[ChunkHit]:
    """Orders files by the sum of their reciprocal ranks, each with its best chunk in the first ranking that has it."""
    best: dict[str, ChunkHit] = {}
    scores: dict[str, float] = defaultdict(float)
    for ranking in rankings:
        for hit in ranking:
            best.setdefault(hit.path, hit)
        for rank, path in enumerate(dict.fromkeys(hit.path for hit in ranking), 1):
            scores[path] += 1 / (_DAMPING + rank)
    return sorted(best.values(), key=lambda hit: -scores[hit.path])
