"""How well search finds the files of a commit from its subject: python benchmarks/recall.py REPOSITORY [COMMITS]

Each subject is searched for in the commit's parent, so that no file holds the answer yet. The answers are the files
that the commit changed and the parent has. Needs ripgrep and the `embeddings` extra; the repository is left untouched.
"""

import asyncio
import re
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tianshu_tui.base.masking import Masker
from tianshu_tui.config.paths import Paths
from tianshu_tui.knowledge.search.index import IndexPolicy, SearchIndex, fuse_rankings
from tianshu_tui.knowledge.search.store import open_store
from tianshu_tui.workspace.search.ignoring import SearchScope
from tianshu_tui.workspace.search.ripgrep import Ripgrep

TOP = 10
MOST_ANSWERS = 10
STOP_WORDS = {"and", "are", "for", "from", "into", "not", "that", "the", "this", "when", "with"}


def git(folder: Path, *arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def questions(clone: Path) -> Iterator[tuple[str, str, set[str]]]:
    """Newest first: a parent, a subject and the answers."""
    for line in git(clone, "log", "--min-parents=1", "--max-parents=1", "--format=%H %P %s").splitlines():
        commit, parent, subject = line.split(" ", 2)
        changed = git(clone, "diff", "-z", "--name-only", "--no-renames", "--diff-filter=MD", parent, commit)
        if 0 < len(answers := set(changed.split("\0")[:-1])) <= MOST_ANSWERS:
            yield parent, subject, answers


def by_keywords(clone: Path, subject: str) -> list[str]:
    """Files by how many of the subject's words they hold, and then by their matching lines."""
    words, lines = Counter(), Counter()
    for word in set(re.findall(r"\w{3,}", subject.lower())) - STOP_WORDS:
        counts = Ripgrep(lambda: None).count(SearchScope.of(clone, clone), None, f"(?i){word}")
        words.update(counts.keys())
        lines.update(counts)
    return sorted(words, key=lambda path: (-words[path], -lines[path], path))


async def main(scratch: Path, repository: str, count: int) -> None:
    git(scratch, "clone", "-q", str(Path(repository).resolve()), "clone")
    clone, complaints = scratch / "clone", []
    guard = IndexPolicy(lambda path: True, lambda: "", Masker())
    index = SearchIndex(Paths.around(clone, scratch / "home"), guard, complaints.append)
    recalls = {"keyword ripgrep": [], "BM25": [], "fusion": []}
    for parent, subject, answers in list(islice(questions(clone), count)):
        git(clone, "checkout", "-q", "--force", parent)
        index.mark_stale()
        await index.search(subject, lambda progress: None)
        for work in (index._updating, index._vectorizing):
            if work:
                await work
        with open_store(index.folder) as store:
            by_words = fuse_rankings(store.matching(subject))
        by_both = await index.search(subject, lambda progress: None)
        if not index.ranks_by_meaning:
            sys.exit(f"There are no embeddings. Install the extra. {complaints}")
        rankings = by_keywords(clone, subject), [hit.path for hit in by_words], [hit.path for hit in by_both]
        for scores, ranking in zip(recalls.values(), rankings, strict=True):
            scores.append(len(answers.intersection(ranking[:TOP])) / len(answers))
    for name, scores in recalls.items():
        error = statistics.stdev(scores) / len(scores) ** 0.5
        print(f"{name}: recall@{TOP} {statistics.mean(scores):.2f} ± {error:.2f} over {len(scores)} commits")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(Path(folder).resolve(), sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 100))
