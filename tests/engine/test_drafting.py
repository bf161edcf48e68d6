import json
import stat

from hypothesis import given
from hypothesis import strategies as st

from tests.support.model import say
from tianshu_tui.base.fuzzy import FuzzyMatcher
from tianshu_tui.config import history
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.drafting import Complete, Completed, OpenPrompt, PromptOpened, Remember
from tianshu_tui.protocol.events import SessionOpened


async def offered(user, kind, query):
    user.does(Complete(kind, query))
    return [completion.label for completion in (await user.sees(Completed)).completions]


async def test_files_are_offered_by_name_first_and_ignored_ones_only_by_their_folder(start, model, project):
    for name in ("src/cart.py", "cart/index.py", "src/c_a_r_t.py", "build/cart.js", "README.md"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).touch()
    (project / ".gitignore").write_text("build\n")
    user = start()

    assert await offered(user, "file", "CART") == ["cart/", "src/cart.py", "cart/index.py", "src/c_a_r_t.py"]
    assert await offered(user, "file", "build/c") == ["build/cart.js"]
    assert await offered(user, "file", "../proj") == ["../project/"]
    assert await offered(user, "file", "no/such/\x00") == []


async def test_commands_offer_their_own_arguments(start, model):
    user = start()
    assert (await offered(user, "command", "mode"))[:2] == ["/mode", "/model"]
    assert await offered(user, "command", "model cod") == ["scripted/coder"]
    assert await offered(user, "command", "mode never") == ["bypass"]
    assert await offered(user, "command", "plan a trip") == []

    await user.asks("/permission deny bash(git push:*)")
    assert await offered(user, "command", "permission remove push") == ["remove bash(git push:*)"]
    assert await offered(user, "command", "permission deny r") == []


async def test_an_earlier_session_is_offered_by_its_title(start, model):
    model.will(say("Done."))
    user = start()
    await user.asks("Mend the parser")
    await user.asks("/clear")
    assert await offered(user, "command", "resume parser") == [user.saw(SessionOpened)[0].session_id]


@given(
    st.lists(st.text("abİ/.^]\\ 文", max_size=8), max_size=20), st.lists(st.text("aBi/.^]\\文", max_size=3), max_size=4)
)
def test_the_matcher_finds_just_the_texts_that_hold_the_letters_in_order(texts, queries):
    def fold(text):
        return text.replace("İ", "i").lower()

    def holds(text, query):
        letters = iter(fold(text))
        return all(letter in letters for letter in fold(query))

    matcher = FuzzyMatcher(texts)
    for query in queries:
        hits = matcher.best(query, 100)
        assert sorted(hit.text for hit in hits) == sorted(text for text in texts if holds(text, query))
        for text, marks in hits:
            assert fold("".join(text[at] for at in marks)) == fold(query) and list(marks) == sorted(set(marks))


def test_a_name_that_is_typed_whole_wins_among_thousands_of_shorter_matches():
    paths = [f"m/a/i/n{number}" for number in range(5_000)] + ["some/very/deep/folder/main.py"]
    assert FuzzyMatcher(paths).best("main", 50)[0].text == paths[-1]


async def test_two_instances_keep_each_others_prompts_privately_and_without_keys(start, model, home):
    users = start(), start()
    for user in users:
        user.does(OpenPrompt())
        await user.sees(PromptOpened)
    for number in range(10):
        users[number % 2].does(Remember(f"prompt {number}"))
    users[0].does(Remember("my key is sk-scripted-0123456789abcdef"))
    for user in users:
        await user.quits()

    (file,) = (home / ".tianshu/history").glob("*.json")
    stored = json.loads(file.read_text())
    assert stored["version"] == 1 and stat.S_IMODE(file.stat().st_mode) == 0o600
    assert len(stored["prompts"]) == 11 and "0123456789" not in file.read_text()


def test_the_history_drops_its_oldest_prompts_rather_than_grow(project):
    paths = Paths.around(project)
    for number in range(25):
        history.add_to_history(paths, f"{number} " + "文" * 20_000)
    history.add_to_history(paths, "x" * 100_000)
    assert [prompt.split()[0] for prompt in history.read_history(paths)] == [str(n) for n in range(17, 25)]


async def test_a_history_from_a_newer_version_is_left_alone(start, model, project):
    paths = Paths.around(project)
    history.add_to_history(paths, "first")
    (file,) = (paths.home / "history").glob("*.json")
    file.write_text('{"version": 2}')
    user = start()
    user.does(OpenPrompt())
    user.does(Remember("second"))
    await user.sees(PromptOpened)
    await user.quits()
    assert file.read_text() == '{"version": 2}' and user.announcements.count("newer Tianshu") == 1
