// The original of the current image. Answers and arrows keep working, and it follows the cursor.

import { picture } from "./api.js";
import { spoken, tinted } from "./classes.js";
import { button, fill, kbd, make, openDialog } from "./elements.js";

let open;

export const isZoomed = () => Boolean(open?.dialog.open);

export function toggleZoom(item) {
  if (isZoomed()) return open.dialog.close();
  const view = make("div.view", { tabIndex: -1, autofocus: true, onclick: toggleFullSize }), caption = make("span.caption");
  const bar = make("div.bar", {}, caption, button("", toggleFullSize, "Closer", kbd("Enter")), button("", toggleZoom, "Close", kbd("Space")));
  open = { view, caption, dialog: openDialog(".zoom", "The original image", view, bar) };
  drawZoom(item);
}

/** Switch between the whole image and a close look, which scrolls. */
export function toggleFullSize() {
  const { view } = open, image = view.firstChild;
  const fit = Math.min(view.clientWidth / image.naturalWidth, view.clientHeight / image.naturalHeight);
  view.style.setProperty("--close", `${image.naturalWidth * Math.max(1, 2 * fit)}px`);
  view.classList.toggle("close");
  view.scrollTo((view.scrollWidth - view.clientWidth) / 2, (view.scrollHeight - view.clientHeight) / 2);
}

export const isClose = () => isZoomed() && open.view.classList.contains("close");

export function drawZoom(item) {
  if (!isZoomed()) return;
  if (!item) return open.dialog.close();
  if (open.id !== item.id) {
    open.id = item.id;
    open.view.classList.remove("close");
    fill(open.view, make("img", { src: picture(item.id, "original"), alt: "The original cannot be shown." }));
  }
  fill(open.caption, item.word && tinted(make("bdi.pill", {}, spoken(item.word)), item.word), make("bdi", {}, item.name));
}
