"""The pages for tasks and workers, in real Chromium. The test plays the worker."""

import asyncio
import re
from html.parser import HTMLParser

import pytest
from hypothesis import strategies as st
from playwright.async_api import expect

from tests.server.test_browser import press
from tests.support.browser import sign_in
from tests.support.garbling import among, drawn
from tests.support.server import free_port
from tests.support.workers import DIFF, Owner, Run
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.entries import Reply, ToolResult, Usage, UserMessage
from tianshu_tui.protocol.events import ApprovalRequested, QuestionAsked, StatusChanged, TextStreamed, ToolStarted
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Answer, Approve, Prompt
from tianshu_tui.protocol.workers import AgentOffer
from tianshu_tui.server.tasks.markdown import MAX_CHARACTERS, html_for_event

MARKUP = "<img src=x onerror=alert(1)>"
ANSWER = f"""## Cause
The **total** was *never* rounded in `a_b_c`, see [the docs](https://docs.example/round) {MARKUP}
[a trap](javascript:alert%281%29) ![a beacon](https://spy.example/pixel)

1. Round it
   - once, 2 * 3 * 4
2. Test it

| Input | Output |
|---|--:|
| 1.005 | `1.01` |

```python
# not a heading
```
> Quoted
"""


@pytest.fixture
async def ada(serve, page, request):
    """Signed in, on a page that must raise no error."""
    server = serve(port=free_port(), **getattr(request, "param", {}))
    owner = Owner(server, server.add_user("ada"))
    await sign_in(page, owner)
    errors = []
    page.on("console", lambda message: "Content Security Policy" in message.text and errors.append(message.text))
    page.on("dialog", lambda dialog: dialog.accept())
    owner.page = page
    yield owner
    assert not errors


