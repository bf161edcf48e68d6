// Renders a task's events as blocks. Adding a block takes constant time, however long the transcript is.

import { diffLines, folded } from "./diff.js";
import { markdown } from "./markdown.js";
import { make } from "./page.js";

const BLOCKS_A_GROUP = 100; // The browser skips the layout of each group that is off screen.

export class Transcript {
  #groups;
  #expected = make("div");
  #calls = new Map();
  #streamed = "";
  #answer = null;
  #isStale = false;

  constructor(element) {
    this.#groups = element;
    element.after(this.#expected);
  }

  /** Shows a prompt as pending until the agent receives it. */
  expect(text) {
    this.#expected.append(Object.assign(make("p.prompt.dim", text), { source: text.trim() }));
  }

  forget(text) {
    for (const prompt of [...this.#expected.children]) {
      if (text.includes(prompt.source)) prompt.remove();
    }
  }

  /** Clears the pending prompts, unless no agent ever received one: then nothing else would show them. */
  expectNoMore() {
    if (this.#groups.querySelector(".prompt")) this.#expected.replaceChildren();
  }

  add(event) {
    switch (event.type) {
      case "user_message":
        this.forget(event.text);
        return this.#append(make("p.prompt", event.text));
      case "text_streamed":
        this.#streamed += event.text;
        this.#answer ??= this.#append(make("div.prose"));
        this.#isStale = true;
        return;
      case "reply":
        this.#dropStream();
        if (event.thinking) this.#append(folded("details.call", "Thinking", () => make("pre", event.thinking)));
        if (event.text) this.#append(make("div.prose", markdown(event.text)));
        return;
      case "retry_scheduled":
        this.#dropStream();
        return this.#note(`${event.reason} Retry ${event.attempt} of ${event.attempts}.`, "warning");
      case "tool_started":
        return this.#calls.set(event.call_id, this.#append(call({ ...event, status: "running", summary: "running" })));
      case "tool_result":
        return this.#finishCall(event);
      case "todo_list":
        return this.#note((event.items ?? []).map(({ text, status }) => `${{ done: "✓", doing: "▸" }[status] ?? "○"} ${text}`).join("\n"));
      case "announced":
        return event.is_markdown ? this.#append(make("div.prose", markdown(event.text))) : this.#note(event.text, { warning: "warning", error: "error" }[event.level]);
      case "turn_judged":
        return this.#note(`The changes are ${event.verdict}: ${event.reason}.`, event.verdict === "verified" ? "good" : "warning");
      case "turn_ended":
        return event.outcome === "interrupted" && this.#note(event.reason || "Stopped.", "warning");
      case "task_began":
        this.#settle();
        return this.#note(`Started on ${event.worker}${event.attempt > 1 ? `, attempt ${event.attempt}` : ""}.`);
      case "task_ended":
        this.#settle();
        this.#note(event.warning, "warning");
        return this.#note(`${{ done: "Done", failed: "Failed" }[event.state] ?? "Cancelled"}. ${event.error ?? ""}`, event.error ? "error" : event.state);
    }
  }

  /** Draws the answer that is streaming, once for a whole burst of events. */
  paint() {
    if (this.#isStale) this.#answer?.replaceChildren(make("div", markdown(this.#streamed)));
    this.#isStale = false;
  }

  #append(block) {
    let group = this.#groups.lastChild;
    if (!group || group.childElementCount >= BLOCKS_A_GROUP) group = this.#groups.appendChild(make("div"));
    return group.appendChild(block);
  }

  #note(text, tone = "dim") {
    if (text) this.#append(make(`p.note.${tone}`, text));
  }

  #dropStream() {
    this.#answer?.remove();
    [this.#answer, this.#streamed] = [null, ""];
  }

  #finishCall(result) {
    const running = this.#calls.get(result.call_id);
    this.#calls.delete(result.call_id);
    if (running) running.replaceWith(Object.assign(call(result), { open: running.open }));
    else this.#append(call(result));
  }

  /** Keeps the partial answer of a lease that has ended, and marks its running calls as interrupted. */
  #settle() {
    this.paint();
    [this.#answer, this.#streamed] = [null, ""];
    for (const block of this.#calls.values()) block.querySelector(".running")?.replaceWith(make("span.warning", "interrupted"));
    this.#calls.clear();
  }
}

function call({ tool, title, status = "ok", summary, output, diff }) {
  const outcome = make(`span.${status}`, summary || (status !== "ok" && status));
  const body = () => make("div", title && make("pre", title), diff ? diffLines(diff) : output && make("pre", output));
  return folded("details.call", [make("strong", tool), make("code", title?.slice(0, 200)), outcome], body);
}
