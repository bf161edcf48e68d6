// Reads a task's event stream. EventSource is not used because it gives up at a proxy's 502, and cannot be resumed once closed.

import { pause, request, untilVisible } from "./page.js";

const RETRY_SECONDS = 1;
const IDLE_TIMEOUT_SECONDS = 60; // The server sends a comment more often than this.

/** Passes each event to `show` once and in order, in batches as they arrive. `html` is only ever the server's. */
export async function follow(path, show) {
  let seen = "0";
  for (;;) {
    await untilVisible();
    try {
      for await (const frames of read(path, seen)) {
        const events = frames.filter(({ data }) => data);
        seen = events.at(-1)?.id ?? seen;
        if (events.length) show(events.map(({ data, html }) => ({ ...JSON.parse(data), html: html && JSON.parse(html) })));
      }
    } catch (error) {
      if (error.isFinal) return; // The task's own poll shows the error.
    }
    await pause(RETRY_SECONDS);
  }
}

async function* read(path, seen) {
  const controller = new AbortController();
  const { signal } = controller;
  // A browser has six connections for a server, which the streams of hidden tabs would use up.
  document.addEventListener("visibilitychange", () => controller.abort(), { signal });
  try {
    const response = await request(path, { signal, headers: { "Last-Event-ID": seen } });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let unfinished = ""; ; ) {
      const watchdog = setTimeout(() => controller.abort(), IDLE_TIMEOUT_SECONDS * 1000);
      const { value, done } = await reader.read();
      clearTimeout(watchdog);
      if (done) return;
      const frames = (unfinished + value.replaceAll("\r", "")).split("\n\n");
      unfinished = frames.pop();
      yield frames.map(fieldsOf);
    }
  } finally {
    controller.abort();
  }
}

function fieldsOf(frame) {
  const field = (line, colon) => [line.slice(0, colon), line.slice(colon + 1).trim()];
  return Object.fromEntries(frame.split("\n").map((line) => field(line, line.indexOf(":"))));
}
