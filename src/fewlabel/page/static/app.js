// Which screen is shown, and the moves between screens.
//
// A screen has a `name` and its `parts`. One that shows images also has `current()` and `choose(word)`. `isQuestion`
// marks those that the loop chose, which are replaced when it moves on.

import { call, Gone, pause, thumbnail } from "./api.js";
import { checking } from "./checking.js";
import { choiceNamed, drawClasses, flash, setClasses } from "./classes.js";
import { find, onKey } from "./commands.js";
import { setDrafts } from "./drafts.js";
import { editGoal, listClasses } from "./editors.js";
import { button, byId, counted, fill, inDialog, kbd, make, toast, wire } from "./elements.js";
import { closed, nothingFound, unwritten, waiting, writing, written } from "./notices.js";
import { shelves } from "./shelves.js";
import { drawStanding } from "./standing.js";
import { teaching } from "./teaching.js";
import { drawZoom, toggleZoom } from "./zoom.js";

const PATIENCE = 700; // milliseconds for which a wait is not worth a screen of its own

let busy = false, moves = 0, failure = "", hasQuit = false;

const app = {
  status: null,
  screen: { name: "start", isQuestion: true },

  /** One thing at a time. A key that is pressed meanwhile was meant for what is about to go, and is dropped. */
  async act(work) {
    if (busy) return;
    busy = true;
    moves += 1;
    document.body.ariaBusy = true;
    try {
      await work();
      failure = "";
      if (!hasQuit) await app.refresh();
    } catch (error) {
      if (error instanceof Gone) app.show(closed(app, false));
      else failure = error.message;
      drawZoom(null); // which would hide the message
    }
    busy = false;
    document.body.ariaBusy = false;
    draw();
  },

  async refresh() {
    setStatus(await call("status"));
    return app.status;
  },

  show(screen) {
    app.screen.grid?.close();
    app.screen = screen;
    fill(byId("screen"), screen.parts);
    document.body.dataset.screen = screen.name;
    if (!document.querySelector("dialog[open]")) (screen.grid?.list ?? byId("screen")).focus({ preventScroll: true });
    draw();
  },

  /** Show whatever the loop asks now. */
  async ask(trail = []) {
    const patientUntil = performance.now() + (["start", "waiting"].includes(app.screen.name) ? 0 : PATIENCE);
    let [page] = await Promise.all([call("page"), app.refresh()]);
    while (page.phase === "waiting" && performance.now() < patientUntil) {
      await pause(30);
      page = await call("page");
    }
    if (page.phase === "finished") await write();
    else if (page.items.length) showPage(page, trail);
    else if (waiting(app).text !== app.screen.text) app.show(waiting(app));
  },

  async reload() {
    await app.refresh();
    await (app.screen.reload ?? app.ask)();
  },

  choose(word) {
    if (busy || !app.screen.choose) return;
    flash(word);
    app.screen.choose(word);
    draw();
  },

  undo() {
    if (busy) return;
    if (app.screen.undo?.()) return draw();
    app.act(async () => {
      const page = await call("undo");
      if (!page.items.length) return toast("There is nothing to undo.");
      toast(`Took back ${counted(page.items.length, "answer")}.`);
      const wasCorrection = page.items.some(({ source }) => source === "asked" || source === "given");
      if (wasCorrection || app.screen.name === "shelves") return app.reload();
      if (page.phase === "teaching") setDrafts(page.items.map(({ id, label }) => [id, label || undefined]));
      showPage(page);
    });
  },

  findMore(name) {
    if (name && name !== "?") app.act(() => search(`Likeliest to be ${name}`, "find", { name }));
  },

  similar() {
    const item = app.screen.current?.();
    if (!item?.name) return;
    const title = ["More like ", make("img", { src: thumbnail(item.id), alt: item.name })];
    app.act(() => search(title, "similar", { id: item.id }));
  },

  zoom: () => app.screen.current && toggleZoom(app.screen.current()),
  back: () => app.act(app.ask),
  browse: (place) => app.act(async () => app.show(await shelves(app, place))),
  stop: () => app.act(write),
  setGoal: (goal) => app.act(() => call("set_goal", { goal }).then(app.reload)),
  quit: () => app.act(async () => {
    await call("close");
    hasQuit = true;
    app.show(closed(app, true));
  }),

  backButton: () => button("", app.back, "Back to labelling", kbd("Esc")),
  undoButton: () => button("", app.undo, "Undo", kbd("⌫")),
  zoomButton: () => button("", app.zoom, "Zoom", kbd("Space")),
  similarButton: () => button("", app.similar, "More like this", kbd("=")),
};
app.imageActions = [["⤢", "Zoom to the original", app.zoom], ["≈", "More like this image", app.similar]];

function showPage({ phase, items }, trail) {
  app.show(phase === "checking" ? checking(app, items, trail) : teaching(app, items, { next: app.ask }));
}

async function search(title, name, given) {
  const reload = () => (given.name && !choiceNamed(given.name) ? app.ask() : search(title, name, given));
  const { items } = await call(name, given);
  app.show(items.length ? { ...teaching(app, items, { title, next: reload }), reload } : nothingFound(app, title));
}

async function write() {
  const unconfirmed = app.screen.unconfirmed?.();
  app.show(writing());
  try {
    await call("finish");
  } catch (error) {
    app.show(unwritten(app));
    throw error;
  }
  await app.refresh();
  app.show(written(app, await call("folder"), unconfirmed));
}

function setStatus(status) {
  app.status = status;
  setClasses(status.classes);
  draw();
}

function draw() {
  const { screen, status } = app;
  const problem = screen.name === "closed" ? "" : failure || status?.error;
  Object.assign(byId("problem"), { hidden: !problem, textContent: problem });
  if (!status) return;
  byId("to-shelves").ariaCurrent = screen.name === "shelves";
  byId("to-questions").ariaCurrent = screen.name !== "shelves";
  byId("classes").classList.toggle("idle", !screen.choose);
  drawClasses({ choose: app.choose, findMore: app.findMore, blind: screen.name === "checking" });
  drawStanding(status, { editGoal: () => editGoal(app), setGoal: app.setGoal });
  drawZoom(screen.current?.());
}

/** Follow the reading of images, and whatever another tab does. */
async function poll() {
  const before = app.status, movesBefore = moves;
  const status = busy || document.hidden ? undefined : await call("status").catch((error) => (error instanceof Gone ? null : undefined));
  if (hasQuit) return;
  if (moves === movesBefore && status !== undefined) {
    const { name, isQuestion } = app.screen;
    const facts = ({ asked, classes, goal }) => JSON.stringify([asked, goal, classes.map((entry) => entry.name)]);
    const hasMovedOn = () => facts(status) !== facts(before) || (status.phase === "finished") !== (name === "finished");
    if (!status) {
      if (name !== "closed") app.show(closed(app, false));
    } else if (["start", "waiting", "closed"].includes(name)) {
      await app.act(app.ask);
    } else if (!inDialog()) { // what is typed there is meant for the image at hand
      if (isQuestion && hasMovedOn()) await app.act(app.ask);
      else setStatus(status);
    }
  }
  setTimeout(poll, app.screen.name === "waiting" ? 200 : 1000);
}

wire(byId("to-questions"), app.back);
wire(byId("to-shelves"), () => app.browse({ shelf: "answers" }));
wire(byId("to-finder"), () => find(app));
wire(byId("to-keys"), () => byId("keys").showModal());
wire(byId("to-stop"), app.stop);
wire(byId("to-classes"), () => listClasses(app));
document.addEventListener("keydown", (event) => onKey(app, event));
poll();