async def test_an_owner_adds_a_worker_and_a_task_answers_it_and_reviews_the_result(ada):
    tab, url = ada.page, ada.server.url
    await tab.goto(url)
    await press(tab, "Add worker")
    line = await tab.locator("dialog pre").first.inner_text()
    token = re.fullmatch(rf"curl -fsSL {url}/install.sh \| TIANSHU_WORKER_TOKEN=([\w-]+) sh", line)[1]
    await press(tab, "Done")
    worker = ada.enrols(MARKUP, token)
    taking = asyncio.create_task(asyncio.to_thread(Run, worker, agents=(AgentOffer("codex", ("fast", "deep")),)))
    await expect(tab.get_by_role("list", name="Workers")).to_contain_text(f"{MARKUP} online")

    await tab.get_by_label("Prompt").fill(f"Fix {MARKUP}")
    await tab.get_by_label("Repository").fill("--help")
    await tab.get_by_label("Agent").select_option("codex")
    await expect(tab.locator("#models option")).to_have_text(["fast", "deep"])
    await tab.get_by_label("Model").fill("deep")
    await press(tab, "Add task")
    await expect(tab.get_by_role("alert")).to_contain_text("cannot start with a hyphen")
    await tab.get_by_label("Repository").fill(" https://git.example/shop.git ")
    await press(tab, "Add task")
    run = await taking
    assert (run.lease.request.repo, run.lease.request.model) == ("https://git.example/shop.git", "deep")
    await expect(tab.get_by_role("heading", level=1)).to_have_text(f"Fix {MARKUP}")

    asking = ApprovalRequested("r1", "bash", "", "It uses the network.", command=f"ls \u202e{MARKUP}")
    run.reports(
        UserMessage(f"Fix {MARKUP}"), {"type": "hologram"}, asking, QuestionAsked("q1", "Round how?", typed="shown")
    )
    await expect(tab.locator(".request pre")).to_have_text(f"ls \\u202e{MARKUP}")
    await expect(tab.locator("#state")).to_have_text("waiting")
    await press(tab, "Allow")
    assert await asyncio.to_thread(run.hears) == Approve("r1", "allow")
    await tab.get_by_label("Your answer").fill("half up")
    await press(tab, "Answer")
    assert await asyncio.to_thread(run.hears) == Answer("q1", "half up")
    await expect(tab.locator(".request")).to_have_count(0)

    run.reports(ToolStarted("c1", "bash", "ls"), ToolResult("c1", "bash", MARKUP, title="ls"), TextStreamed("## Cau"))
    await expect(tab.locator(".prose")).to_have_text("## Cau")
    await tab.locator(".call summary").click()
    await expect(tab.locator(".call pre")).to_have_text(["ls", MARKUP])
    run.reports({"type": "announced", "text": "Hm", "html": MARKUP}, Reply(ANSWER))
    run.ends(base="b", commit="c", pushed=True, diff=DIFF)
    await expect(tab.locator("#branch")).to_contain_text(f"git fetch origin {run.lease.branch}")
    drawn = {
        "h2": ["Cause"],
        "strong": ["total"],
        "em": ["never"],
        "code": ["a_b_c", "1.01", "# not a heading"],
        "th": ["Input", "Output"],
    }
    drawn |= {"ol ul li": ["once, 2 * 3 * 4"], "pre": ["# not a heading"], "blockquote": ["Quoted"]}
    for selector, texts in {**drawn, "a": ["the docs", "a beacon"]}.items():
        await expect(tab.locator(f".prose {selector}")).to_have_text(texts)
    await expect(tab.locator(".prompt")).to_have_text([f"Fix {MARKUP}"])
    await tab.get_by_role("tab", name="Diff").click()
    await expect(tab.locator(".file summary code")).to_have_text(["total.py", "the logo.png"])
    await expect(tab.locator(".file ins")).to_have_text("+return round(total, 2)")
    assert await tab.locator("img").count() == 0

    await press(tab, "Close task")
    await expect(tab.locator("#close")).to_be_hidden()
    await tab.get_by_role("tab", name="Transcript").click()
    await tab.get_by_label("Message").fill("Add a test")
    await press(tab, "Send")
    await expect(tab.locator("#state")).to_have_text("queued")
    assert ada.task(run.lease.task).prompt == "Add a test"
    await press(tab, "Cancel task")
    await expect(tab.locator("#state")).to_have_text("cancelled")

    await press(tab, "Delete task")
    await expect(tab.locator("#tasks")).to_have_text("No tasks yet.")
    await press(tab, "Remove")
    await expect(tab.get_by_role("list", name="Workers")).to_contain_text("No workers yet")
    assert worker.calls().status_code == 401


async def test_the_form_suggests_the_servers_models_and_a_task_shows_what_it_has_spent(model, ada):
    await ada.page.goto(ada.server.url)
    await expect(ada.page.get_by_role("list", name="Workers")).to_contain_text("No workers yet")
    await expect(ada.page.locator("#models option")).to_have_text(["scripted/coder"])

    task = ada.adds("Count.")
    Run(ada.enrols()).reports(StatusChanged("local/coder", Mode.ACCEPT_EDITS, 0, 0, Usage(12_000, 0, 0, 400), "$0.02"))
    await ada.page.goto(f"{ada.server.url}/tasks/{task}")
    await expect(ada.page.locator("#facts")).to_contain_text("12K tokens, $0.02")


async def test_the_list_is_live_and_turns_pages_and_a_strangers_task_is_not_shown(ada):
    tab, rows = ada.page, ada.page.locator("#tasks a")
    await tab.goto(f"{ada.server.url}/tasks")
    await expect(tab.locator("#tasks")).to_have_text("No tasks yet.")
    for number in range(27):
        ada.adds(f"Task {number}.")
    await expect(rows.first).to_contain_text("Task 26.")
    await tab.get_by_role("link", name="Older").click()
    await expect(rows).to_contain_text(["Task 1.", "Task 0."])
    await rows.first.click()
    await expect(tab.get_by_role("heading", level=1)).to_have_text("Task 1.")
    await tab.go_back()
    await expect(rows).to_contain_text(["Task 1.", "Task 0."])
    await tab.get_by_role("link", name="Newer").click()
    await expect(rows).to_have_count(25)

    theirs = Owner(ada.server, ada.server.add_user("bob")).adds("A secret")
    await tab.goto(f"{ada.server.url}/tasks/{theirs}")
    await expect(tab.get_by_role("alert")).to_contain_text("no such task")
    await press(tab, "Close banner")
    await expect(tab.get_by_role("alert")).to_be_hidden()
    await expect(tab.get_by_role("link", name="See your tasks")).to_be_visible()
    await tab.context.clear_cookies()
    await tab.reload()
    await expect(tab.get_by_role("heading")).to_have_text("Sign in")


