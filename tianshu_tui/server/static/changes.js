// The Diff tab. It shows the worktree while the task is open, and otherwise what the server has stored.

import { diffByFile } from "./diff.js";
import { api, make } from "./page.js";

const NOT_LIVE = "The worker did not show its files, so changes since the last result are left out.";

export class Changes {
  isStale = true;
  areLive = false;
  differFromResult = false;
  #panel;
  #path;
  #folds = new Map();
  #loading = null;
  #shown;

  constructor(panel, path) {
    this.#panel = panel;
    this.#path = path;
    panel.append(make("p.empty", "Loading…"));
  }

  /** Loads the changes if they are stale, unless that is under way. */
  async update(task) {
    if (this.isStale) this.#loading ??= this.#load(task).finally(() => (this.#loading = null));
    await this.#loading;
  }

  async reload(task) {
    await this.#loading;
    this.isStale = true;
    await this.update(task);
  }

  async #load({ is_open }) {
    this.isStale = false;
    const asking = is_open ? api("GET", `${this.#path}/diff`).catch(() => null) : null;
    const { diff: stored } = await api("GET", this.#path).catch((error) => {
      this.isStale = true;
      throw error;
    });
    if (this.#shown === undefined && stored) this.#show(stored, "");
    const live = await asking;
    this.areLive = live !== null;
    this.differFromResult = this.areLive && live !== stored;
    if (is_open && !this.areLive) this.isStale = true;
    this.#show(live ?? stored, is_open && !this.areLive ? NOT_LIVE : "");
  }

  #show(diff, note) {
    if (this.#shown === (this.#shown = note + diff)) return;
    const files = diff ? diffByFile(diff, this.#folds) : make("p.empty", "No changes so far.");
    this.#panel.replaceChildren(make("div", note && make("p.note.warning", note), files));
  }
}
