// Fields, and the dialogs that every change goes through.
import { Refusal } from "./api.js";
import { fill, html } from "./dom.js";
import { localTime } from "./format.js";
import { button, failure } from "./widgets.js";

/** @typedef {import("./view.js").View} View */
/** @typedef {import("./dom.js").Attributes} Attributes */
/** @typedef {(name: string) => string} Values gives a field's text, and nothing for one that is absent or unticked */

let lastField = 0;

/** @param {string} label @param {HTMLElement} control @param {Content} hint */
export function field(label, control, hint = null) {
  const id = `field-${++lastField}`;
  control.id = id;
  if (hint) control.setAttribute("aria-describedby", `${id}-hint`);
  return html("div", { class: "field" }, html("label", { for: id }, label), control, hint && html("small", { id: `${id}-hint` }, hint));
}

/** @param {string} name @param {Attributes} attributes */
export const input = (name, attributes = {}) => html("input", { name, autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...attributes });

/** @param {string} name @param {number} rows @param {string} placeholder */
export const textarea = (name, rows, placeholder = "") => html("textarea", { name, rows, placeholder, spellcheck: "false" });

/** @param {string} name @param {(string | [value: string, label: string])[]} options @param {string} chosen */
export function select(name, options, chosen = "") {
  return html("select", { name }, options.map((option) => {
    const [value, label] = typeof option === "string" ? [option, option] : option;
    return html("option", { value, selected: value === chosen }, label);
  }));
}

/** @param {string} label @param {string} name @param {Attributes} attributes */
export const checkbox = (label, name, attributes = {}) => html("label", { class: "check" }, html("input", { type: "checkbox", name, value: "true", ...attributes }), label);

/** @param {Content[]} fields */
export const row = (...fields) => html("div", { class: "row" }, fields);

/**
 * Shows a field only while a choice has one of some values. A hidden one is neither checked nor sent.
 * @param {HTMLSelectElement} choice @param {string[]} values @param {Content} content
 */
export function onlyFor(choice, values, content) {
  const holder = html("fieldset", {}, content);
  const follow = () => (holder.disabled = !values.includes(choice.value));
  choice.addEventListener("change", follow);
  follow();
  return holder;
}

/** @param {HTMLFormElement} form @returns {Values} */
export function valuesOf(form) {
  const data = new FormData(form);
  return (name) => String(data.get(name) ?? "");
}

/** Reads lines of NAME=VALUE. @param {string} text @param {string} what @returns {[name: string, value: string][]} */
export function pairsOf(text, what) {
  return text.split(/\r?\n/).filter((line) => line.trim()).map((line) => {
    const [name = "", ...value] = line.split("=");
    if (!name.trim() || value.length === 0) throw new Refusal("invalid-request", `Write the ${what} as NAME=VALUE, which "${line.slice(0, 80)}" is not.`);
    return [name.trim(), value.join("=").trim()];
  });
}

/** A field for a time in the browser's zone. @param {string} name @param {string} moment in any zone */
export const timeInput = (name, moment = "") => input(name, { type: "datetime-local", step: 1, required: true, value: moment && localTime(moment).slice(0, 19) });

/** Narrows a listing while one types. @param {View} view @param {string} name @param {string} label */
export function filterBox(view, name, label) {
  let timer = 0;
  const box = input(name, { type: "search", "aria-label": label, placeholder: label, value: view.get(name) });
  box.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(() => view.signal.aborted || view.set({ [name]: box.value.trim(), cursor: "" }), 200);
  };
  return box;
}

/** Narrows a listing to one name, once that is typed whole. @param {View} view @param {string} name @param {string} label */
export function wholeNameBox(view, name, label) {
  const box = input(name, { type: "search", "aria-label": label, placeholder: `${label}, then Enter`, value: view.get(name) });
  const apply = () => view.signal.aborted || view.set({ [name]: box.value.trim(), cursor: "" });
  box.onchange = apply;
  box.oninput = () => box.value === "" && apply();
  return box;
}

/** @param {View} view @param {string} name @param {string} label */
export function filterSwitch(view, name, label) {
  return checkbox(label, name, { checked: view.get(name) !== "", onchange: (event) => view.set({ [name]: event.currentTarget.checked, cursor: "" }) });
}

/**
 * Chooses one of a few values for a part of the address. The first is the default.
 * @param {View} view @param {string} name @param {string} label @param {[value: string, label: string][]} options
 */
export function segments(view, name, label, options) {
  return html("div", { class: "segments", role: "radiogroup", "aria-label": label }, options.map(([value, title], index) =>
    html("label", {}, html("input", {
      type: "radio", name, checked: value === view.get(name) || index === 0, onchange: () => view.set({ [name]: index > 0 && value }),
    }), title)));
}

/** Opens a modal dialog, which is gone once it closes. @param {string} title @param {Content} content */
export function openDialog(title, content) {
  const dialog = html("dialog", { "aria-label": title }, html("h2", {}, title), content);
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/**
 * Asks for a change. A refusal is shown in the dialog, which keeps what was typed; so does a submit that returns false.
 * @param {object} question
 * @param {string} question.title @param {Content} question.body @param {string} question.action @param {boolean} [question.danger]
 * @param {(values: Values, closed: AbortSignal) => Promise<unknown>} question.submit
 */
export function ask({ title, body, action, danger, submit }) {
  const [problem, closing] = [html("div"), new AbortController()];
  const confirm = html("button", { class: danger ? "primary danger" : "primary" }, action);
  const form = html("form", { class: "stack" }, body, problem, html("div", { class: "actions" }, button("Close", () => dialog.close()), confirm));
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    form.ariaBusy = "true";
    fill(problem, null);
    try {
      if ((await submit(valuesOf(form), closing.signal)) !== false) dialog.close();
    } catch (error) {
      if (dialog.open) fill(problem, failure(error));
      else openDialog(title, [failure(error), html("form", { method: "dialog", class: "actions" }, html("button", {}, "Close"))]);
    }
    form.ariaBusy = "false";
  };
  // A key that is held down must not open a question and also answer it.
  form.onkeydown = (event) => !(event.key === "Enter" && event.repeat) || event.target instanceof HTMLTextAreaElement;
  const dialog = openDialog(title, form);
  dialog.addEventListener("close", () => closing.abort());
  return { form, confirm };
}
