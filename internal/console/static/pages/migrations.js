// A migration's progress. The steps that move writes from one cluster to another are twinmq migrate's.
import { call, Refusal } from "../api.js";
import { fill, html } from "../dom.js";
import { count, duration, fromNow, plural, sentence, size } from "../format.js";
import { ask, filterBox, openDialog } from "../forms.js";
import { link } from "../view.js";
import { badge, bar, button, code, empty, failure, figures, heading, listing, muted, pageSize, section, table, warning } from "../widgets.js";

/** @typedef {import("../view.js").View} View */
/** @typedef {ReplyOf<"GET /migrations/{name}">} Migration */

/** @type {Record<string, string>} */
const tones = { mirroring: "info", promoted: "good", finished: "good", "rolling-back": "warn" };

/** The broker gives a migration's lists whole, and they can be long. */
const mostRows = 100;

/** @template Row @param {Row[]} rows @param {(rows: Row[]) => Content} show */
const firstRows = (rows, show) => [show(rows.slice(0, mostRows)), rows.length > mostRows && muted(`The first ${mostRows} of ${count(rows.length)}.`)];

/** @param {number} lag @param {number} messages */
const copied = (lag, messages) => (messages > 0 ? Math.max(1 - lag / messages, 0) : 1);

/** @param {Migration} migration */
const standing = ({ stopped, problem }) => (stopped ? badge("stopped") : problem ? badge("in trouble", "bad") : badge("running", "good"));

/** @param {NonNullable<Migration["topics"]>} topics */
function topicTable(topics) {
  return table("Mirrored topics", topics, (each) => each.topic, [
    ["Topic", (each) => [link(each.topic, ["topics", each.topic]), each.problem && html("div", { class: "problem" }, sentence(each.problem))]],
    ["Phase", (each) => badge(each.phase, tones[each.phase]), "tight"],
    ["Copied", (each) => bar(copied(each.lag, each.messages), `Copied of ${each.topic}`)],
    ["Messages", (each) => count(each.messages), "number"],
    ["Lag", (each) => [count(each.lag), each.lag > 0 && muted(` ${duration(each.lagSeconds * 1000)}`)], "number"],
    ["At the source", (each) => [
      each.timers > 0 && plural(each.timers, "timer"), each.halves > 0 && plural(each.halves, "half message"), each.uncounted,
      each.openTransactions && plural(each.openTransactions, "open transaction"), each.toReturn && `${count(each.toReturn)} to return`,
      each.lastDirectWriteAt && `written to ${fromNow(each.lastDirectWriteAt)}`,
    ].filter(Boolean).join("; ") || muted("quiet")],
  ]);
}

/** @param {View} view @param {Migration} migration */
function progress(view, migration) {
  const { topics = [], groups = [], findings = [] } = migration;
  const [lag, messages] = topics.reduce(([lag, messages], each) => [lag + each.lag, messages + each.messages], [0, 0]);
  const named = (/** @type {string} */ name) => name.toLowerCase().includes(view.get("contains").toLowerCase());
  const [someTopics, someGroups] = [topics.filter((each) => named(each.topic)), groups.filter((each) => named(each.group))];
  return [
    html("p", { class: "muted" }, standing(migration), " From ", code(migration.from), ", the topics ", code(migration.patterns.join(", ")),
      migration.bytesPerSecond ? `, at up to ${size(migration.bytesPerSecond)} a second` : ""),
    migration.problem && warning(sentence(migration.problem)),
    figures([
      ["Copied", `${Math.floor(100 * copied(lag, messages))}%`, `of ${count(messages)}`], ["Lag", count(lag), "messages"],
      ["Topics promoted", count(topics.filter(({ phase }) => tones[phase] === "good").length), `of ${count(topics.length)}`],
      ["Groups moved", count(groups.filter(({ side }) => side === "twinmq").length), `of ${count(groups.length)}`],
    ]),
    section("Topics", someTopics.length > 0 ? firstRows(someTopics, topicTable) : empty("No topic matches", "One that the source gets later is mirrored too.")),
    someGroups.length > 0 && section("Groups", firstRows(someGroups, (rows) => table("Moving groups", rows, (each) => each.group, [
      ["Group", (each) => [link(each.group, ["groups", each.group]), each.problem && html("div", { class: "problem" }, sentence(each.problem))]],
      ["Members on", (each) => ({ source: "the source", twinmq: "TwinMQ", both: badge("both sides", "bad"), none: muted("neither side") })[each.side] ?? each.side],
      ["Offsets", (each) => (each.inStep ? badge("in step", "good") : badge("not in step", "warn"))],
    ]))),
    findings.length > 0 && section("Left out", firstRows(findings, (rows) => table("Left out", rows, (each) => each.subject + each.problem, [
      ["Subject", (each) => [each.subject, " ", each.blocks && badge("blocks", "bad")]], ["Problem", (each) => each.problem], ["Remedy", (each) => each.remedy],
    ]))),
  ];
}

