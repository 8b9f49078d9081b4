// The grid of guesses: correct the wrong ones, and confirm the rest.

import { call, pause, save, thumbnail } from "./api.js";
import { choiceNamed } from "./classes.js";
import { draftOf, setDrafts } from "./drafts.js";
import { button, counted, fill, frame, kbd, make, toast } from "./elements.js";
import { Grid } from "./grid.js";

const ROUNDS_AHEAD = 60, FETCHED_IN_A_ROUND = 12;
const GLANCE = 400; // milliseconds before a new grid can be confirmed, so that a second press does not do it unseen

/** `next` shows what follows the grid. A `title` marks the result of a search. */
export function teaching(app, found, { title, next }) {
  const groups = [...new Set(found.map((item) => item.guess))];
  const items = groups.flatMap((guess) => found.filter((item) => item.guess === guess));
  const wordOf = (item) => (choiceNamed(draftOf(item.id)) ? draftOf(item.id) : item.guess);
  const history = [];
  const confirmButton = Object.assign(button(".primary", confirm), { id: "confirm", disabled: true });
  const tally = make("span.tally");
  let timer;

  const grid = new Grid(items, {
    look: (item) => ({ group: item.guess, word: wordOf(item) }),
    actions: app.imageActions,
    onChange() {
      if (!grid.those("loading").length) timer ??= setTimeout(onceLoaded, GLANCE);
      draw();
    },
  });

  /** While the person looks, fetch the likely next images. They change once the model has learnt from the last grid. */
  async function onceLoaded() {
    confirmButton.disabled = false;
    const fetched = new Set(items.map(({ id }) => id));
    for (let round = 0; round < ROUNDS_AHEAD && !title && grid.element.isConnected; round += 1) {
      const wanted = (await call("upcoming").catch(() => [])).filter((id) => !fetched.has(id));
      for (const id of wanted.slice(0, FETCHED_IN_A_ROUND)) {
        if (!grid.element.isConnected) return;
        await make("img", { src: thumbnail(id) }).decode().catch(() => {});
        fetched.add(id);
      }
      if (!wanted.length) await pause(250);
    }
  }

  /** A guess that could not be shown is not confirmed. */
  function answered() {
    const broken = grid.those("broken");
    return items.filter((item) => (broken.includes(item) ? draftOf(item.id) : wordOf(item)));
  }

  function draw() {
    const corrected = items.filter((item) => item.guess && wordOf(item) !== item.guess).length;
    const blank = items.length - answered().length;
    tally.textContent = [corrected && `${corrected} corrected`, blank && `${blank} without an answer`].filter(Boolean).join(", ");
    fill(confirmButton, `Confirm ${answered().length}`, kbd("Enter"));
  }

  function confirm() {
    if (confirmButton.disabled) return;
    const looked = [...grid.those("seen"), ...grid.those("broken")];
    const unseen = answered().filter((item) => !looked.includes(item));
    if (unseen.length) {
      grid.moveTo(items.indexOf(unseen[0]));
      grid.tiles[grid.cursor].scrollIntoView({ block: "start" });
      return toast(`Look at ${counted(unseen.length, "more image")} first, then confirm.`);
    }
    const answers = answered().map((item) => [item.id, wordOf(item)]);
    if (!answers.length) return toast("Give some of these images a class first.");
    app.act(async () => {
      const repeated = answers.length - (await save("answer", Object.fromEntries(answers)));
      setDrafts(answers.map(([id]) => [id, undefined]));
      toast(repeated ? `${counted(repeated, "image")} had an answer already, which stays.` : `Saved ${counted(answers.length, "answer")}.`);
      await next();
    });
  }

  draw();
  const advice = items.some((item) => item.guess)
    ? "Go to each wrong guess with a click or the arrow keys, and pick its class. Then confirm the grid."
    : "The model has no guesses yet. Give each image its class, and it will learn from them.";
  return {
    name: "teaching",
    isQuestion: !title,
    grid,
    parts: frame(
      title ?? (items.some((item) => item.guess) ? "Correct the wrong guesses" : "Show the model some examples"),
      advice,
      grid.element,
      title && app.backButton(),
      app.undoButton(),
      app.zoomButton(),
      app.similarButton(),
      tally,
      confirmButton,
    ),
    current: () => ({ ...grid.current, word: wordOf(grid.current) }),
    enter: confirm,
    unconfirmed: () => items.filter((item) => wordOf(item) !== item.guess).length,
    choose(word) {
      history.push(grid.targets.map(({ id }) => [id, draftOf(id)]));
      setDrafts(grid.targets.map(({ id }) => [id, word]));
      grid.advance();
      draw();
    },
    /** Returns whether there was a correction on this grid to take back. */
    undo() {
      const before = history.pop();
      if (!before) return false;
      setDrafts(before);
      grid.moveTo(items.findIndex(({ id }) => id === before[0][0]));
      draw();
      return true;
    },
  };
}
