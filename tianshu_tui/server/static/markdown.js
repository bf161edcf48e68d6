// Renders a model's Markdown as DOM elements. No HTML is ever parsed, and no image is fetched.

import { make } from "./page.js";

const MAX_DEPTH = 8;
const FENCE = /^( *)(`{3,}|~{3,}(?!~))[^`]*$/;
const HEADING = /^#{1,6} +(.*)/;
const ITEM = /^( *)([-*+]|\d{1,9}[.)]) +/;
const QUOTE = /^ {0,3}> ?/;
const RULE = /^ {0,3}(-{3,}|\*{3,}|_{3,}) *$/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[ |:-]+$/;
// Each span's length is capped, so that a line full of opening marks is still parsed quickly.
const SPAN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`{1,3})(?<code>[^`].{0,500}?)\k<ticks>/,
    /\*\*(?<strong>\S.{0,500}?)\*\*/,
    /(?<![\w*])(?<mark>[*_])(?<em>[^\s*_].{0,300}?)(?<!\s)\k<mark>(?!\w)/,
    /!?\[(?<label>[^[\]\n]{1,300})\]\((?<address>[^\s()]{1,2000})\)/,
  ].map(({ source }) => source).join("|"),
  "g",
);

export const markdown = (text) => blocks(text.split(/\r?\n/), 0);

function blocks(lines, depth) {
  const found = [];
  let at = 0;
  const takeWhile = (belongs) => {
    const start = at;
    while (at < lines.length && belongs(lines[at])) at++;
    return lines.slice(start, at);
  };
  const startsTable = () => lines[at].includes("|") && TABLE_RULE.test(lines[at + 1] ?? "");
  while (at < lines.length) {
    const line = lines[at];
    const [fence, heading, item] = [FENCE, HEADING, ITEM].map((pattern) => line.match(pattern));
    if (!line.trim()) {
      at++;
    } else if (fence) {
      at++;
      const code = takeWhile((next) => !(next.trim().startsWith(fence[2]) && /^[`~]+$/.test(next.trim())));
      found.push(make("pre", code.map((next) => outdented(next, fence[1].length)).join("\n")));
      at++;
    } else if (heading || RULE.test(line)) {
      found.push(heading ? make("h3", spans(heading[1])) : make("hr"));
      at++;
    } else if (item && depth < MAX_DEPTH) {
      at++;
      const rest = takeWhile((next) => !next.trim() || indentOf(next) > item[1].length);
      const content = [line.slice(item[0].length), ...rest.map((next) => outdented(next, item[0].length))];
      const tag = /\d/.test(item[2]) ? "ol" : "ul";
      if (found.at(-1)?.localName !== tag) found.push(Object.assign(make(tag), { start: parseInt(item[2]) }));
      found.at(-1).append(make("li", blocks(content, depth + 1)));
    } else if (QUOTE.test(line) && depth < MAX_DEPTH) {
      const quoted = takeWhile((next) => QUOTE.test(next)).map((next) => next.replace(QUOTE, ""));
      found.push(make("blockquote", blocks(quoted, depth + 1)));
    } else if (startsTable()) {
      const [head, , ...rows] = takeWhile((next) => next.includes("|"));
      found.push(make("table", row("th", head), rows.map((next) => row("td", next))));
    } else {
      at++;
      const rest = takeWhile((next) => next.trim() && !startsTable() && ![FENCE, HEADING, ITEM, QUOTE, RULE].some((start) => start.test(next)));
      found.push(make("p", spans([line, ...rest].join("\n"))));
    }
  }
  return found;
}

const indentOf = (line) => line.search(/[^ ]|$/);
const outdented = (line, width) => line.slice(Math.min(width, indentOf(line)));

function row(tag, line) {
  const cells = line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/);
  return make("tr", cells.map((cell) => make(tag, spans(cell.trim().replaceAll("\\|", "|")))));
}

function spans(text) {
  const found = [];
  let end = 0;
  for (const match of text.matchAll(SPAN)) {
    found.push(text.slice(end, match.index), span(match[0], match.groups));
    end = match.index + match[0].length;
  }
  return [...found, text.slice(end)];
}

function span(source, { escaped, code, strong, em, label, address }) {
  if (escaped) return escaped;
  if (code) return make("code", code);
  if (strong || em) return make(strong ? "strong" : "em", spans(strong ?? em));
  if (!/^https?:\/\//i.test(address)) return source;
  return Object.assign(make("a", spans(label)), { href: address, title: address, target: "_blank", rel: "noreferrer" });
}
