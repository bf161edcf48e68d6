// Shows a card for each approval or question that waits for an answer.

import { diffLines } from "./diff.js";
import { button, make, onSubmit } from "./page.js";

// A card that has just appeared or moved takes no answer, so that a second tap cannot approve an unread command.
const SETTLE_SECONDS = 1;

export class Requests {
  #cards = new Map();
  #settling;

  constructor(element, submit) {
    this.element = element;
    this.submit = submit;
  }

  add(event) {
    switch (event.type) {
      case "approval_requested":
        return this.#open(event, this.#approval(event));
      case "question_asked":
        return this.#open(event, this.#question(event));
      case "request_withdrawn":
        return this.#close(event.request_id);
      case "task_began":
      case "task_ended":
        for (const id of this.#cards.keys()) this.#close(id);
    }
  }

  #open({ request_id }, card) {
    this.#close(request_id);
    this.#cards.set(request_id, card);
    this.element.append(card);
    this.#settle([card]);
  }

  #close(id) {
    this.#cards.get(id)?.remove();
    if (this.#cards.delete(id)) this.#settle(this.#cards.values());
  }

  #settle(cards) {
    for (const card of cards) card.querySelector("fieldset")?.toggleAttribute("disabled", true);
    clearTimeout(this.#settling);
    const enable = () => this.element.querySelectorAll("fieldset").forEach((choices) => (choices.disabled = false));
    this.#settling = setTimeout(enable, SETTLE_SECONDS * 1000);
  }

  #approval({ request_id, tool, title, reason, command, diff, session_scope }) {
    const choice = (label, verdict, selector) => button(label, () => this.submit({ type: "approve", request_id, verdict }), selector);
    return make(
      "div.request.card",
      make("p", make("strong", `Allow ${tool}? `), reason),
      make("pre", command || title),
      diff && diffLines(diff),
      make(
        "fieldset.actions",
        choice("Allow", "allow", "button.primary"),
        session_scope && choice(`Allow ${session_scope} for this task`, "allow_session"),
        choice("Skip", "skip"),
        choice("Stop the turn", "cancel"),
      ),
    );
  }

  #question({ request_id, question, choices = [], typed = "never", default: usual = "" }) {
    const answer = (text) => this.submit({ type: "answer", request_id, text });
    const options = choices.map((text) => button(text, () => answer(text), text === usual ? "button.primary" : "button"));
    const field = Object.assign(make("input"), { ariaLabel: "Your answer", placeholder: usual || "Your answer", required: !usual });
    field.type = typed === "hidden" ? "password" : "text";
    const form = make("form.actions", options.length && make("fieldset.actions", options), typed !== "never" && [field, make("button", "Answer")], button("Dismiss", () => answer(null)));
    if (typed !== "never") onSubmit(form, () => answer(field.value || usual));
    return make("div.request.card", make("p", make("strong", question)), form);
  }
}
