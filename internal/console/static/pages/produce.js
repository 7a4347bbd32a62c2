// The dialog that sends a message.
import { call, Refusal } from "../api.js";
import { optionalNumber, utcOf } from "../format.js";
import { ask, field, input, onlyFor, pairsOf, row, select, textarea, timeInput } from "../forms.js";
import { link } from "../view.js";
import { notify } from "../widgets.js";

/** @param {string} form @param {string} text @returns {Api["Bytes"]} */
function valueOf(form, text) {
  if (form === "null") return null;
  if (form === "text") return text;
  try {
    return { base64: btoa(atob(text)) };
  } catch {
    throw new Refusal("invalid-request", "The value is not base64.");
  }
}

/** @param {import("../view.js").View} view @param {Api["Topic"]} topic */
export function askToSend(view, { name: topic, partitions }) {
  const delivery = select("delivery", [["now", "At once"], ["delay", "After a delay"], ["time", "At a time"]]);
  const form = select("form", [["text", "Text"], ["base64", "Base64"], ["null", "Null: a tombstone"]]);
  ask({
    title: `Send to ${topic}`, action: "Send",
    body: [
      row(field("Key", input("key")), field("Tag", input("tag")), field("Id", input("id"))),
      onlyFor(form, ["text", "base64"], field("Value", textarea("value", 6))),
      field("Headers", textarea("headers", 2, "region=eu"), "One NAME=VALUE on each line."),
      row(field("Written as", form), field("Partition", input("partition", { type: "number", min: 0, max: partitions - 1, placeholder: "by the key" }))),
      row(field("Deliver", delivery),
        onlyFor(delivery, ["delay"], field("Delay", input("delay", { required: true, placeholder: "30s, 1h30m" }))),
        onlyFor(delivery, ["time"], field("Time", timeInput("time")))),
    ],
    submit: async (value) => {
      const headers = pairsOf(value("headers"), "headers");
      if (value("delay")) headers.push(["twinmq-delay", value("delay").replaceAll(" ", "")]);
      if (value("time")) headers.push(["twinmq-deliver-at", utcOf(value("time"))]);
      const { partition, offset } = await call("POST /topics/{topic}/messages", {
        topic, key: value("key") || null, tag: value("tag"), id: value("id"), value: valueOf(value("form"), value("value")),
        partition: optionalNumber(value("partition")), headers: headers.map(([name, value]) => ({ name, value })),
      });
      if (offset >= 0) notify([`Sent to partition ${partition}, offset ${offset}. `, link("Story", ["topics", topic, "story"], { partition, offset })]);
      else notify(value("delivery") === "now" ? "Sent. Its headers act, so it has no offset yet." : ["Sent. It waits among the ", link("timers", ["timers"], { topic }), "."]);
      dispatchEvent(new Event("sent"));
      await view.refresh();
    },
  });
}
