// The screens without a question: waiting, the end, and the command gone.

import { isClass, choices, tinted } from "./classes.js";
import { button, counted, kbd, make, notice, number } from "./elements.js";

const spinner = () => make("div.spinner", { "aria-hidden": true }, [1, 2, 3, 4].map(() => make("i")));

export function waiting(app) {
  const { error, read, images } = app.status;
  const [title, text] = error
    ? ["The work is held up", "Your answers are safe. It goes on by itself once the cause above is put right."]
    : !read
      ? ["Loading the model", "The first time, its weights are downloaded."]
      : read < images
        ? ["Reading your images", "The next ones come as soon as enough are read."]
        : ["Learning from your answers", "The next images come in a moment."];
  return { name: "waiting", isQuestion: true, text, parts: [notice(title, make("p", {}, text), !error && spinner())] };
}

export const writing = () => ({
  name: "writing",
  parts: [notice("Writing the labels, the model and the report", spinner())],
});

export const unwritten = (app) => ({
  name: "unwritten",
  parts: [notice(
    "The files are not written",
    make("p", {}, "Your answers are safe."),
    make("div.buttons", {}, button(".primary", app.stop, "Try again"), app.backButton()),
  )],
});

export const nothingFound = (app, title) => ({
  name: "nothing",
  parts: [notice(title, make("p", {}, "No image without an answer is left to show."), make("div.buttons", {}, app.backButton()))],
});

/** The files are written: because the work is finished, or because the person stops here. */
export function written(app, folder, unconfirmed) {
  const { phase, met, summary, asked, added, unreadable } = app.status, finished = phase === "finished";
  const classes = choices.filter(isClass).map((choice) => ({ ...choice, all: choice.labelled + choice.guessed }));
  const most = Math.max(1, ...classes.map(({ all }) => all));
  const bar = (selector, count) => {
    const element = make(selector);
    element.style.width = `${(100 * count) / most}%`;
    return element;
  };
  const rows = classes.sort((a, b) => b.all - a.all).map(({ name, labelled, guessed, all }) =>
    tinted(make("div.share", {}, make("bdi", {}, name), make("span.bars", {}, bar("i", labelled), bar("i.pale", guessed)), make("span", {}, number(all))), name),
  );
  const figure = (value, text) => make("div", {}, make("strong", {}, number(value)), text);
  return {
    name: finished ? "finished" : "stopped",
    isQuestion: finished,
    parts: [
      make("div.stage", {}, notice(
        finished ? (met ? "Your images are labelled" : "There is nothing more to ask") : "Your work so far is written",
        make("p", {}, summary),
        unconfirmed && make("p.note", {}, `Not included until you go on and confirm: ${counted(unconfirmed, "correction")} on the last grid.`),
        make("div.figures", {}, figure(asked, "answered by you"), figure(added, "labelled by the model"), unreadable && figure(unreadable, "unreadable")),
        make(
          "div.buttons",
          {},
          make("a.button.primary", { href: "report.html", target: "_blank" }, "Open the report"),
          make("a.button", { href: "labels.csv", download: "labels.csv" }, "Download labels.csv"),
          finished ? button("", () => app.browse({ shelf: "model" }), "Look through them") : button("", app.back, "Go on labelling", kbd("Esc")),
          button("", app.quit, "Quit"),
        ),
        make("p.small", {}, "The labels, the model and the report are in ", make("code", {}, folder)),
        make("div.shares", {}, rows),
        make("p.small", {}, "The dark part of a bar is labelled by a person, and the pale part is the model's guesses."),
      )),
    ],
  };
}

export function closed(app, byChoice) {
  const saved = app.status ? `${counted(app.status.asked, "answer")} saved. ` : "";
  const text = `${saved}To go on, run the same command again, and use the page that it opens.`;
  return {
    name: "closed",
    parts: [notice(
      byChoice ? "You can close this tab" : "fewlabel does not answer",
      make("p", {}, text),
      !byChoice && make("p.small", {}, "If only the connection was lost, this page comes back by itself."),
    )],
  };
}
