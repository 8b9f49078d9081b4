// Making elements. Text only ever becomes a text node, so a name cannot turn into markup.

export const byId = (id) => document.getElementById(id);

/** `make("p.note", {hidden: true}, "text", child)`. A key with a hyphen is an attribute, and any other a property. */
export function make(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-") || key === "role") element.setAttribute(key, value);
    else element[key] = value;
  }
  return fill(element, ...children);
}

/** Replace an element's children. Those that are false, null or empty are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(2).filter(Boolean));
  return element;
}

export const kbd = (key) => make("kbd", { "aria-hidden": true }, key);

/** A button that takes a double click for one. It leaves the focus where it is, so that Enter keeps its meaning. */
export function button(selector, action, ...children) {
  return wire(make(`button${selector}`, { type: "button" }, ...children), action);
}

export function wire(element, action) {
  element.onmousedown = (event) => event.preventDefault();
  element.onclick = (event) => {
    event.stopPropagation();
    if (event.detail < 2) action();
  };
  return element;
}

/** Show a dialog, which is removed when it is closed: by Esc, by a click beside it, or by its own buttons. */
export function openDialog(selector, title, ...children) {
  const dialog = make(`dialog${selector}`, { "aria-label": title }, ...children);
  dialog.addEventListener("close", () => dialog.remove());
  dialog.addEventListener("mousedown", (event) => {
    const { left, right, top, bottom } = dialog.getBoundingClientRect();
    const inside = left <= event.clientX && event.clientX <= right && top <= event.clientY && event.clientY <= bottom;
    if (event.target === dialog && !inside) dialog.close();
  });
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export const inDialog = () => Boolean(document.querySelector("dialog[open]:not(.zoom)"));

/** The three rows of a screen: what it is, the images, and what can be done. */
export const frame = (title, advice, middle, ...actions) => [
  make("div.heading", {}, make("h1", {}, title), make("p", {}, advice)),
  middle,
  make("footer", {}, ...actions),
];

export const notice = (title, ...children) => make("div.notice", {}, make("h1", {}, title), ...children);

let toastTimer;

export function toast(text) {
  const element = byId("toast");
  element.textContent = text;
  element.classList.add("shown");
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.classList.remove("shown"), 1500 + 45 * text.length);
}

export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${+(100 * share).toFixed(2)}%`;
