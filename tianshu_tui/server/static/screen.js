// Draws the rows that the worker's emulator sends, and captures keyboard input.

import { pasted, sequenceOf } from "./keys.js";
import { make } from "./page.js";

const RULER_CELLS = 100;
const within = (cells) => Math.max(2, Math.min(500, Math.floor(cells)));

export class Screen {
  #history = make("div.history");
  #rows = make("div.visible");
  #cursor = make("div.cursor");
  #keyboard = Object.assign(make("textarea"), { ariaLabel: "Terminal", spellcheck: false, autocapitalize: "off" });
  #ruler = make("div.ruler", "0".repeat(RULER_CELLS));
  #live = make("div.live", this.#rows, this.#cursor, this.#keyboard);
  #frame = {};
  element = make("div.screen", this.#ruler, this.#history, this.#live);

  constructor(onKeys, onResize) {
    const keyboard = this.#keyboard;
    const type = (keys) => {
      this.element.scrollTop = this.element.scrollHeight;
      onKeys(keys);
    };
    keyboard.oninput = (event) => {
      if (event.isComposing || !keyboard.value) return;
      type(keyboard.value);
      keyboard.value = "";
    };
    keyboard.addEventListener("compositionend", keyboard.oninput);
    this.element.tabIndex = -1;
    this.element.onkeydown = (event) => {
      const isCopy = (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "c" && this.#hasSelection();
      if (isCopy) return void setTimeout(() => this.focus());
      if (["Control", "Meta", "Shift", "Alt"].includes(event.key)) return;
      this.focus();
      const keys = sequenceOf(event, this.#frame.application_keys);
      if (!keys) return;
      event.preventDefault();
      type(keys);
    };
    this.element.onpaste = (event) => {
      event.preventDefault();
      type(pasted(event.clipboardData.getData("text/plain"), this.#frame.bracketed_paste));
    };
    this.element.onclick = () => this.#hasSelection() || this.focus();
    let wasVisible = false;
    new ResizeObserver(() => {
      if (this.size && !wasVisible) this.focus();
      wasVisible = Boolean(this.size);
      this.element.scrollTop = this.element.scrollHeight;
      onResize();
    }).observe(this.element);
  }

  /** The size in columns and rows, or null while the screen is hidden. */
  get size() {
    const { width, height } = this.#ruler.getBoundingClientRect();
    const { clientWidth, clientHeight } = this.element;
    return width ? [within((clientWidth * RULER_CELLS) / width), within(clientHeight / height)] : null;
  }

  focus() {
    this.#keyboard.focus({ preventScroll: true });
  }

  forgetHistory() {
    this.#history.replaceChildren();
  }

  draw(frame) {
    const { element } = this;
    const follows = element.scrollHeight - element.scrollTop - element.clientHeight < 20;
    this.#frame = frame;
    this.#history.hidden = frame.full_screen;
    this.#history.append(...frame.scrolled.map(drawnRow));
    for (let extra = this.#history.childElementCount - frame.history; extra > 0; extra--) this.#history.firstChild.remove();
    frame.rows.forEach((runs, y) => {
      const old = this.#rows.children[y];
      if (runs) old ? old.replaceWith(drawnRow(runs)) : this.#rows.append(drawnRow(runs));
    });
    while (this.#rows.childElementCount > frame.rows.length) this.#rows.lastChild.remove();
    const [x, y] = frame.cursor;
    for (const { style } of [this.#cursor, this.#keyboard]) Object.assign(style, { left: `${x}ch`, top: `${y}lh` });
    this.#cursor.hidden = frame.cursor_hidden;
    if (follows) element.scrollTop = element.scrollHeight;
  }

  #hasSelection() {
    return document.activeElement !== this.#keyboard && !getSelection().isCollapsed;
  }
}

function drawnRow(runs) {
  return make("div", runs.length ? runs.map(drawnRun) : make("br"));
}

function drawnRun([text, cells, colour, background, effects]) {
  const run = Object.assign(make(["span", ...effects].join(".")), { textContent: text });
  const colours = [cssColour(colour, "var(--ink)"), cssColour(background, "var(--paper)")];
  const [color, backgroundColor] = effects.includes("reverse") ? colours.reverse() : colours;
  Object.assign(run.style, { width: `${cells}ch`, color, backgroundColor });
  return run;
}

function cssColour(name, otherwise) {
  return /^[0-9a-f]{6}$/.test(name) ? `#${name}` : `var(--ansi-${name}, ${otherwise})`;
}
