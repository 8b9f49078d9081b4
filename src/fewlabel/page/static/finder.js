// Type a few letters to find a class or a command.

import { tinted } from "./classes.js";
import { fill, kbd, make, openDialog } from "./elements.js";

const MOST = 50;
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_-]+/g, " ").trim();

/** Lower is better: the whole text, its start, the start of each word, anywhere. Negative if it does not match. */
function rank(text, query) {
  const words = text.split(" ");
  const inWords = query.split(" ").every((part) => words.some((word) => word.startsWith(part)));
  return [text === query, text.startsWith(query), inWords, text.includes(query)].indexOf(true);
}

/**
 * An entry has a `text` and an `action`, and may have a `key`, a `hint` and the `name` of its class. Answers come before
 * commands, so that a class is never hidden by one. `lastResort(typed)` gives the entries that end the list.
 */
export function openFinder({ answers, commands, lastResort }, typed = "") {
  const input = make("input", {
    value: typed,
    placeholder: answers.length ? "Type a class, or a command" : "Type a command",
    autocomplete: "off",
    autocapitalize: "off",
    spellcheck: false,
    role: "combobox",
    "aria-expanded": true,
    "aria-controls": "found",
  });
  const list = make("div.found", { id: "found", role: "listbox" });
  const dialog = openDialog(".finder", "Find", input, list);
  let shown, place;

  const take = (entry) => (dialog.close(), entry.action());

  function search() {
    const query = plain(input.value);
    const matching = (entries) =>
      entries.map((entry) => [rank(plain(entry.text), query), entry]).filter(([score]) => score >= 0).sort(([a], [b]) => a - b).map(([, entry]) => entry);
    shown = query
      ? [...matching(answers), ...matching(commands)].slice(0, MOST).concat(lastResort(input.value.trim()))
      : [...answers.slice(0, 5), ...commands.slice(0, MOST)];
    fill(list, shown.map((entry, index) => {
      const row = make("div.entry", { id: `found-${index}`, role: "option", onclick: () => take(entry) },
        entry.name && make("i.dot"), make("bdi", {}, entry.text), make("small", {}, entry.hint), entry.key && kbd(entry.key));
      return tinted(row, entry.name);
    }));
    mark(0);
  }

  function mark(index) {
    if (!shown.length) return;
    place = (index + shown.length) % shown.length;
    [...list.children].forEach((row, other) => (row.ariaSelected = other === place));
    list.children[place].scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", `found-${place}`);
  }

  input.oninput = search;
  input.onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "ArrowDown") mark(place + 1);
    else if (event.key === "ArrowUp") mark(place - 1);
    else if (event.key === "Enter" && shown.length) take(shown[place]);
    else return;
    event.preventDefault();
  };
  input.setSelectionRange(typed.length, typed.length);
  search();
}
