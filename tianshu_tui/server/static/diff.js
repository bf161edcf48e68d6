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

/** `folds` remembers, by name, which files the reader has opened or closed. */
export function diffByFile(diff, folds) {
  let room = LINES_UNFOLDED;
  const unlisted = diff.match(/^\[(.* more files are not listed\.)\]$/m)?.[1];
  let summarized = 0;
  const files = diff.split(/(?<=\n)(?=diff --git )/).map((part) => {
    const start = part.indexOf("\n@@") + 1;
    const [head, hunks] = start ? [part.slice(0, start), part.slice(start)] : [part, ""];
    const [lines, name] = [hunks.split("\n"), nameIn(head)];
    const hidden = head.match(/^\[Not shown, (?<added>\+\d+) (?<removed>-\d+): (?<why>.*)\.\]$/m)?.groups;
    const count = (sign) => `${sign}${lines.filter((line) => line[0] === sign).length}`;
    const note = hidden ? `not shown: ${hidden.why}` : head.match(/^(new file|deleted file|rename from .*)/m)?.[0];
    const counts = [make("span.good", hidden?.added ?? count("+")), make("span.error", hidden?.removed ?? count("-"))];
    const body = () => (hunks ? diffLines(hunks) : make("pre", head));
    const file = folded("details.file.card", [make("code", name), ...counts, make("span.dim", note)], body);
    file.open = folds.get(name) ?? (!hidden && lines.length <= room);
    file.firstChild.onclick = () => void folds.set(name, !file.open);
    if (file.open) room -= lines.length;
    if (hidden) summarized++;
    return file;
  });
  const notice = [summarized && `The lines of ${summarized} of these ${files.length} files are not shown.`, unlisted];
  return make("div", notice.map((text) => text && make("p.note.warning", text)), files);
}

function nameIn(head) {
  const named = head.match(/^\+\+\+ "?b\/(.*?)"?\t?$/m) ?? head.match(/^diff --git .* "?b\/(.*?)"?$/m);
  return named?.[1] ?? "Changes";
}
