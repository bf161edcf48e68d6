"""Which facts bear on a prompt. A word counts for more, the fewer facts have it."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from tianshu_tui.base.words import stems
from tianshu_tui.knowledge.memory.facts import MAX_FACTS, Fact

READ_CHARACTERS = 4000
_SHORT_PROMPT_WORDS = 5  # In a longer one, a single shared word is chance.
_EMPTY = stems("""
about add after all also and any are because been before but can change code could does don each every file fix for from
get has have here how into its just let like make more must need never new not now one only other our out please project
should some than that the their them then there these they this those use used using want was way were what when where
which while who why will with without would you your 一个 一下 这个 我们 可以 使用 文件 代码 修改 项目 什么 怎么
""")
_stems_of_fact = lru_cache(MAX_FACTS)(stems)


def relevant(facts: Sequence[Fact], prompt: str) -> list[Fact]:
    """The best first and, of equals, the newest."""
    asked = stems(prompt := prompt[:READ_CHARACTERS]) - _EMPTY
    shared = [asked & _stems_of_fact(fact.text) for fact in facts]
    holders = Counter(word for words in shared for word in words)
    least = 1 if len(asked) <= _SHORT_PROMPT_WORDS else 2
    scored = []
    for at, (fact, words) in enumerate(zip(facts, shared, strict=True)):
        is_about_a_named_file = any(Path(path).name in prompt for path in fact.files)
        if is_about_a_named_file or len(words) >= least:
            scored.append((is_about_a_named_file + sum(1 / holders[word] for word in words), at))
    return [facts[at] for _, at in sorted(scored, reverse=True)]
