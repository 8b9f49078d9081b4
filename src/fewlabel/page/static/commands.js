// Everything that can be done, for the finder and for the keys.

import { choices, isClass, spoken } from "./classes.js";
import { addClass, describeClass, editGoal, listClasses, mergeClass, renameClass } from "./editors.js";
import { byId, inDialog } from "./elements.js";
import { openFinder } from "./finder.js";
import { SHELVES } from "./shelves.js";
import { goalText } from "./standing.js";
import { drawZoom, isClose, isZoomed, toggleFullSize } from "./zoom.js";

export function find(app, typed = "") {
  const { screen, status } = app, item = screen.current?.();
  const likely = item?.alternatives ?? [];
  const order = ({ name }) => (likely.includes(name) ? likely.indexOf(name) : likely.length);
  const answers = (screen.choose ? [...choices] : []).sort((a, b) => order(a) - order(b)).map(({ name, key, description }) => (
    { text: spoken(name), name, key, hint: description, action: () => app.choose(name) }
  ));
  const forEachClass = (text, action) => choices.filter(isClass).map(({ name }) => ({ text: `${text} ${name}`, action: () => action(name) }));
  const commands = [
    item?.name && { text: "More like this image", key: "=", action: app.similar },
    item && { text: "Zoom to the original", key: "Space", action: app.zoom },
    { text: "Undo", key: "Backspace", action: app.undo },
    !screen.isQuestion && { text: "Go on labelling", key: "Esc", action: app.back },
    ...Object.entries(SHELVES).map(([shelf, [title]]) => ({ text: `Browse: ${title}`, action: () => app.browse({ shelf }) })),
    { text: "Add a class", action: () => addClass(app) },
    { text: "Edit the classes", action: () => listClasses(app) },
    { text: "Change the goal", action: () => editGoal(app) },
    status.offer && { text: `Take the goal within reach: ${goalText(status.offer.goal)}`, action: () => app.setGoal(status.offer.goal) },
    { text: "Stop here, and write the files", action: app.stop },
    { text: "Quit", action: app.quit },
    { text: "Help: the keys", action: () => byId("keys").showModal() },
    ...forEachClass("Find more", app.findMore),
    { text: "Find more other", action: () => app.findMore("other") },
    ...forEachClass("Rename", (name) => renameClass(app, name)),
    ...forEachClass("Describe", (name) => describeClass(app, name)),
    ...forEachClass("Merge", (name) => mergeClass(app, name)),
  ].filter(Boolean);
  const lastResort = (name) =>
    choices.some((choice) => choice.name.toLowerCase() === name.toLowerCase())
      ? []
      : [{ text: `Add the class “${name}”`, action: () => addClass(app, name, screen.name === "teaching" ? app.choose : null) }];
  openFinder({ answers, commands, lastResort }, typed);
}

export function onKey(app, event) {
  const { key, target } = event, { screen } = app;
  if (event.defaultPrevented || inDialog() || !app.status || screen.name === "closed") return;
  if (target.matches("select") && key !== "Escape") return;
  if (target.matches("button, a") && (key === "Enter" || key === " ")) return;
  if (isZoomed() && (key === "Escape" || (isClose() && key.startsWith("Arrow")))) return;

  const typing = event.getModifierState("AltGraph") || !(event.ctrlKey || event.metaKey);
  if (!event.altKey && screen.grid?.key(event)) {
    event.preventDefault();
    return drawZoom(screen.current());
  }
  const choice = choices.find((other) => other.key === key.toLowerCase());
  const action = !typing ? key === "z" && app.undo : {
    Enter: isZoomed() ? toggleFullSize : screen.enter,
    Backspace: app.undo,
    Escape: !screen.isQuestion && app.back,
    " ": screen.current && app.zoom,
    "=": app.similar,
    "+": () => app.findMore(screen.current?.().word),
    "/": () => find(app),
    ...screen.keys,
  }[key] || (choice && screen.choose && (() => app.choose(choice.name))) || (/^[\p{L}\p{N}]$/u.test(key) && !event.altKey && (() => find(app, key)));
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action(); // a key that is held down answers once
}
