"""A task's terminal, on a real worker."""

import json
import os
import re

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.async_api import expect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.server.relay.conftest import Visitor
from tests.support.model import call
from tests.support.programs import require
from tests.support.waiting import soon, until
from tianshu_tui.protocol.ops import Answer, Prompt
from tianshu_tui.worker.relay.display import Display, FrameTracker
from tianshu_tui.workspace.shell.tree import is_alive


async def run(page, command):
    await page.keyboard.insert_text(command)
    await page.keyboard.press("Enter")


async def shows(page, pattern):
    """Gives the row that matches."""
    row = page.locator(".screen :is(.history, .visible) > div").filter(has_text=re.compile(pattern)).last
    await expect(row).to_be_attached()
    return await row.text_content()


async def is_connected(page, way):
    await expect(page.locator(".terminal [role=status]")).to_have_text(f"Connected over {way}")


async def test_an_owner_works_in_the_terminal_through_two_replicas_and_it_outlasts_a_reload(open_task, page):
    require("vim")
    ada = open_task("--no-loopback", replicas=2)
    await ada.opens(page, "terminal")
    await is_connected(page, "the relay")

    await page.keyboard.type("kept=$TIANSHU_TASK; git branch --show-current\n")
    await shows(page, f"^tianshu/{ada.task_id}$")
    await run(page, r"seq 100; printf '\e[31m红色\e[0m|<b>\n1234|\n'")
    await shows(page, r"^红色\|<b>$")
    await expect(page.locator(".screen span", has_text="红").last).to_have_css("color", "rgb(240, 112, 107)")
    bars = [await page.locator(".screen span", has_text=text).last.bounding_box() for text in ("|<b>", "1234|")]
    assert bars[0]["x"] - bars[1]["x"] == pytest.approx(bars[1]["width"] * 4 / 5, abs=1)

    await page.keyboard.type("echo ")
    browser = await page.context.new_cdp_session(page)
    await browser.send("Input.imeSetComposition", {"text": "nihao", "selectionStart": 5, "selectionEnd": 5})
    await run(page, "你好")
    await shows(page, "^你好$")

    await run(page, "yes")
    await shows(page, "^y$")
    await page.keyboard.press("Control+c")
    await run(page, "echo status $?")
    await shows(page, "^status 130$")

    await run(page, "vim -u NONE -N notes.txt")
    await shows(page, '^"notes.txt"')
    await page.keyboard.press("i")
    await page.evaluate("navigator.clipboard.writeText('天枢 one\\nsecond')")
    await page.keyboard.press("Control+v")
    await shows(page, "^second$")
    await page.reload()
    await is_connected(page, "the relay")
    await shows(page, "^天枢 one$")
    for key in ("ArrowUp", "Home", "ArrowRight", "-", "Escape"):
        await page.keyboard.press(key)
    await page.keyboard.type(":wq\n")
    await shows(page, "^status 130$")
    await run(page, "echo $kept $(cat notes.txt)")
    await shows(page, f"^{ada.task_id} 天-枢 one second$")

    await run(page, "echo wide $COLUMNS")
    wide = int((await shows(page, r"^wide \d+$")).split()[1])
    await page.set_viewport_size({"width": 500, "height": 800})
    await run(page, f"until (( $(tput cols) < {wide} / 2 )); do :; done; echo narrow")
    await shows(page, "^narrow$")

    await run(page, "nohup sleep 600 >/dev/null 2>&1 & echo job $!")
    job = psutil.Process(int((await shows(page, r"^job \d+$")).split()[1]))
    page.once("dialog", lambda dialog: dialog.accept())  # The new file is not pushed.
    await page.get_by_role("button", name="Close task").click()
    await soon(lambda: not is_alive(job))
    await expect(page.locator("#terminal-panel .empty")).to_be_visible()


