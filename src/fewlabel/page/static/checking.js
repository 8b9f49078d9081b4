// A check: one image at a time, with no guess and no name.

import { picture, save } from "./api.js";
import { spoken, tinted } from "./classes.js";
import { frame, make } from "./elements.js";

const AHEAD = 3; // images that are fetched before their turn

/** `trail` holds the latest answers, so that a slip of the finger is seen. */
export function checking(app, [item, ...waiting], trail = []) {
  const image = make("img", { src: picture(item.id, "large"), alt: "The image to answer", draggable: false });
  const stage = make("div.single.loading", { "data-id": item.id }, image);
  image.onload = () => {
    stage.classList.remove("loading");
    stage.style.setProperty("--most", `${Math.max(320, 2 * Math.max(image.naturalWidth, image.naturalHeight))}px`);
    for (const { id } of waiting.slice(0, AHEAD)) new Image().src = picture(id, "large");
  };
  image.onerror = () => stage.classList.replace("loading", "broken");
  const earlier = trail.map(({ id, word }) =>
    tinted(make("span.answered", {}, make("img", { src: picture(id, "large"), alt: "" }), make("bdi", {}, spoken(word))), word),
  );
  return {
    name: "checking",
    isQuestion: true,
    parts: frame(
      "What is this?",
      "A blind check of the model: its guess is hidden. One answer saves it and shows the next.",
      stage,
      app.undoButton(),
      app.zoomButton(),
      make("div.trail", { "aria-label": "Your latest answers" }, earlier),
    ),
    current: () => ({ id: item.id }),
    choose(word) {
      if (stage.classList.contains("loading")) return;
      app.act(async () => {
        await save("answer", { [item.id]: word });
        const answered = [...trail.slice(-3), { id: item.id, word }];
        if (waiting.length && (await app.refresh()).phase === "checking") app.show(checking(app, waiting, answered));
        else await app.ask(answered);
      });
    },
  };
}
