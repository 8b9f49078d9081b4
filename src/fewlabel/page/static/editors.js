// The dialogs that change the classes or the goal. Each says first what the change does to the promise.

import { call } from "./api.js";
import { choices, isClass, tinted } from "./classes.js";
import { renameDrafts } from "./drafts.js";
import { button, make, number, openDialog, toast } from "./elements.js";
import { goalText } from "./standing.js";

const field = (text, control) => make("label.field", {}, make("span", {}, text), control);
const textInput = (value, more) => make("input", { value, autocomplete: "off", autocapitalize: "off", ...more });
const descriptionInput = (value) => textInput(value, { placeholder: "Such as: a jacket or coat" });
const DESCRIPTION = "What it means, in plain English. The model reads this.";

/** `submit` does the change and returns a sentence about it. A refusal is shown in the dialog, which stays open. */
function edit(app, { title, verb, change, fields, submit, then }) {
  const consequence = make("p.consequence"), refusal = make("p.refusal", { role: "alert" });
  const accept = make("button.primary", {}, verb);
  const form = make("form", {}, make("h2", {}, title), fields, consequence, refusal,
    make("div.buttons", {}, button("", () => dialog.close(), "Cancel"), accept));
  const dialog = openDialog(".editor", title, form);
  form.querySelector("input:not([type=radio])")?.select();
  const refuse = (error) => (refusal.textContent = error.message || "fewlabel does not answer.");
  if (change) call("consequence", { change }).then((text) => (consequence.textContent = text), refuse);
  form.onsubmit = async (event) => {
    event.preventDefault();
    accept.disabled = true;
    try {
      toast(await submit());
    } catch (error) {
      accept.disabled = false;
      return refuse(error);
    }
    dialog.close();
    await app.act(then ? app.refresh : app.reload);
    then?.();
  };
}

/** `use` is called with the new class, to give it to the images at hand. */
export function addClass(app, typed = "", use = null) {
  const name = textInput(typed, { required: true }), description = descriptionInput("");
  const before = choices.map((choice) => choice.name);
  edit(app, {
    title: "Add a class",
    verb: "Add",
    change: "add",
    fields: [field("Name", name), field(DESCRIPTION, description)],
    submit: () => call("add_class", { name: name.value, description: description.value }),
    then: use && (() => use(choices.find((choice) => !before.includes(choice.name))?.name ?? name.value)),
  });
}

export function renameClass(app, old) {
  const name = textInput(old, { required: true });
  edit(app, {
    title: `Rename ${old}`,
    verb: "Rename",
    change: "rename",
    fields: [field("New name", name)],
    async submit() {
      const said = await call("rename_class", { old, new: name.value });
      renameDrafts([old], name.value.trim());
      return said;
    },
  });
}

export function describeClass(app, name) {
  const description = descriptionInput(choices.find((choice) => choice.name === name).description);
  edit(app, {
    title: `Describe ${name}`,
    verb: "Save",
    change: "describe",
    fields: [field(DESCRIPTION, description)],
    submit: () => call("describe_class", { name, description: description.value }),
  });
}

export function mergeClass(app, name) {
  const others = choices.filter((choice) => isClass(choice) && choice.name !== name);
  const into = make("select", { required: true }, new Option("Choose a class", ""), others.map((other) => new Option(other.name, other.name)));
  edit(app, {
    title: `Merge ${name}`,
    verb: "Merge",
    change: "merge",
    fields: [field(`Every label of ${name} becomes`, into)],
    async submit() {
      const said = await call("merge_classes", { names: [name, into.value], into: into.value });
      renameDrafts([name], into.value);
      return said;
    },
  });
}

export function editGoal(app) {
  const { kind, level } = app.status.goal;
  const option = (value, text) => make("label.option", {}, make("input", { type: "radio", name: "kind", value, checked: value === kind }), text);
  const share = make("input", { type: "number", min: 1, max: 99.9, step: "any", required: true, value: +(100 * level).toFixed(4) });
  edit(app, {
    title: "The goal",
    verb: "Set the goal",
    fields: [
      option("accuracy", "Label every image"),
      option("precision", "Add only the labels that the model is sure of"),
      field("The share that must be right, in percent", share),
    ],
    async submit() {
      const goal = { kind: share.form.elements.kind.value, level: +(share.value / 100).toFixed(6) };
      await call("set_goal", { goal });
      return `The goal is now: ${goalText(goal)}.`;
    },
  });
}

export function listClasses(app) {
  const link = (text, editor, name) => button(".link", () => (dialog.close(), editor(app, name)), text);
  const rows = choices.filter(isClass).map(({ name, description, labelled }) =>
    tinted(make("div.row", {},
      make("i.dot"),
      make("span", {}, make("bdi", {}, name), make("small", {}, description)),
      make("small", {}, `${number(labelled)} labelled`),
      link("Rename", renameClass, name),
      link("Describe", describeClass, name),
      link("Merge", mergeClass, name),
    ), name),
  );
  const add = button(".primary", () => (dialog.close(), addClass(app)), "Add a class");
  const dialog = openDialog(".class-table", "Classes", make("h2", {}, "Classes"), make("div.rows", {}, rows),
    make("div.buttons", {}, button("", () => dialog.close(), "Close"), add));
}
