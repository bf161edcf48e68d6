// Helpers that the pages share, to build elements, call the API and show errors.

// Invisible and bidirectional characters, which could disguise a command that awaits approval.
const ACTIVE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\u{e0000}-\u{e007f}]/gu;
const AGES = [[86400, "day"], [3600, "hour"], [60, "minute"]];
const SIGNED_OUT = "You are signed out.";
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
  const banner = byId("problem");
  const dismiss = Object.assign(make("button", "×"), { ariaLabel: "Close banner", onclick: () => showError("") });
  const signIn = text === SIGNED_OUT && Object.assign(make("a", "Sign in"), { href: location.pathname });
  banner.replaceChildren(make("span", text, " ", signIn), dismiss);
  banner.hidden = !text;
}

/** Keeps what is typed into a form through a reload, for as long as the tab lives. Returns a function that saves it now. */
export function keepDraft(form) {
  const key = `draft ${form.id} ${form.dataset.about ?? ""}`;
  const fields = [...form.querySelectorAll("input, textarea")];
  const saved = JSON.parse(sessionStorage.getItem(key)) ?? {};
  for (const field of fields) field.value ||= saved[field.name] ?? "";
  const save = () => sessionStorage.setItem(key, JSON.stringify(Object.fromEntries(fields.map(({ name, value }) => [name, value]))));
  form.addEventListener("input", save);
  return save;
}

export async function request(path, options) {
  const response = await fetch(`/api/${path}`, options).catch(() => {
    throw new Error("The server cannot be reached. Check the network.");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({}));
  const why = typeof detail === "string" ? detail : `The server answered HTTP ${response.status}. Try again.`;
  const message = response.status === 401 ? SIGNED_OUT : why;
  throw Object.assign(new Error(message), { status: response.status, isFinal: [401, 403, 404].includes(response.status) });
}

export async function api(method, path, body) {
  const response = await request(path, { method, body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });
  return response.status === 204 ? null : response.json();
}

export async function untilVisible() {
  while (document.hidden) await new Promise((resume) => document.addEventListener("visibilitychange", resume, { once: true }));
}

/** Calls `refresh` periodically while the page is visible. An error is shown once, until a call succeeds. */
export async function poll(seconds, refresh) {
  for (let failure = ""; ; await pause(seconds)) {
    await untilVisible();
    try {
      await refresh();
      if (failure) showError("");
      failure = "";
    } catch (error) {
      if (error.message !== failure) showError(error.message);
      if (error.isFinal) return;
      failure = error.message;
    }
  }
}
