// The tasks that wait for their owner: a list, a count in the title, and notifications while the page is hidden.

import { api, byId, fill, guarded, inert } from "./page.js";

const MAX_LISTED = 500;
const HIDDEN_POLL_SECONDS = 10;

/** Returns the function that refreshes them. */
export function watchWaiting(taskRow) {
  const title = document.title;
  let known;

  async function refresh() {
    const waiting = await api("GET", `tasks?waiting=true&limit=${MAX_LISTED}`);
    document.title = waiting.length ? `(${waiting.length}) ${title}` : title;
    byId("waiting").hidden = !waiting.length;
    fill(byId("waiting").querySelector("ul"), waiting.map(taskRow));
    const fresh = waiting.filter(({ id }) => known && !known.has(id));
    known = new Set(waiting.map(({ id }) => id));
    if (document.hidden && window.Notification?.permission === "granted") await Promise.all(fresh.map(notify));
  }

  // A failure shows once the page is visible again, when its own poll meets it.
  setInterval(() => document.hidden && refresh().catch(() => {}), HIDDEN_POLL_SECONDS * 1000);
  byId("notify").hidden = !navigator.serviceWorker || window.Notification?.permission !== "default";
  byId("notify").onclick = guarded(byId("notify"), async () => {
    byId("notify").hidden = (await Notification.requestPermission()) !== "default";
  });
  return refresh;
}

/** Phones show a notification only for a service worker. */
async function notify({ id, title }) {
  const registration = await navigator.serviceWorker.register("/static/notifier.js");
  while (!registration.active) {
    const starting = registration.installing ?? registration.waiting;
    await new Promise((resume) => starting.addEventListener("statechange", resume, { once: true }));
  }
  await registration.showNotification("A task waits for you", { body: inert(title), tag: id });
}
