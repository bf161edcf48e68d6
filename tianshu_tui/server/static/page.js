// Helpers that the pages share, to build elements, call the API and show errors.

// Invisible and bidirectional characters, which could disguise a command that awaits approval.
const ACTIVE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]/gu;
const AGES = [[86400, "day"], [3600, "hour"], [60, "minute"]];
const RELATIVE = new Intl.RelativeTimeFormat("en");

export const byId = (id) => document.getElementById(id);
export const pause = (seconds) => new Promise((resume) => setTimeout(resume, seconds * 1000));

export function inert(text) {
  return text.replaceAll("\r\n", "\n").replace(ACTIVE, (mark) => `\\u${mark.codePointAt(0).toString(16).padStart(4, "0")}`);
}

/** `make("p.dim", "Hello")`. A string always becomes text, and an empty child is left out. */
export function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat()) {
    if (child) element.append(typeof child === "string" ? inert(child) : child);
  }
  return element;
}

export function button(label, action, selector = "button") {
  const element = Object.assign(make(selector, label), { type: "button" });
  element.onclick = guarded(element, action);
  return element;
}

export function onSubmit(form, action) {
  form.onsubmit = guarded(form.querySelector("button:not([type=button])"), action);
  form.onkeydown = (key) => {
    if (key.key === "Enter" && (key.ctrlKey || key.metaKey)) form.requestSubmit();
  };
}

/** Wraps `action` in a handler that disables the control while it runs, and shows its error. */
export function guarded(control, action) {
  return async (event) => {
    event.preventDefault();
    if (control.disabled || event.detail > 1) return; // A double click must not answer the next approval too.
    control.disabled = true;
    showError("");
    try {
      await action();
    } catch (error) {
      showError(error.message);
    }
    control.disabled = false;
  };
}

export function copyable(text) {
  const copy = button("Copy", async () => {
    await navigator.clipboard.writeText(text);
    copy.textContent = "Copied";
  });
  return make("div.copyable", make("pre", text), copy);
}

export const badge = (state) => make(`span.state.${state}`, state);

export function ago(at) {
  const seconds = Date.now() / 1000 - at;
  const [size, unit] = AGES.find(([size]) => seconds >= size) ?? [];
  return unit ? RELATIVE.format(-Math.floor(seconds / size), unit) : "just now";
}

/** Replaces only the children that changed, so that polling loses neither the focus nor a selection. */
export function fill(parent, children) {
  children.forEach((child, place) => {
    const old = parent.children[place];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild.remove();
}

export function showError(text) {
  Object.assign(byId("problem"), { textContent: text, hidden: !text });
}

export async function request(path, options) {
  const response = await fetch(`/api/${path}`, options).catch(() => {
    throw new Error("The server cannot be reached. Check the network.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const why = typeof detail === "string" ? detail : `The server answered HTTP ${response.status}. Try again.`;
  const message = response.status === 401 ? "You are signed out. Reload the page to sign in." : why;
  throw Object.assign(new Error(message), { isFinal: [401, 403, 404].includes(response.status) });
}

export async function api(method, path, body) {
  const response = await request(path, { method, body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });
  return response.status === 204 ? null : response.json();
}

export async function untilVisible() {
  while (document.hidden) await new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));
}

/** Calls `refresh` periodically while the page is visible. An error stays on screen until a call succeeds. */
export async function poll(seconds, refresh) {
  for (let failing = false; ; await pause(seconds)) {
    await untilVisible();
    try {
      await refresh();
      if (failing) showError("");
      failing = false;
    } catch (error) {
      showError(error.message);
      if (error.isFinal) return;
      failing = true;
    }
  }
}
