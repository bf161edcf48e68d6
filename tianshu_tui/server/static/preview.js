// The Preview tab: the task's web servers, each in a frame on a host of its own.

import { button, make } from "./page.js";

// The frame's sandbox allows everything except navigating the task's page.
const ALLOWED = "allow-scripts allow-same-origin allow-forms allow-modals allow-popups allow-downloads allow-pointer-lock";

export function mount(panel, task) {
  const choice = Object.assign(make("select"), { ariaLabel: "Preview", onchange: () => show() });
  const link = Object.assign(make("a", "Open in a new tab"), { target: "_blank", rel: "noopener" });
  const bar = make("p.actions", choice, button("Reload", () => show(true)), link);
  const place = make("div");
  const advice = make("p.empty");
  let listening = [];
  let listed;
  let shown;

  function show(reload) {
    const preview = listening.find(({ port }) => port === Number(choice.value));
    const wanted = preview && `${preview.port}${preview.path}`;
    if (wanted === shown && !reload) return;
    shown = wanted;
    if (!preview) return place.replaceChildren();
    link.href = `/tasks/${task.id}/previews/${preview.port}`;
    place.replaceChildren(Object.assign(make("iframe"), { title: "Preview", sandbox: ALLOWED, src: link.href }));
  }

  function update({ previews = [], is_open }) {
    listening = is_open ? previews.filter((preview) => preview.listening) : [];
    [bar.hidden, advice.hidden] = [!listening.length, listening.length > 0];
    if (!is_open) advice.textContent = "A task has previews from when a worker takes it until it is closed.";
    else if (previews.length) advice.textContent = `Nothing listens on port ${previews.map(({ port }) => port).join(" or ")} at present.`;
    else advice.textContent = "To see a web server here, start it on $TIANSHU_PORT in the task and run `tianshu preview`.";
    if (listed !== (listed = JSON.stringify(listening))) {
      const chosen = Number(choice.value);
      choice.replaceChildren(...listening.map(({ port, name }) => Object.assign(make("option", name), { value: port, selected: port === chosen })));
    }
    show();
  }

  panel.append(make("div.preview", bar, place, advice));
  update(task);
  return update;
}
