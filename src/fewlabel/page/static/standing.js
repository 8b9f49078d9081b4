// Where things stand: the goal, the answers so far and still to come, and the images being read.

import { button, byId, counted, fill, make, number, percent } from "./elements.js";

export const goalText = ({ kind, level }) =>
  kind === "accuracy" ? `every image, ${percent(level)} right` : `sure labels only, ${percent(level)} right`;

let drawn, declined;

export function drawStanding(status, { editGoal, setGoal }) {
  const { goal, asked, expected, estimate, met, summary, notes, offer, offered, read, images } = status;

  const reading = byId("reading");
  reading.hidden = read >= images || Boolean(status.error);
  if (read) Object.assign(reading.firstChild, { max: images, value: read });
  reading.lastChild.textContent = `${number(read)} of ${counted(images, "image")} read`;

  const state = JSON.stringify([goal, asked, expected, estimate, met, summary, notes, offer]);
  if (state === drawn) return;
  drawn = state;

  const done = met ? 1 : expected === null ? 0 : asked / Math.max(1, asked + expected);
  const rightNow = met ? "goal met" : estimate && asked ? `estimate: ${Math.floor(100 * estimate)}%` : "";
  const caveat = "The share of all images that the model expects to be right now. This is no promise.";
  fill(
    byId("standing"),
    make("p.answers", {}, make("strong", { id: "asked" }, number(asked)), asked === 1 ? "answer" : "answers", make("span", { title: met ? "" : caveat }, rightNow)),
    make(met ? "progress.met" : "progress", { value: done, "aria-label": "Answers, of those expected" }),
    make("p.goal", {}, "Goal: ", button(".link", editGoal, goalText(goal))),
    make("p.summary", {}, summary),
    notes.map((note) => make("p.note", {}, note)),
  );

  const banner = byId("offer"), pursued = goalText(goal);
  banner.hidden = !offer || pursued === declined;
  if (!offer) return;
  fill(
    banner,
    make("span", {}, offered),
    button("", () => setGoal(offer.goal), "Take that goal"),
    button(".quiet", () => ((declined = pursued), (banner.hidden = true)), "Keep mine"),
  );
}
