// Renders a task's events as blocks. Adding a block takes constant time, however long the transcript is.

import { diffLines, folded } from "./diff.js";
import { button, fill, inert, make } from "./page.js";

const BLOCKS_A_GROUP = 100; // The browser skips the layout of each group that is off screen.
const LIVE_LINES = 12;
const LIVE_CHARACTERS = 4000;
const ESCAPES = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(\x07|\x1b\\)|[ -/]*[0-~])/g;

export class Transcript {
  #groups;
  #stop;
  #pending = make("div");
  #received = []; // The prompts that the agent has received since the last result.
  #calls = new Map();
  #answer = null;

  constructor(element, stop) {
    this.#groups = element;
    this.#stop = stop;
    element.after(this.#pending);
  }

  /** Shows those of the prompts that the agent has yet to receive. */
  expect(prompts) {
    fill(this.#pending, this.#unreceived(prompts));
  }

  add(event) {
    switch (event.type) {
      case "user_message":
        this.#received.push(event.command || event.text);
        return this.#append(make("p.prompt", event.command || event.text));
      case "text_streamed":
        this.#answer ??= this.#append(make("div.prose.plain"));
        return this.#answer.append(inert(event.text));
      case "reply":
        this.#dropStream();
        if (event.thinking) this.#append(folded("details.call", "Thinking", () => make("pre", event.thinking)));
        if (event.text) this.#append(prose(event));
        return;
      case "retry_scheduled":
        this.#dropStream();
        return this.#note(`${event.reason} Retry ${event.attempt} of ${event.attempts}.`, "warning");
      case "tool_started":
        return this.#startCall(event);
      case "terminal_printed":
      case "tool_progressed":
        return this.#showOutput(event);
      case "tool_result":
        return this.#finishCall(event);
      case "todo_list":
        return this.#note((event.items ?? []).map(({ text, status }) => `${{ done: "✓", doing: "▸" }[status] ?? "○"} ${text}`).join("\n"));
      case "announced":
        return event.is_markdown ? this.#append(prose(event)) : this.#note(event.text, { warning: "warning", error: "error" }[event.level]);
      case "turn_judged":
        return this.#note(`The changes are ${event.verdict}: ${event.reason}.`, event.verdict === "verified" ? "good" : "warning");
      case "turn_ended":
        return event.outcome === "interrupted" && this.#note(event.reason || "Stopped.", "warning");
      case "task_began":
        this.#settle();
        return this.#note(`Started on ${event.worker}${event.attempt > 1 ? `, attempt ${event.attempt}` : ""}.`);
      case "task_ended":
        this.#settle();
        for (const prompt of this.#unreceived(event.prompts ?? [])) this.#append(prompt);
        this.#received = [];
        this.#note(event.warning, "warning");
        return this.#note(`${{ done: "Done", failed: "Failed" }[event.state] ?? "Cancelled"}. ${event.error ?? ""}`, event.error ? "error" : event.state);
    }
  }

  #unreceived(prompts) {
    const received = [...this.#received];
    const isReceived = (prompt) => {
      const place = received.findIndex((text) => text.includes(prompt.trim()));
      return place >= 0 && received.splice(place, 1);
    };
    return prompts.filter((prompt) => !isReceived(prompt)).map((prompt) => make("p.prompt.dim", prompt));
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
    this.#answer = null;
  }

  #startCall(event) {
    const fold = call({ ...event, status: "running", summary: "running" });
    const [stop, output] = [button("Stop", this.#stop), Object.assign(make("pre"), { hidden: true })];
    const block = this.#append(make("div.live-call", fold, stop, output));
    this.#calls.set(event.call_id, { block, fold, stop, output, printed: "" });
  }

  #showOutput({ type, call_id, text, skipped }) {
    const running = this.#calls.get(call_id);
    if (!running) return;
    running.printed = (type === "tool_progressed" || skipped ? text : running.printed + text).slice(-LIVE_CHARACTERS);
    // After a carriage return, a progress bar draws over its own line.
    const lines = running.printed.replace(ESCAPES, "").trimEnd().split(/\r*\n/).map((line) => line.split("\r").at(-1));
    running.output.textContent = inert(lines.slice(-LIVE_LINES).join("\n"));
    running.output.hidden = !running.output.textContent;
  }

  #finishCall(result) {
    const running = this.#calls.get(result.call_id);
    this.#calls.delete(result.call_id);
    if (running) running.block.replaceWith(Object.assign(call(result), { open: running.fold.open }));
    else this.#append(call(result));
  }

  /** Keeps the partial answer of a lease that has ended, and marks its running calls as interrupted. */
  #settle() {
    this.#answer = null;
    for (const { fold, stop } of this.#calls.values()) {
      fold.querySelector(".running").replaceWith(make("span.interrupted", "interrupted"));
      stop.remove();
    }
    this.#calls.clear();
  }
}

/** The server has rendered the Markdown, and escaped all HTML in it. It leaves a very long text as it is. */
function prose({ text, html }) {
  return html ? Object.assign(make("div.prose"), { innerHTML: inert(html) }) : make("div.prose.plain", text);
}

function call({ tool, title, status = "ok", summary, output, diff }) {
  const outcome = make(`span.${status}`, summary || (status !== "ok" && status));
  const body = () => make("div", title && make("pre", title), diff ? diffLines(diff) : output && make("pre", output));
  return folded("details.call", [make("strong", tool), make("code", title?.slice(0, 200)), outcome], body);
}
