"""Picks the facts that are relevant to a prompt. The fewer facts have a word, the more that word counts."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tianshu_tui.base.words import word_stems
from tianshu_tui.knowledge.memory.facts import Fact

READ_CHARACTERS = 4000
_SHORT_PROMPT_WORDS = 5  # In a longer prompt, a single shared word is chance.
_STOP_WORDS = word_stems("""
about add after all also and any are because been before but can change code could does don each every file fix for from
get has have here how into its just let like make more must need never new not now one only other our out please project
should some than that the their them then there these they this those use used using want was way were what when where
which while who why will with without would you your 一个 一下 这个 我们 可以 使用 文件 代码 修改 项目 什么 怎么
""")


def relevant_facts(facts: Sequence[Fact], prompt: str) -> list[Fact]:
    """Returns the best match first, and the newer of two that tie."""
    asked = word_stems(prompt := prompt[:READ_CHARACTERS]) - _STOP_WORDS
    shared = [asked & word_stems(fact.text) for fact in facts]
    fact_counts = Counter(word for words in shared for word in words)
    min_shared = 1 if len(asked) <= _SHORT_PROMPT_WORDS else 2
    scored = []
    for at, (fact, words) in enumerate(zip(facts, shared, strict=True)):
        is_about_a_named_file = any(Path(path).name in prompt for path in fact.files)
        if is_about_a_named_file or len(words) >= min_shared:
            scored.append((is_about_a_named_file + sum(1 / fact_counts[word] for word in words), at))
    return [facts[at] for _, at in sorted(scored, reverse=True)]
