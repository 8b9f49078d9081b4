// A grid of images with a cursor and a selection. It is sized so that all of them are in sight at once, if they can be.

import { thumbnail } from "./api.js";
import { spoken, tinted } from "./classes.js";
import { button, fill, make } from "./elements.js";

const BAND = 26, GAP = 8, SMALLEST = 88, ROOMY = 112, LARGEST = 260; // in pixels
const STRETCH = 1.3; // how far from square a tile may be, to use the room that is left

export class Grid {
  cursor = 0;
  selected = new Set();
  columns = 1;

  /**
   * `look(item)` gives its `group`, the `word` that it has now, and any `note`. `actions` are the buttons on an image.
   * `onChange` is called whenever an image has loaded or come into sight.
   */
  constructor(items, { look, actions, onChange = () => {} }) {
    Object.assign(this, { items, look, actions, onChange });
    this.tiles = items.map((item, place) => this.#tile(item, place));
    this.list = make("div.grid", { role: "listbox", tabIndex: 0, "aria-label": "Images", "aria-multiselectable": true });
    this.element = make("div.stage", {}, fill(this.list, this.tiles));
    this.sight = new IntersectionObserver((entries) => {
      for (const entry of entries) if (entry.intersectionRatio >= 0.6) entry.target.classList.add("seen");
      onChange();
    }, { threshold: 0.6 });
    this.sizes = new ResizeObserver(() => this.#fit());
    this.sizes.observe(this.element);
    this.draw();
  }

  #tile(item, place) {
    const image = make("img", { src: thumbnail(item.id), alt: "", draggable: false });
    const tools = this.actions.map(([sign, title, action]) => {
      const tool = button(".tool", () => (this.moveTo(place), action()), sign);
      return Object.assign(tool, { title, ariaLabel: title, tabIndex: -1 });
    });
    const band = make("div.band", { title: "Select the whole group" }, make("bdi"));
    const photo = make("div.photo", { title: item.name }, image, make("bdi.verdict"), make("div.tools", {}, tools));
    const tile = make("div.tile.loading", { id: `image-${item.id}`, role: "option", "data-id": item.id }, band, photo);
    image.onload = () => {
      tile.classList.remove("loading");
      this.sight.observe(tile);
    };
    image.onerror = () => {
      tile.classList.replace("loading", "broken");
      this.onChange();
    };
    let finger = false;
    tile.onpointerdown = (event) => (finger = event.pointerType === "touch");
    band.onclick = () => this.#select((other) => this.look(other).group === this.look(item).group, place);
    photo.onclick = (event) => {
      if (event.shiftKey) return this.moveTo(place, true);
      if (!(finger || event.ctrlKey || event.metaKey)) return this.moveTo(place);
      if (!finger && !this.selected.size && place !== this.cursor) this.selected.add(this.cursor);
      if (!this.selected.delete(place)) this.selected.add(place);
      this.cursor = place;
      this.draw();
    };
    photo.ondblclick = (event) => finger || event.target.closest(".tool") || this.actions[0][2]();
    return tile;
  }

  #fit() {
    const { clientWidth, clientHeight } = this.element, count = this.tiles.length;
    const across = (columns) => (clientWidth - GAP) / columns - GAP;
    const down = (columns) => (clientHeight - GAP) / Math.ceil(count / columns) - GAP - BAND;
    const side = (columns) => Math.min(across(columns), down(columns), LARGEST);
    const options = this.tiles.map((_, place) => place + 1);
    this.columns = options.reduce((best, columns) => (side(columns) >= side(best) ? columns : best), 1);
    const scrolls = side(this.columns) < SMALLEST;
    if (scrolls) this.columns = Math.max(1, Math.floor((clientWidth - GAP) / (ROOMY + GAP)));
    const width = scrolls ? across(this.columns) : Math.min(across(this.columns), STRETCH * side(this.columns));
    const height = scrolls ? ROOMY : Math.min(down(this.columns), STRETCH * side(this.columns));
    this.list.style.setProperty("--columns", this.columns);
    this.list.style.setProperty("--width", `${Math.floor(width)}px`);
    this.list.style.setProperty("--height", `${Math.floor(height)}px`);
    this.draw();
  }

  draw() {
    const looks = this.items.map(this.look);
    this.tiles.forEach((tile, place) => {
      const { group, word, note = "" } = looks[place], changed = word !== group;
      const first = looks[place - 1]?.group !== group, last = looks[place + 1]?.group !== group;
      const verdict = tile.querySelector(".verdict");
      tinted(tile.firstChild, group).firstChild.textContent = spoken(group) || "no guess";
      tinted(tile.lastChild, word);
      verdict.textContent = changed ? spoken(word) : note;
      tile.ariaLabel = `${this.items[place].name}: ${spoken(word) || "no answer"}`;
      tile.ariaSelected = this.selected.has(place);
      tile.dataset.word = word;
      const states = { first, changed, joined: !last && (place + 1) % this.columns > 0, cursor: place === this.cursor };
      for (const [name, on] of Object.entries(states)) tile.classList.toggle(name, on);
    });
    this.list.setAttribute("aria-activedescendant", this.tiles[this.cursor].id);
  }

  get current() {
    return this.items[this.cursor];
  }

  /** The images that an answer is meant for. */
  get targets() {
    return this.selected.size ? [...this.selected].map((place) => this.items[place]) : [this.current];
  }

  /** The images whose tile is `loading`, `broken` or `seen`. */
  those(state) {
    return this.items.filter((_, place) => this.tiles[place].classList.contains(state));
  }

  /** After an answer: on to the next image, or stay if it was for a selection. */
  advance() {
    this.moveTo(this.cursor + (this.selected.size ? 0 : 1));
  }

  moveTo(place, extend = false) {
    this.anchor = extend ? (this.selected.size ? this.anchor ?? this.cursor : this.cursor) : undefined;
    const cursor = Math.max(0, Math.min(place, this.items.length - 1));
    this.#select((_, other) => extend && (other - this.anchor) * (other - cursor) <= 0, cursor);
    this.tiles[cursor].scrollIntoView({ block: "nearest" });
  }

  #select(wanted, cursor = this.cursor) {
    this.selected = new Set(this.items.flatMap((item, place) => (wanted(item, place) ? [place] : [])));
    this.cursor = cursor;
    this.draw();
  }

  /** Returns whether the key was one of the grid's. */
  key(event) {
    const { cursor, columns, items } = this;
    const lastRow = cursor >= items.length - 1 - ((items.length - 1) % columns);
    const place = {
      ArrowLeft: cursor - 1,
      ArrowRight: cursor + 1,
      ArrowUp: cursor < columns ? cursor : cursor - columns,
      ArrowDown: lastRow ? cursor : cursor + columns,
      Home: 0,
      End: items.length - 1,
    }[event.key];
    if (place !== undefined) this.moveTo(place, event.shiftKey);
    else if (event.key === "a" && (event.ctrlKey || event.metaKey)) this.#select(() => true);
    else if (event.key === "Escape" && this.selected.size) this.moveTo(cursor);
    else return false;
    return true;
  }

  close() {
    this.sight.disconnect();
    this.sizes.disconnect();
  }
}
