// One task's page: its details, its tabs and its owner's actions.

import { diffByFile } from "./diff.js";
import { follow } from "./events.js";
import { ago, api, badge, byId, showError, copyable, fill, guarded, make, onSubmit, poll } from "./page.js";
import { Requests } from "./requests.js";
import { Transcript } from "./transcript.js";

const POLL_SECONDS = 3;
const COMPACT = new Intl.NumberFormat("en", { notation: "compact" });
const TABS = ["transcript", "diff", "terminal", "preview"];
const CHANGES_STATE = new Set([
  "task_began", "task_ended", "approval_requested", "question_asked", "request_withdrawn", "announced",
]);

const path = `tasks/${encodeURIComponent(byId("task").dataset.id)}`;
const transcript = new Transcript(byId("transcript"));
const requests = new Requests(byId("requests"), (op) => api("POST", `${path}/ops`, op));
const message = byId("follow-up").elements.text;
const mounted = new Map();
let task;
let status;
let diff = "";
let shownDiff;
let isDiffStale = true;
let isAskingForDiff = false;
let refreshes = 0;

async function refresh() {
  const number = ++refreshes;
  const latest = await api("GET", `${path}?diff=false`).catch((error) => {
    if (error.isFinal) updatePanels({ is_open: false }); // A directly connected terminal would not notice a sign-out.
    throw error;
  });
  if (task && number < refreshes) return;
  const isFirst = !task;
  if (latest.state !== task?.state) isDiffStale = true;
  task = latest;
  withAutoScroll(showFacts);
  updatePanels(task);
  showTab();
  if (isFirst) {
    transcript.expect(task.prompt);
    follow(`${path}/events`, showEvents);
  }
}

function updatePanels(latest) {
  for (const mounting of mounted.values()) mounting.then((update) => update?.(latest));
}

function showFacts() {
  const isOver = ["done", "failed", "cancelled"].includes(task.state);
  document.title = `${task.state} · ${task.title} · Tianshu`;
  byId("task").hidden = false;
  fill(byId("title"), [make("span", task.title)]);
  const agent = `${task.agent} ${status?.model || task.model}`;
  const facts = [task.repo, agent, task.worker && `on ${task.worker}`, ago(task.created_at), status && spent(status)];
  fill(byId("facts"), [badge(task.state), ...facts.filter(Boolean).map((fact) => make("span", fact))]);
  fill(byId("branch"), task.commit ? [branchAdvice()] : []);
  if (isOver) transcript.expectNoMore();
  byId("requests").hidden = task.state === "queued"; // The worker that asked is no longer responding.
  byId("cancel").hidden = isOver;
  byId("close").hidden = !(isOver && task.is_open);
  byId("delete").hidden = !isOver;
  byId("follow-up").hidden = task.state === "cancelled";
  message.placeholder = isOver ? "Follow up, on the same branch" : "Steer the agent";
}

function spent({ usage: { input_tokens = 0, output_tokens = 0 }, cost }) {
  return input_tokens ? [`${COMPACT.format(input_tokens + output_tokens)} tokens`, cost].filter(Boolean).join(", ") : "";
}

function branchAdvice() {
  if (task.pushed) return copyable(`git fetch origin ${task.branch} && git switch ${task.branch}`);
  return make("p.note.warning", `${task.branch} was not pushed. Its changes are under Diff.`);
}

/** Applies `change` and scrolls to the end, unless the reader has scrolled up. */
function withAutoScroll(change) {
  const root = document.documentElement;
  const isAtEnd = root.scrollHeight - root.scrollTop - root.clientHeight < 80 || !byId("transcript").firstChild;
  change();
  if (isAtEnd && byId("transcript").offsetHeight) root.scrollTop = root.scrollHeight;
}

function showEvent(event) {
  try {
    transcript.add(event);
    requests.add(event);
  } catch (error) {
    reportError(error); // One malformed event must not hide the rest of its batch.
  }
  if (event.type === "status_changed") status = event;
  if (event.type === "task_ended" && (event.commit || event.diff)) {
    diff = event.diff ?? "";
  }
  if (["task_ended", "tool_result"].includes(event.type)) isDiffStale = true;
}

function showEvents(events) {
  withAutoScroll(() => {
    events.forEach(showEvent);
    showFacts();
    transcript.paint();
  });
  showTab();
  if (events.some(({ type }) => CHANGES_STATE.has(type))) refresh().catch((error) => showError(error.message));
}

/** While the task runs, fetches the live diff from the worker, and again after each step. */
async function showDiff() {
  if (isAskingForDiff || !isDiffStale) return;
  const isLive = task.is_open && ["running", "waiting"].includes(task.state);
  [isAskingForDiff, isDiffStale] = [true, false];
  const live = isLive ? await api("GET", `${path}/diff`).catch(() => null) : null;
  isAskingForDiff = false;
  const note = isLive && live === null && "The worker did not show its files, so changes since the last result are left out.";
  if (note) isDiffStale = true;
  const latest = live ?? diff;
  if (shownDiff === (shownDiff = `${note}${latest}`)) return;
  byId("diff-panel").replaceChildren(make("div", note && make("p.note.warning", note), latest ? diffByFile(latest) : make("p.empty", "No changes so far.")));
}

function showTab() {
  const shown = TABS.find((name) => location.hash === `#${name}`) ?? "transcript";
  for (const name of TABS) {
    byId(`${name}-tab`).ariaSelected = name === shown;
    byId(`${name}-panel`).hidden = name !== shown;
  }
  const panel = byId(`${shown}-panel`);
  if (shown === "diff") {
    showDiff();
  } else if (["terminal", "preview"].includes(shown) && !mounted.has(shown)) {
    // Each of these modules exports `mount(panel, task)`, which may return a function to call with the task as it changes.
    const mounting = import(`./${shown}.js`).then(({ mount }) => mount(panel, task));
    mounted.set(shown, mounting.catch((error) => panel.replaceChildren(make("p.empty", error.message))));
  }
}

for (const name of TABS) {
  byId(`${name}-tab`).onclick = () => {
    history.replaceState(null, "", `#${name}`);
    showTab();
    if (name === "transcript") byId("follow-up").scrollIntoView();
  };
}
for (const action of ["cancel", "close"]) {
  byId(action).onclick = guarded(byId(action), async () => {
    if (action === "cancel" && !confirm("Cancel this task? It cannot be taken up again.")) return;
    await api("POST", `${path}/${action}`);
    await refresh();
  });
}
byId("delete").onclick = guarded(byId("delete"), async () => {
  if (!confirm("Delete this task, with its transcript and diff? Its branch stays.")) return;
  await api("DELETE", path);
  location.replace("/tasks");
});
onSubmit(byId("follow-up"), async () => {
  const text = message.value.trim();
  if (!text) return;
  transcript.expect(text);
  try {
    await api("POST", `${path}/ops`, { type: "prompt", text });
  } catch (error) {
    transcript.forget(text);
    throw error;
  }
  if (message.value.trim() === text) message.value = "";
  await refresh();
});
poll(POLL_SECONDS, refresh);
