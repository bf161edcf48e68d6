// Renders unified diffs.

import { make } from "./page.js";

const LINES_UNFOLDED = 2000;
const TAGS = { "+": "ins", "-": "del", "@": "span.dim" };

/** A <details> element whose body is built when it is first opened. */
export function folded(selector, summary, body) {
  const details = make(selector, make("summary", summary));
  details.addEventListener("toggle", () => details.append(body()), { once: true });
  return details;
}

export function diffLines(text) {
  return make("pre.diff", text.replace(/\n$/, "").split("\n").map((line) => make(TAGS[line[0]] ?? "span", line || " ")));
}

export function diffByFile(diff) {
  let room = LINES_UNFOLDED;
  return make("div", diff.split(/(?<=\n)(?=diff --git )/).map((part) => {
    const start = part.indexOf("\n@@") + 1;
    const [head, hunks] = start ? [part.slice(0, start), part.slice(start)] : [part, ""];
    const lines = hunks.split("\n");
    const count = (sign) => `${sign}${lines.filter((line) => line[0] === sign).length}`;
    const note = head.match(/^(new file|deleted file|rename from .*)/m)?.[0];
    const summary = [make("code", nameIn(head)), make("span.good", count("+")), make("span.error", count("-")), make("span.dim", note)];
    const file = folded("details.file.card", summary, () => (hunks ? diffLines(hunks) : make("pre", head)));
    file.open = lines.length <= room;
    if (file.open) room -= lines.length;
    return file;
  }));
}

function nameIn(head) {
  const named = head.match(/^\+\+\+ "?b\/(.*?)"?\t?$/m) ?? head.match(/^diff --git .* "?b\/(.*?)"?$/m);
  return named?.[1] ?? "Changes";
}