@pytest.mark.parametrize(
    ("flags", "tailscale", "way"),
    [
        ((), "exit 1", "loopback"),
        (("--no-loopback", "--direct"), "echo 127.0.0.2; echo ::1", "Tailscale"),
        (("--no-loopback", "--direct"), "echo 127.0.0.3", "the relay"),  # The browser cannot reach that one.
    ],
)
async def test_the_terminal_takes_the_shortest_way_that_works(
    open_task, page, home, monkeypatch, flags, tailscale, way
):
    (home / "tailscale").write_text(f"#!/bin/sh\n{tailscale}\n")
    (home / "tailscale").chmod(0o755)
    monkeypatch.setenv("PATH", f"{home}:{os.environ['PATH']}")
    ada = open_task(*flags)
    await ada.opens(page, "terminal")
    await is_connected(page, way)

    await run(page, "exit")
    await page.get_by_role("button", name="New shell").click()
    await is_connected(page, way)
    if way != "the relay":
        ada.server.kill()
    await run(page, "echo $((6 * 7))")
    await shows(page, "^42$")


async def test_signing_out_in_another_tab_ends_a_direct_terminal(open_task, page):
    ada = open_task()
    await ada.opens(page, "terminal")
    await is_connected(page, "loopback")

    ada.signs_out()

    await expect(page.get_by_role("alert")).to_contain_text("signed out")
    await soon(lambda: not ada.worker.status.terminals)


async def test_the_diff_tab_follows_the_work_before_its_result(open_task, page, model):
    ada = open_task(replicas=2)
    asks = call("ask_user", question="Go on?", choices=["Yes"])
    model.will(*(step for name in "ab" for step in (call("write_file", path=name, content="1\n"), asks)))
    await ada.opens(page, "diff")
    await expect(page.locator("#diff-panel")).to_have_text("No changes so far.")

    ada.sends(ada.task_id, Prompt("Write two files"))
    await expect(page.locator(".file summary code")).to_have_text(["a"])
    ada.sends(ada.task_id, Answer(ada.reads(ada.task_id, up_to="question_asked")[-1]["request_id"], "Yes"))
    await expect(page.locator(".file summary code")).to_have_text(["a", "b"])


def refused(url, origin):
    with pytest.raises(InvalidStatus) as refusal, connect(url, origin=origin, proxy=None):
        pass
    return refusal.value.response.status_code == 403


def test_a_ticket_works_once_for_its_owner_on_the_servers_own_page(open_task):
    ada = open_task("--direct")
    origin, route = ada.server.url, f"/api/tasks/{ada.task_id}/terminal"
    assert Visitor(ada.server, "eve").http.post(route).status_code == 404
    relay = f"{origin.replace('http', 'ws')}/relay/terminal?ticket={ada.http.post(route).json()['ticket']}"

    assert refused(relay, "http://other.localhost") and refused(relay, None) and refused(f"{relay}x", origin)
    with connect(relay, origin=origin, proxy=None) as terminal:
        [offer] = json.loads(terminal.recv().splitlines()[0])["offers"]
    assert refused(relay, origin)
    assert "cannot go over Tailscale" in ada.worker.log.read_text()

    direct = offer["url"]
    assert refused(direct, "http://other.localhost") and refused(direct, None) and refused(f"{direct}x", origin)
    with connect(direct, origin=origin, proxy=None) as terminal:
        assert json.loads(terminal.recv()) == {"proof": offer["proof"]}
    assert refused(direct, origin)

    ada.http.post(f"/api/tasks/{ada.task_id}/close")
    until(lambda: ada.http.post(route).status_code == 409)


OUTPUT = [
    "a",
    "天",
    "e\u0301",
    "\r\n",
    "\x1b[31m",
    "\x1b[2J",
    "\x1b[3J",
    "\x1b[H",
    "\x1b[2S",
    "\x1b[?1049h",
    "\x1b[?1049l",
]


@given(st.lists(st.sampled_from(OUTPUT) | st.none() | st.tuples(st.integers(2, 6), st.integers(2, 4)), max_size=60))
def test_a_viewer_who_misses_frames_ends_up_with_what_a_new_one_is_sent(steps):
    display = Display(4, 3, lambda _: None)
    view, rows, history = FrameTracker(display), {}, []
    for step in (*steps, None):
        if isinstance(step, str):
            display.feed(step)
        elif step:
            display.fit(*step)
        else:
            frame = view.next_frame()
            rows = {y: rows[y] if row is None else row for y, row in enumerate(frame.rows)}
            history = (history + frame.scrolled)[len(history) + len(frame.scrolled) - frame.history :]

    whole = FrameTracker(display).next_frame()
    assert (list(rows.values()), history) == (whole.rows, whole.scrolled)
