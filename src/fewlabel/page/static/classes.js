// The possible answers, each with its colour and key, and their list beside the images.

import { button, byId, fill, kbd, make, number } from "./elements.js";

const DIGITS = [..."1234567890"];
const KEYS = [...DIGITS, ..."abcdefghijklmnopqrstuvwxyz"];
const HUES = [255, 25, 145, 75, 310, 195, 350, 110, 285, 50];
const NO_CLASS = [
  { name: "other", key: "-", description: "None of the classes" },
  { name: "?", key: "?", description: "You cannot tell what it shows" },
];

/** The classes, and then `other` and `?`. */
export let choices = [];

export function setClasses(classes) {
  const keys = assignKeys(classes.map(({ name }) => name));
  choices = [
    ...classes.map((entry, place) => ({
      ...entry,
      key: keys[place],
      hue: HUES[place % HUES.length] + 13 * Math.floor(place / HUES.length),
    })),
    ...NO_CLASS.filter(({ name }) => !classes.some((entry) => entry.name.toLowerCase() === name)),
  ];
}

/** A name of one character is its own key. Then come the digits, and then letters, from the name if one is free. */
function assignKeys(names) {
  if (names.length > KEYS.length) return []; // every key then starts a search
  const free = new Set(KEYS);
  const take = (wanted) => wanted.find((key) => free.delete(key));
  const own = names.map((name) => take([name.toLowerCase()]));
  return names.map((name, place) => own[place] ?? take([...DIGITS, ...name.toLowerCase(), ...KEYS]));
}

export const choiceNamed = (name) => choices.find((choice) => choice.name === name);
export const isClass = (choice) => choice.hue !== undefined;
export const spoken = (name) => (name === "?" ? "cannot tell" : name);

/** Give an element the colour of a class. Anything else is grey. */
export function tinted(element, name) {
  const hue = choiceNamed(name)?.hue;
  element.style.setProperty("--hue", hue ?? 260);
  element.style.setProperty("--vivid", hue === undefined ? 0.08 : 1);
  return element;
}

let drawn;

/** `choose` and `findMore` take a name. During a check the counts are hidden, since they would hint at the guesses. */
export function drawClasses({ choose, findMore, blind }) {
  const state = JSON.stringify([choices.map(({ name, description }) => [name, description]), blind]);
  if (state !== drawn) {
    drawn = state;
    const row = ({ name, key, description }) => {
      const answer = button(".choice", () => choose(name), key ? kbd(key) : make("i.dot"), make("bdi", {}, spoken(name)));
      answer.title = description || name;
      const more = button(".more", () => findMore(name), make("span.count"), make("span.word", {}, "more"));
      more.title = more.ariaLabel = `Find more: ${name}`;
      answer.tabIndex = more.tabIndex = -1; // both have keys, and a hundred stops would make Tab useless
      return tinted(make("div.class", { "data-name": name }, answer, !blind && name !== "?" && more), name);
    };
    byId("classes").classList.toggle("many", choices.some(({ key }) => !key));
    fill(byId("class-list"), choices.filter(isClass).map(row));
    fill(byId("no-class"), choices.filter((choice) => !isClass(choice)).map(row));
  }
  byId("class-list").querySelectorAll(".count").forEach((count, place) => {
    count.textContent = number(choices[place].labelled);
  });
}

/** Let the class that was just chosen light up in the list. */
export function flash(name) {
  const row = [...document.querySelectorAll(".class")].find((element) => element.dataset.name === name);
  row?.animate({ backgroundColor: [getComputedStyle(row).getPropertyValue("--wash"), "transparent"] }, 500);
}
