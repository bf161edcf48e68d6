// One task's page: its details, its tabs and its owner's actions.

import { Changes } from "./changes.js";
import { follow } from "./events.js";
import { ago, api, badge, byId, showError, copyable, fill, guarded, keepDraft, make, onSubmit, poll } from "./page.js";
import { Requests } from "./requests.js";
import { Transcript } from "./transcript.js";

const POLL_SECONDS = 3;
const COMPACT = new Intl.NumberFormat("en", { notation: "compact" });
const UNPUSHED = "This task has changes that are not pushed.";
const TABS = ["transcript", "diff", "terminal", "preview"];
const CHANGES_STATE = new Set([
  "task_began", "task_ended", "approval_requested", "question_asked", "request_withdrawn", "announced",
]);

const path = `tasks/${encodeURIComponent(byId("task").dataset.id)}`;
const submit = (op) => api("POST", `${path}/ops`, op);
const transcript = new Transcript(byId("transcript"), () => submit({ type: "interrupt" }));
const requests = new Requests(byId("requests"), submit);
const changes = new Changes(byId("diff-panel"), path);
const message = byId("follow-up").elements.text;
const saveDraft = keepDraft(byId("follow-up"));
const mounted = new Map();
const isOver = () => ["done", "failed", "cancelled"].includes(task.state);
const hasUnpushed = () => isOver() && (task.has_unpushed || (task.is_open && changes.differFromResult));
let task;
let status;
let shownTab;
let refreshes = 0;

async function refresh() {
  const number = ++refreshes;
  const latest = await api("GET", `${path}?diff=false`).catch((error) => {
    if (error.isFinal) updatePanels({ is_open: false }); // A directly connected terminal would not notice a sign-out.
    if (error.status === 404) [byId("task").hidden, byId("missing").hidden] = [true, false];
    throw error;
  });
  if (task && number < refreshes) return;
  const isFirst = !task;
  if (["state", "is_open", "commit", "has_unpushed"].some((name) => latest[name] !== task?.[name])) changes.isStale = true;
  task = latest;
  withAutoScroll(showFacts);
  updatePanels(task);
  showTab();
  if (isFirst) follow(`${path}/events?html=true`, showEvents);
}

function updatePanels(latest) {
  for (const mounting of mounted.values()) mounting.then((update) => update?.(latest));
}

function showFacts() {
  document.title = `${task.state} · ${task.title} · Tianshu`;
  byId("task").hidden = false;
  fill(byId("title"), [make("span", task.title)]);
  fill(byId("state"), [badge(task.state)]);
  const agent = `${task.agent} ${status?.model || task.model}`;
  const facts = [task.repo, agent, task.worker && `on ${task.worker}`, ago(task.created_at), spent()];
  fill(byId("facts"), facts.filter(Boolean).map((fact) => make("span", fact)));
  fill(byId("branch"), task.pushed ? [copyable(byId("branch").dataset.fetch)] : []);
  transcript.expect(task.open_prompts);
  byId("unpushed").hidden = !hasUnpushed();
  byId("requests").hidden = task.state === "queued"; // The worker that asked is no longer responding.
  byId("cancel").hidden = isOver();
  byId("stop").hidden = isOver() || task.state === "queued";
  byId("close").hidden = !(isOver() && task.is_open);
  byId("delete").hidden = !isOver();
  byId("follow-up").hidden = task.state === "cancelled" && !message.value;
  message.placeholder = isOver() ? "Follow up, on the same branch" : "Steer the agent";
}

/** The ledger has all that the server charged. An agent CLI is paid for elsewhere, and reports only its tokens. */
function spent() {
  const isCharged = task.usage.input_tokens > 0;
  const { input_tokens = 0, output_tokens = 0, cost_usd } = (isCharged ? task : status)?.usage ?? {};
  const cost = isCharged ? `$${cost_usd.toFixed(cost_usd > 0 && cost_usd < 0.1 ? 4 : 2)}` : status?.cost;
  return input_tokens ? [`${COMPACT.format(input_tokens + output_tokens)} tokens`, cost].filter(Boolean).join(", ") : "";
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
  if (["task_ended", "tool_result", "work_kept"].includes(event.type)) changes.isStale = true;
}

function showEvents(events) {
  withAutoScroll(() => {
    events.forEach(showEvent);
    showFacts();
  });
  showTab();
  if (events.some(({ type }) => CHANGES_STATE.has(type))) refresh().catch((error) => showError(error.message));
}

function showTab() {
  const shown = TABS.find((name) => location.hash === `#${name}`) ?? "transcript";
  for (const name of TABS) {
    byId(`${name}-tab`).ariaSelected = name === shown;
    byId(`${name}-panel`).hidden = name !== shown;
  }
  const panel = byId(`${shown}-panel`);
  if (shown !== shownTab && task.is_open) changes.isStale = true; // The owner may have used the terminal.
  shownTab = shown;
  if (shown === "diff" || (isOver() && task.is_open)) changes.update(task).then(showFacts, (error) => showError(error.message));
  if (["terminal", "preview"].includes(shown) && !mounted.has(shown)) {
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

/** `question` gives what to confirm first, if anything. */
function onAction(action, question) {
  byId(action).onclick = guarded(byId(action), async () => {
    const text = await question();
    if (text && !confirm(text)) return;
    await api("POST", `${path}/${action}`);
    await refresh();
  });
}

/** Asks the worker afresh, and returns a warning unless everything is known to be pushed. */
async function unpushedWarning() {
  if (task.is_open) await changes.reload(task);
  showFacts();
  if (hasUnpushed()) return UNPUSHED;
  return task.is_open && !changes.areLive ? "The worker does not answer, so it may have changes that are not pushed." : "";
}

onAction("push", () => "");
onAction("cancel", () => "Cancel this task? It cannot be taken up again, but its changes so far can still be pushed.");
onAction("close", async () => {
  const warning = await unpushedWarning();
  return warning && `${warning} Close it anyway? They can be pushed for 7 more days.`;
});
byId("stop").onclick = guarded(byId("stop"), () => submit({ type: "interrupt", everything: true }));
byId("delete").onclick = guarded(byId("delete"), async () => {
  const warning = await unpushedWarning();
  const outcome = warning ? `${warning} You could no longer push them from here.` : task.pushed ? "Its branch stays." : "";
  if (!confirm(`Delete this task, with its transcript and diff? ${outcome}`)) return;
  await api("DELETE", path);
  location.replace("/tasks");
});
onSubmit(byId("follow-up"), async () => {
  const text = message.value.trim();
  if (!text) return;
  await submit({ type: "prompt", text });
  if (message.value.trim() === text) message.value = "";
  saveDraft();
  await refresh();
});
poll(POLL_SECONDS, refresh);