async def test_a_long_transcript_opens_at_its_end_and_goes_on_after_a_restart_with_each_event_once(ada, serve):
    tab, task, run = ada.page, ada.adds(), Run(ada.enrols())
    for start in range(0, 10_000, 500):
        run.reports(*(Reply(f"Step **{number}**") for number in range(start, start + 500)))
    await tab.set_viewport_size({"width": 360, "height": 400})
    await tab.goto(f"{ada.server.url}/tasks/{task}")
    await expect(tab.locator(".prose").last).to_have_text("Step 9999")
    await expect(tab.locator(".prose").last).to_be_in_viewport()
    await expect(tab.locator("#state")).to_be_in_viewport()
    assert await tab.evaluate("document.documentElement.scrollWidth") <= 360

    ada.server.kill()
    await expect(tab.locator("#problem")).to_contain_text("cannot be reached")
    assert serve(port=ada.http.base_url.port).url
    run.reports(Reply("The end"))
    await expect(tab.locator(".prose").last).to_have_text("The end")
    await expect(tab.locator(".prose")).to_have_count(10_001)
    await expect(tab.locator("#problem")).to_be_hidden()


TAGS = {"p", "hr", "br", "pre", "code", "em", "strong", "s", "a", "ul", "ol", "li", "blockquote"}
TAGS |= {"h1", "h2", "h3", "h4", "h5", "h6", "table", "thead", "tbody", "tr", "th", "td"}


