// The Terminal tab. It connects through the relay, and switches to a direct connection if the worker offers one.

import { api, button, make, pause, untilVisible } from "./page.js";
import { Screen } from "./screen.js";

const RETRY_SECONDS = 2;
const PIECES = /[^]{1,8192}/gu;

export function mount(panel, task) {
  const terminal = new Terminal(task.id);
  const absent = make("p.empty", "A task has a terminal from when a worker takes it until it is closed.");
  panel.append(terminal.element, absent);
  const update = ({ is_open }) => {
    [terminal.element.hidden, absent.hidden] = [!is_open, is_open];
    terminal.setOpen(is_open);
  };
  update(task);
  return update;
}

class Terminal {
  #screen = new Screen((keys) => this.#type(keys), () => this.#resize());
  #status = Object.assign(make("span"), { role: "status" });
  #again = Object.assign(button("New shell", () => void this.#keepConnected()), { hidden: true });
  #line = null;
  #isOpen = false;
  #isConnecting = false;
  #task;
  element = make("div.terminal", this.#screen.element, make("p.facts", this.#status, this.#again));

  constructor(task) {
    this.#task = task;
  }

  setOpen(isOpen) {
    const hasOpened = isOpen && !this.#isOpen;
    this.#isOpen = isOpen;
    if (hasOpened) this.#keepConnected();
    if (!isOpen) this.#line?.close();
  }

  async #keepConnected() {
    if (this.#isConnecting) return;
    this.#isConnecting = this.#again.hidden = true;
    this.#status.textContent = "Connecting…";
    this.#screen.focus();
    for (; this.#isOpen; await pause(RETRY_SECONDS)) {
      await untilVisible();
      try {
        this.#status.textContent = await this.#connect();
        break;
      } catch (error) {
        this.#status.textContent = error.message;
        if (error.isFinal) break;
      }
    }
    this.#isConnecting = this.#again.hidden = false;
  }

  /** Resolves with the reason when the shell has ended. */
  async #connect() {
    const { ticket } = await api("POST", `tasks/${this.#task}/terminal`);
    const relay = new JsonSocket(`${location.origin.replace("http", "ws")}/relay/terminal?ticket=${ticket}`, "the relay");
    await new Promise((resolve) => {
      relay.onMessage = ({ offers }) => {
        this.#use(relay);
        for (const offer of offers ?? []) this.#try(offer, relay);
        resolve();
      };
      relay.closed.then(resolve);
    });
    let line = relay;
    for (await line.closed; this.#line && this.#line !== line; await line.closed) line = this.#line;
    this.#line = null;
    if (line.ended) return line.ended;
    throw new Error(line.reason || "Waiting for the worker…");
  }

  #try({ way, url, proof }, relay) {
    let line;
    try {
      line = new JsonSocket(url, way);
    } catch {
      return; // The browser may forbid an https page to open a ws: address.
    }
    relay.closed.then(() => this.#line === line || line.close());
    line.onMessage = (first) => {
      if (first.proof !== proof || this.#line !== relay) return line.close();
      this.#use(line);
      relay.close();
    };
  }

  #use(line) {
    this.#line = line;
    this.#screen.forgetHistory();
    this.#status.textContent = `Connected over ${line.way}`;
    line.onMessage = (message) => message.rows && this.#line === line && this.#screen.draw(message);
    this.#resize();
  }

  #type(keys) {
    for (const piece of keys.toWellFormed().match(PIECES) ?? []) this.#line?.send({ keys: piece });
  }

  #resize() {
    this.#line?.send({ size: this.#screen.size });
  }
}

/** A WebSocket that carries JSON lines, which may be split across messages. */
class JsonSocket {
  #socket;

  constructor(url, way) {
    const decoder = new TextDecoder();
    let rest = "";
    this.way = way;
    this.#socket = Object.assign(new WebSocket(url), { binaryType: "arraybuffer" });
    this.#socket.onmessage = ({ data }) => {
      const lines = (rest + decoder.decode(data, { stream: true })).split("\n");
      rest = lines.pop();
      for (const message of lines.map((line) => JSON.parse(line))) {
        this.ended ??= message.ended;
        this.onMessage(message);
      }
    };
    this.closed = new Promise((resolve) => (this.#socket.onclose = ({ reason }) => resolve((this.reason = reason))));
  }

  send(message) {
    this.#socket.send(new TextEncoder().encode(`${JSON.stringify(message)}\n`));
  }

  close() {
    this.#socket.close();
  }
}
