// The dialogs that reset, change and delete groups.
import { call, Refusal } from "../api.js";
import { fill, html } from "../dom.js";
import { count, optionalNumber, plural, utcOf } from "../format.js";
import { ask, checkbox, field, input, onlyFor, row, select, timeInput } from "../forms.js";
import { go } from "../view.js";
import { muted, notify, table, warning } from "../widgets.js";

/** @typedef {import("../view.js").View} View */

/** @param {Api["Move"][]} moves */
function movesPreview(moves) {
  const sum = (/** @type {number} */ sign) => moves.reduce((total, { from, to }) => total + Math.max(sign * (to - (from ?? to)), 0), 0);
  return [
    html("p", {}, `The group would read ${plural(sum(-1), "message")} again, and skip ${count(sum(1))}.`),
    table("Preview", moves, (move) => move.partition, [
      ["Partition", (move) => move.partition],
      ["From", (move) => (move.from === null ? muted("none") : count(move.from)), "number"],
      ["To", (move) => html("b", {}, count(move.to)), "number"],
      ["Lag after", (move) => count(move.end - move.to), "number"],
    ]),
  ];
}

/** Only a request that has been previewed can be made. @param {View} view @param {Api["Group"]} group */
export function askToReset(view, { name: group, topics, holder }) {
  const target = select("target", [["start", "The start"], ["end", "The end"], ["time", "A time"], ["offset", "An offset"]]);
  const preview = html("div", { class: "stack preview" });
  let previewed = "";
  const { form, confirm } = ask({
    title: `Reset ${group}`, action: "Preview",
    body: [
      holder === "kafka" && warning("Kafka consumers hold this group. A preview works, but they must stop before the reset."),
      row(field("Topic", input("topic", { required: true, list: "topics-read", value: topics.find((topic) => !topic.startsWith(".")) })),
        field("Partition", input("partition", { type: "number", min: 0, placeholder: "all" }))),
      html("datalist", { id: "topics-read" }, topics.map((value) => html("option", { value }))),
      row(field("Move to", target),
        onlyFor(target, ["time"], field("First stored since", timeInput("time"))),
        onlyFor(target, ["offset"], field("Offset", input("offset", { type: "number", min: 0, required: true })))),
      preview,
    ],
    submit: async (value) => {
      const request = {
        group, topic: value("topic").trim(), partition: optionalNumber(value("partition")), to: utcOf(value("time")) || value("offset") || value("target"),
      };
      const dryRun = previewed !== JSON.stringify(request);
      const { items } = await call("POST /groups/{group}/reset", { ...request, dryRun });
      if (dryRun) {
        previewed = JSON.stringify(request);
        fill(preview, movesPreview(items));
        fill(confirm, "Reset");
        return false;
      }
      notify(`Moved ${group} in ${plural(items.length, "partition")}.`);
      return view.refresh();
    },
  });
  form.oninput = () => {
    previewed = "";
    fill(preview, null);
    fill(confirm, "Preview");
  };
}

/** @param {View} view @param {string} group @param {ReplyOf<"GET /groups/{group}/settings">} settings */
export function askForGroupSettings(view, group, settings) {
  ask({
    title: `Settings of ${group}`, action: "Save",
    body: [
      row(field("Retries", input("maxRetries", { type: "number", min: 0, required: true, value: settings.maxRetries })),
        field("Retry queues", input("retryQueues", { type: "number", min: 0, required: true, value: settings.retryQueues }))),
      field("Waits in milliseconds", input("backoff", { value: settings.backoffMillis?.join(" "), placeholder: "1000 5000 60000" }),
        "With spaces between them. The last repeats. Without any, the delay levels apply."),
      checkbox("RocketMQ clients may consume", "consume", { checked: !settings.disabled }),
      checkbox("RocketMQ clients may broadcast", "broadcast", { checked: !settings.broadcastDisabled }),
      checkbox("Leases keep the order of message groups", "ordered", { checked: Boolean(settings.ordered) }),
    ],
    submit: async (value) => {
      if (!/^[\d\s]*$/.test(value("backoff"))) throw new Refusal("invalid-request", "The waits must be whole numbers, with spaces between them.");
      await call("POST /groups/{group}/settings", {
        group, maxRetries: Number(value("maxRetries")), retryQueues: Number(value("retryQueues")), backoffMillis: value("backoff").match(/\d+/g)?.map(Number),
        disabled: !value("consume"), broadcastDisabled: !value("broadcast"), ordered: Boolean(value("ordered")),
      });
      notify(`Changed the settings of ${group}.`);
      await view.refresh();
    },
  });
}

/** @param {string} group */
export function askToDeleteGroup(group) {
  ask({
    title: `Delete ${group}`, action: "Delete", danger: true,
    body: html("p", {}, "Its offsets go for good, so a consumer that joins it later starts afresh. It must have no members."),
    submit: async () => {
      await call("DELETE /groups/{group}", { group });
      notify(`Deleted ${group}.`);
      go(["groups"]);
    },
  });
}