def test_any_markdown_makes_only_harmless_elements():
    marks = (*"*_`|\\[]() \n", "**", "- ", "1. ", "> ", "# ", "\n|-|-|\n", "\n```\n", "~~~", "word", " word ", MARKUP)
    lines = among(*marks, "[word](https://a.test/word)", "![word](javascript:word)")
    floods = [mark * ((MAX_CHARACTERS - 1) // len(mark)) + "`" for mark in ("~", "> ", "- ", "|", "#", "*a")]
    texts = [*drawn(st.lists(lines, max_size=6).map("\n".join), 5), *floods]
    elements, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: elements.append((tag, dict(attributes)))
    for text in texts:
        parser.feed(html_for_event(dumps(Reply(text))))
    assert {"a", "pre"} <= {tag for tag, _ in elements} <= TAGS
    assert all(attributes["href"].startswith("https://") for tag, attributes in elements if tag == "a")
    assert not html_for_event(dumps(Reply("a" * (MAX_CHARACTERS + 1))))


@pytest.mark.full_browser
async def test_a_waiting_task_comes_first_is_counted_in_the_title_and_notifies(ada):
    tab, _, run = ada.page, ada.adds("The oldest"), Run(ada.enrols())
    for number in range(39):
        ada.adds(f"Task {number}.")
    await tab.context.grant_permissions(["notifications"])
    await tab.set_viewport_size({"width": 390, "height": 700})
    await tab.clock.install()
    await tab.goto(f"{ada.server.url}/tasks")
    await expect(tab.locator("#tasks a")).to_have_count(25)
    await tab.evaluate("""() => {
      Object.defineProperty(document, "hidden", { value: true });
      ServiceWorkerRegistration.prototype.showNotification = (_, { body }) => (document.body.dataset.notified = body);
    }""")
    run.reports(ApprovalRequested("r1", "bash", "", "It deletes.", command="rm a"))
    await tab.clock.fast_forward(10_000)
    await expect(tab).to_have_title("(1) Tasks · Tianshu")
    await expect(tab.locator("#waiting").get_by_text("The oldest")).to_be_in_viewport()
    await expect(tab.locator("body")).to_have_attribute("data-notified", "The oldest")


async def test_nothing_that_was_typed_is_lost(ada):
    tab, task, worker = ada.page, ada.adds("First"), ada.enrols()
    (run := Run(worker)).reports(UserMessage("First"))
    await tab.goto(f"{ada.server.url}/tasks/{task}")
    await tab.get_by_label("Message").fill("Steer")
    await press(tab, "Send")
    await expect(tab.get_by_label("Message")).to_have_value("")
    await tab.get_by_label("Message").fill("A draft")
    await tab.reload()
    await expect(tab.locator(".prompt")).to_have_text(["First", "Steer"])
    await expect(tab.get_by_label("Message")).to_have_value("A draft")

    run.ends()  # The steering came too late, and becomes a follow-up, which fails before its agent begins.
    Run(worker).reports({"type": "task_ended", "state": "failed", "error": "The branch is deleted."})
    ada.sends(task, Prompt("First"))
    await press(tab, "Cancel task")
    for _ in range(2):
        await expect(tab.locator("#state")).to_have_text("cancelled")
        await expect(tab.locator(".prompt")).to_have_text(["First", "Steer", "First"])
        await tab.reload()

    await tab.goto(f"{ada.server.url}/tasks")
    await tab.get_by_label("Prompt").fill(" ")
    await tab.get_by_label("Repository").fill("/srv/app.git")
    await press(tab, "Add task")
    await expect(tab.get_by_role("alert")).to_contain_text("The prompt is empty")
    await tab.reload()
    await expect(tab.get_by_label("Repository")).to_have_value("/srv/app.git")


async def test_a_second_tap_does_not_approve_the_next_command(ada):
    tab, task, run = ada.page, ada.adds(), Run(ada.enrols())
    await tab.clock.install()
    await tab.goto(f"{ada.server.url}/tasks/{task}")
    run.reports(ApprovalRequested("a", "bash", "", "It deletes.", command="rm a"))
    await press(tab, "Allow")
    assert await asyncio.to_thread(run.hears) == Approve("a", "allow")
    await tab.clock.pause_at(await tab.evaluate("Date.now() / 1000 + 30"))
    run.reports(ApprovalRequested("b", "bash", "", "It deletes.", command="rm b"))
    await expect(tab.locator(".request pre")).to_have_text(["rm b"])
    await tab.clock.run_for(450)
    await tab.get_by_role("button", name="Allow").click(force=True)
    await tab.clock.resume()
    await press(tab, "Skip")
    assert await asyncio.to_thread(run.hears) == Approve("b", "skip")


@pytest.mark.parametrize("ada", [{"server": {"leaseSeconds": 3}}], indirect=True)
async def test_approvals_are_answered_apart_and_shown_only_while_their_worker_lives(ada):
    tab, task = ada.page, ada.adds()
    await tab.goto(f"{ada.server.url}/tasks/{task}")
    await expect(tab.locator("#state")).to_have_text("queued")
    run, cards = Run(ada.enrols()), tab.locator(".request pre")
    run.reports(*(ApprovalRequested(name, "bash", "", "It deletes.", command=f"rm {name}") for name in "ab"))
    await expect(cards).to_have_text(["rm a", "rm b"])

    await expect(tab.locator("#state")).to_have_text("queued")
    await expect(cards.first).to_be_hidden()
    hearing = asyncio.create_task(asyncio.to_thread(run.hears))
    await tab.get_by_role("button", name="Allow").last.click()
    assert await hearing == Approve("b", "allow")
    await expect(cards).to_have_text(["rm a"])

    run.worker.beats(room=0, is_leaving=True)
    await expect(cards).to_have_count(0)
