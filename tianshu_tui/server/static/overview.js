// The list of tasks and workers, with the forms that add one.

import { ago, api, badge, button, byId, copyable, fill, guarded, keepDraft, make, onSubmit, poll } from "./page.js";
import { watchWaiting } from "./waiting.js";

const PAGE_SIZE = 25;
const POLL_SECONDS = 2;

const form = byId("new-task");
const serverModels = [...byId("models").options].map(({ value }) => value);
const saveDraft = keepDraft(form);
const pageStarts = new URLSearchParams(location.search).getAll("before"); // The last task id of each earlier page.
const refreshWaiting = watchWaiting(taskRow);
let workers = [];

async function refreshTasks() {
  const before = pageStarts.at(-1);
  byId("newer").hidden = !before;
  const found = await api("GET", `tasks?${new URLSearchParams({ limit: PAGE_SIZE + 1, ...(before && { before }) })}`);
  const tasks = found.slice(0, PAGE_SIZE);
  fill(byId("tasks"), tasks.length ? tasks.map(taskRow) : [make("li.empty", "No tasks yet.")]);
  byId("older").hidden = found.length <= PAGE_SIZE;
  byId("older").href = pageAddress([...pageStarts, tasks.at(-1)?.id]);
  offer(byId("repos"), tasks.map((task) => task.repo));
}

function pageAddress(starts) {
  return `/tasks?${new URLSearchParams(starts.map((id) => ["before", id]))}`;
}

async function refreshWorkers() {
  workers = await api("GET", "workers");
  const none = make("li.empty", "No workers yet. Tasks wait until you add one.");
  fill(byId("workers"), workers.length ? workers.map(workerRow) : [none]);
  offerAgents();
}

function taskRow(task) {
  const repo = task.repo.replace(/(\.git)?\/*$/, "").split(/[/:]/).at(-1);
  const facts = [repo, task.agent, task.worker && `on ${task.worker}`, ago(task.created_at)];
  const link = make("a.spread", make("div", task.title, factLine(facts)), badge(task.state));
  link.href = `/tasks/${task.id}`;
  return make("li", link);
}

function workerRow(worker) {
  const agents = (worker.agents ?? []).map(({ agent }) => agent).join(", ");
  const facts = worker.online ? [`${worker.running} running`, agents, `version ${worker.version}`] : [worker.seen_at ? `seen ${ago(worker.seen_at)}` : "never connected"];
  const remove = button("Remove", async () => {
    if (!confirm(`Remove ${worker.name}? It will need a new token to connect again.`)) return;
    await api("DELETE", `workers/${worker.id}`);
    await refreshWorkers();
  });
  remove.value = worker.id; // Without this, `fill` could take two identical-looking rows for one.
  const about = make("div", `${worker.name} `, badge(worker.online ? "online" : "offline"), factLine(facts));
  return make("li.spread", about, remove);
}

function factLine(facts) {
  return make("p.facts", facts.map((fact) => fact && make("span", fact)));
}

function offerAgents() {
  const { agent: choice } = form.elements;
  const offers = workers.flatMap((worker) => worker.agents ?? []);
  const chosen = choice.value || "tianshu";
  offer(choice, ["tianshu", ...[...offers.map(({ agent }) => agent), chosen].sort()]);
  choice.value = chosen;
  const cliModels = offers.filter(({ agent }) => agent === chosen).flatMap(({ models }) => models ?? []);
  offer(byId("models"), chosen === "tianshu" ? serverModels : cliModels);
}

function offer(list, values) {
  fill(list, [...new Set(values)].map((value) => make("option", value)));
}

async function addWorker() {
  const { token } = await api("POST", "workers/tokens");
  const lines = {
    "Linux or macOS": `curl -fsSL ${location.origin}/install.sh | TIANSHU_WORKER_TOKEN=${token} sh`,
    "Windows, in PowerShell": `$env:TIANSHU_WORKER_TOKEN = '${token}'; irm ${location.origin}/install.ps1 | iex`,
    "Where Tianshu is installed": `tianshu worker connect --url ${location.origin} --token-stdin`,
    "The token, for when that asks": token,
  };
  byId("install-lines").replaceChildren(...Object.entries(lines).flatMap(([where, line]) => [make("h3", where), copyable(line)]));
  byId("enrolment").showModal();
}

onSubmit(form, async () => {
  const fields = [...new FormData(form)].map(([name, value]) => [name, value.trim()]);
  const task = await api("POST", "tasks", Object.fromEntries(fields));
  form.elements.prompt.value = "";
  saveDraft();
  location.assign(`/tasks/${task.id}`);
});
form.elements.agent.onchange = () => {
  form.elements.model.value = "";
  offerAgents();
};
byId("add-worker").onclick = guarded(byId("add-worker"), addWorker);
byId("newer").href = pageAddress(pageStarts.slice(0, -1));
form.hidden = pageStarts.length > 0;
poll(POLL_SECONDS, () => Promise.all([refreshWaiting(), refreshTasks(), refreshWorkers()]));