/** @param {ReplyOf<"GET /migrations/{name}/verification"> | undefined} verification */
function comparison(verification) {
  if (!verification) return html("p", { class: "muted" }, "None has been made since the migration or its broker started.");
  if (!verification.done) return html("p", {}, `Comparing: about ${count(verification.remaining)} offsets remain.`);
  const differing = verification.ranges.filter((range) => range.difference);
  const compared = verification.ranges.reduce((sum, range) => sum + range.twinmq.count, 0);
  if (differing.length === 0) return html("p", { class: "banner good" }, `Both sides had the same ${plural(compared, "message")}.`);
  return firstRows(differing, (rows) => table("Differences", rows, (each) => `${each.topic} ${each.partition} ${each.from}`, [
    ["Topic", (each) => each.topic], ["Partition", (each) => each.partition, "number"], ["Difference", (each) => html("span", { class: "problem" }, each.difference)],
  ]));
}

/** @param {string} name */
async function showReadiness(name) {
  const outcome = html("div", { class: "stack" }, html("p", { class: "loading" }, "Asking the source…"));
  const dialog = openDialog(`Can ${name} be promoted?`, html("div", { class: "stack" }, outcome, html("div", { class: "actions" }, button("Close", () => dialog.close()))));
  fill(outcome, await call("POST /migrations/{name}/promote", { name, dryRun: true }).then(({ topics }) => {
    const hindered = topics.filter((each) => each.obstacles?.length);
    if (hindered.length === 0) return html("p", { class: "banner good" }, "Nothing is in the way of ", code(`twinmq migrate promote ${name}`), ".");
    return firstRows(hindered, (rows) => table("Obstacles", rows, (each) => each.topic, [
      ["Topic", (each) => each.topic, "name"], ["In the way", (each) => each.obstacles?.map(({ message }) => html("div", {}, sentence(message)))],
    ]));
  }, failure));
}

/** @param {View} view @param {string} name */
function migrationPage(view, name) {
  const askToCompare = () => ask({
    title: "Compare with the source", action: "Compare", body: html("p", {}, "This reads every mirrored message on both sides, and changes nothing."),
    submit: () => call("POST /migrations/{name}/verification", { name }).then(() => view.refresh()),
  });
  const noneYet = (/** @type {unknown} */ error) => (error instanceof Refusal && error.code === "invalid-request" ? undefined : Promise.reject(error));
  return [
    heading(name, {
      above: link("Migrations", ["migrations"]),
      actions: [button("Check readiness", () => showReadiness(name)), button("Compare", askToCompare)],
    }),
    html("div", { class: "toolbar" }, filterBox(view, "contains", "Filter topics and groups")),
    html("div", { class: "subject" }, view.live((options) => call("GET /migrations/{name}", { name }, options), (migration) => progress(view, migration), 5000)),
    section("Latest comparison", view.live((options) => call("GET /migrations/{name}/verification", { name }, options).catch(noneYet), comparison, 2000)),
  ];
}

/** @param {View} view */
export function migrationsPage(view) {
  if (view.path[1]) return migrationPage(view, view.path[1]);
  return [
    heading("Migrations", { about: "Links that mirror topics and groups from a running Kafka or RocketMQ." }),
    view.live(
      (options) => call("GET /migrations", { cursor: view.get("cursor"), limit: pageSize }, options),
      (page) => listing(view, page, (migrations) => table("Migrations", migrations, (each) => each.name, [
        ["Name", (each) => [link(each.name, ["migrations", each.name]), each.problem && html("div", { class: "problem" }, sentence(each.problem))]],
        ["State", standing, "tight"], ["From", (each) => code(each.from)], ["Topics", (each) => code(each.patterns.join(", "))],
      ]), empty("No migrations", "See what would move with ", code("twinmq migrate assess"), ", and begin with ", code("twinmq migrate start"), "."))),
  ];
}
