// Browsing the labels so far. A correction here is saved at once.

import { call, save } from "./api.js";
import { choiceNamed, choices, spoken } from "./classes.js";
import { button, counted, kbd, make, notice, number, toast } from "./elements.js";
import { Grid } from "./grid.js";

const COUNT = 24;

/** Each has a title, and what to say when it is empty. */
export const SHELVES = {
  answers: ["Your answers", "The images that you have answered will be here."],
  given: ["Given labels", "Labels that you pass with --labelled will be here."],
  doubtful: ["Look wrong", "The model firmly contradicts none of your labels."],
  model: ["The model's labels", "The model's guesses will be here, the least sure first."],
  unclear: ["Cannot tell", "The images that you answer with ? will be here."],
  unreadable: ["Unreadable", "Every image so far could be read."],
};

export async function shelves(app, place) {
  const { shelf, name = null, start = 0, cursor = 0 } = place;
  const { items, total } = await call("browse", { shelf, name, start, count: COUNT });
  if (start && !items.length) return shelves(app, { ...place, start: Math.max(0, start - COUNT) });
  const go = (change) => app.browse({ shelf, name, ...change });
  const turn = (pages) => {
    const wanted = start + pages * COUNT;
    if (wanted >= 0 && wanted < total) go({ start: wanted });
  };

  const corrected = new Map();
  const wordOf = (item) => corrected.get(item.id) ?? (item.label || item.guess);
  const look = (item) => ({
    group: item.label || item.guess,
    word: wordOf(item),
    note: corrected.has(item.id) ? "confirmed" : shelf === "doubtful" ? `${item.guess}?` : sureness(item),
  });
  const grid = items.length && shelf !== "unreadable" ? new Grid(items, { look, actions: app.imageActions }) : undefined;
  grid?.moveTo(cursor);

  const tabs = Object.entries(SHELVES).map(([key, [title]]) =>
    Object.assign(button(".tab", () => go({ shelf: key }), title), { ariaCurrent: key === shelf }),
  );
  const filter = make(
    "select",
    { "aria-label": "Class", onchange: () => go({ name: filter.value || null }) },
    make("option", { value: "" }, "All classes"),
    choices.filter((choice) => choice.name !== "?").map((choice) => new Option(choice.name, choice.name, false, choice.name === name)),
  );
  const pager = (text, key, pages, disabled) => Object.assign(button("", () => turn(pages), text, kbd(key)), { disabled });
  const empty = notice("Nothing here", make("p", {}, name ? "No image of this class is in this list." : SHELVES[shelf][1]));

  return {
    name: "shelves",
    grid,
    parts: [
      make("div.heading.tabs", {}, tabs, filter),
      grid?.element ?? (items.length ? unreadable(items) : empty),
      make(
        "footer",
        {},
        app.backButton(),
        app.undoButton(),
        grid && app.zoomButton(),
        make("span.tally", {}, total && `${number(start + 1)} to ${number(start + items.length)} of ${number(total)}`),
        pager("Previous", "[", -1, !start),
        pager("Next", "]", 1, start + COUNT >= total),
      ),
    ],
    reload: async () => app.show(await shelves(app, { ...place, name: choiceNamed(name)?.name, cursor: grid?.cursor })),
    keys: { "[": () => turn(-1), "]": () => turn(1), PageUp: () => turn(-1), PageDown: () => turn(1) },
    current: grid && (() => ({ ...grid.current, word: wordOf(grid.current) })),
    choose: grid && ((word) =>
      app.act(async () => {
        const { targets } = grid;
        await save("correct", Object.fromEntries(targets.map(({ id }) => [id, word])));
        for (const { id } of targets) corrected.set(id, word);
        grid.advance();
        toast(`Saved ${counted(targets.length, "image")} as ${spoken(word)}.`);
      })),
  };
}

const sureness = (item) => (item.label || item.confidence === null ? "" : `${Math.round(100 * item.confidence)}%`);

const unreadable = (items) =>
  make("div.stage", {}, make("table", {}, items.map(({ name, problem }) => make("tr", {}, make("th", {}, name), make("td", {}, problem)))));
