// The parts that pages show data with.
import { Refusal } from "./api.js";
import { html } from "./dom.js";
import { count, localTime, sentence, wireName } from "./format.js";

/** @typedef {import("./view.js").View} View */

/** Also names the browser's tab. @param {string} title @param {{above?: Content, about?: Content, actions?: Content}} parts */
export function heading(title, { above, about, actions } = {}) {
  document.title = `${title} · TwinMQ`;
  return html("header", { class: "heading" },
    html("div", {}, above && html("p", { class: "above" }, above), html("h1", { tabindex: -1 }, title), about && html("p", { class: "muted" }, about)),
    actions && html("div", { class: "actions" }, actions));
}

/** @param {string} title @param {Content} content @param {Content} actions */
export function section(title, content, actions = null) {
  return html("section", { class: "stack", "aria-label": title }, html("div", { class: "section-title" }, html("h2", {}, title), actions), content);
}

/** @param {string} label @param {(event: Event) => unknown} onclick @param {"" | "primary" | "danger" | "small" | "small danger"} kind */
export const button = (label, onclick, kind = "") => html("button", { type: "button", class: kind, onclick }, label);

/** @param {string} label @param {string} tone good, warn, bad, info or nothing */
export const badge = (label, tone = "") => html("span", { class: `badge ${tone}` }, label);

/** @param {string} wire */
export const wireBadge = (wire) => badge(wireName(wire), wire);

/** @param {Content} text */
export const muted = (text) => html("span", { class: "muted" }, text);

/** @param {Content} text */
export const code = (text) => html("code", {}, text);

/** @param {string} moment @param {boolean} exact whether to show milliseconds */
export const time = (moment, exact = false) => html("time", { datetime: moment, title: moment }, localTime(moment).replace(exact ? "" : /\.\d{3}$/, ""));

/** @param {string} title @param {Content[]} advice */
export const empty = (title, ...advice) => html("div", { class: "empty" }, html("strong", {}, title), html("p", {}, advice));

/** @param {Content} text */
export const warning = (text) => html("p", { class: "banner warn" }, text);

/** @param {unknown} error @param {Content} advice */
export function failure(error, advice = null) {
  if (!(error instanceof Refusal)) reportError(error);
  const forbidden = error instanceof Refusal && error.code === "not-authorized";
  return html("p", { class: "banner bad", role: "alert" }, sentence(error instanceof Error ? error.message : String(error)), " ",
    forbidden && "An administrator can grant that under Rules.", advice);
}

/** Says that something was done, until the user has had time to read it and has gone on. @param {Content} text */
export function notify(text) {
  const notice = html("p", {}, text);
  document.getElementById("notices")?.replaceChildren(notice);
  setTimeout(() => {
    for (const type of ["click", "hashchange"]) addEventListener(type, () => notice.remove(), { once: true });
  }, 3000);
}

/** @param {[label: string, value: Content, note?: Content][]} figures */
export function figures(figures) {
  return html("dl", { class: "figures" }, figures.map(([label, value, note]) =>
    html("div", {}, html("dt", {}, label), html("dd", {}, value, note && html("small", {}, " ", note)))));
}

/** Leaves out those without a value. @param {[label: string, value: Content][]} pairs */
export function facts(pairs) {
  return html("dl", { class: "facts" }, pairs.map(([label, value]) => (value || value === 0) && [html("dt", {}, label), html("dd", {}, value)]));
}

/** @param {number} share from 0 to 1 @param {string} label @param {string} tone */
export function bar(share, label, tone = "") {
  return html("span", { class: `bar ${tone}` }, html("progress", { value: share, "aria-label": label }), `${Math.floor(share * 100)}%`);
}

/** @template Row @typedef {[title: string, cell: (row: Row) => Content, kind?: "number" | "name" | "clip" | "tight" | "buttons"]} Column */

/**
 * On a narrow screen each row becomes a card, whose cells are named by data-title.
 * @template Row
 * @param {string} label @param {Row[]} rows @param {(row: Row) => string | number} keyOf @param {Column<Row>[]} columns
 * @param {(row: Row) => Content} detailOf what to show under a row, if anything
 */
export function table(label, rows, keyOf, columns, detailOf = () => null) {
  const head = columns.map(([title, , kind]) => html("th", { scope: "col", class: kind }, kind === "buttons" ? html("span", { class: "unseen" }, title) : title));
  return html("div", { class: "table" }, html("table", { "aria-label": label }, html("thead", {}, html("tr", {}, head)), html("tbody", {}, rows.map((row) => {
    const detail = detailOf(row);
    return [
      html("tr", { "data-key": keyOf(row) }, columns.map(([title, cell, kind]) => html("td", { class: kind, "data-title": title }, html("div", {}, cell(row))))),
      detail && html("tr", { "data-key": `under ${keyOf(row)}`, class: "detail" }, html("td", { colspan: columns.length }, detail)),
    ];
  }))));
}

export const pageSize = 50;

/** The cursor before each that was turned to, for listings that the broker can turn only forwards. @type {Map<string, string>} */
const cursorsBefore = new Map();

/** @param {View} view @param {Page<unknown>} page */
export function pager(view, { items, next, previous, total, before = 0 }) {
  const cursor = view.get("cursor");
  if (!next && !cursor) return null;
  if (next) cursorsBefore.set(next, cursor);
  const turn = (/** @type {string} */ label, /** @type {string | undefined} */ to) =>
    html("button", { type: "button", class: "small", disabled: to === undefined, onclick: () => view.set({ cursor: to }, true) }, label);
  return html("nav", { class: "pager", "aria-label": "Pages", "data-key": "pager" },
    muted(total && items.length > 0 ? `${count(before + 1)}–${count(before + items.length)} of ${count(total)}` : ""),
    turn("First", (total ? before > 0 : cursor) ? "" : undefined), turn("Previous", total ? previous : cursorsBefore.get(cursor)), turn("Next", next));
}

/**
 * @template Row
 * @param {View} view @param {Page<Row>} page @param {(rows: Row[]) => Content} show @param {Content} nothing
 */
export function listing(view, page, show, nothing) {
  if (page.items.length > 0) return [show(page.items), pager(view, page)];
  if (page.next) return [empty("Nothing found so far", "Next searches on."), pager(view, page)];
  return [view.get("cursor") ? empty("Nothing more", "The earlier pages have all there is.") : nothing, pager(view, page)];
}

/** @param {string} label @param {[title: string, href: string, current: boolean][]} entries */
export function tabs(label, entries) {
  return html("nav", { class: "tabs", "aria-label": label }, entries.map(([title, href, current]) => html("a", { href, "aria-current": current && "page" }, title)));
}
