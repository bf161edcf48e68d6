// Translates key presses and pastes into the sequences that an xterm sends.

const CURSOR = { ArrowUp: "A", ArrowDown: "B", ArrowRight: "C", ArrowLeft: "D", Home: "H", End: "F" };
const FUNCTION = { F1: "P", F2: "Q", F3: "R", F4: "S" };
const NUMBERED = { Insert: 2, Delete: 3, PageUp: 5, PageDown: 6, F5: 15, F6: 17, F7: 18, F8: 19, F9: 20, F10: 21 };
const PLAIN = { Enter: "\r", Tab: "\t", Escape: "\x1b", Backspace: "\x7f" };
const IS_APPLE = /Mac|iPhone|iPad/.test(navigator.platform);

/** Returns "" for keys that the browser handles: its shortcuts, and text, which arrives as an input event. */
export function sequenceOf(event, applicationKeys) {
  const { key, shiftKey, altKey, ctrlKey } = event;
  if (event.isComposing || event.keyCode === 229 || event.metaKey || event.getModifierState("AltGraph")) return "";
  const isPaste = (ctrlKey && !IS_APPLE && key.toLowerCase() === "v") || (shiftKey && key === "Insert");
  if (isPaste) return "";
  const modifiers = 1 + shiftKey + 2 * altKey + 4 * ctrlKey;
  const letter = CURSOR[key] ?? FUNCTION[key];
  if (letter && modifiers > 1) return `\x1b[1;${modifiers}${letter}`;
  if (letter) return `\x1b${applicationKeys || key in FUNCTION ? "O" : "["}${letter}`;
  if (key in NUMBERED) return `\x1b[${NUMBERED[key]}${modifiers > 1 ? `;${modifiers}` : ""}~`;
  if (key === "Tab" && shiftKey) return "\x1b[Z";
  const escape = altKey ? "\x1b" : "";
  if (key in PLAIN) return escape + PLAIN[key];
  if (ctrlKey && /^[ @-_a-z]$/.test(key)) return escape + String.fromCharCode(key.charCodeAt(0) & 31);
  return altKey && !IS_APPLE && key.length === 1 ? escape + key : "";
}

/** Strips control characters, which could end a bracketed paste early and make the shell run the rest. */
export function pasted(text, isBracketed) {
  const plain = text.replace(/\r?\n/g, "\r").replace(/[\0-\x08\x0a-\x0c\x0e-\x1f\x7f-\x9f]/g, "");
  return isBracketed ? `\x1b[200~${plain}\x1b[201~` : plain;
}
