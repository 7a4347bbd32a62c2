// The dialogs that create, change and delete topics and views.
import { call, Refusal } from "../api.js";
import { html } from "../dom.js";
import { optionalNumber, plural } from "../format.js";
import { ask, checkbox, field, input, pairsOf, row, select, textarea } from "../forms.js";
import { go } from "../view.js";
import { code, notify } from "../widgets.js";

/** @typedef {import("../view.js").View} View */

/** @param {RequestOf<"POST /topics">} request */
async function create(request) {
  const { name } = await call("POST /topics", request);
  notify(`Created ${name}.`);
  go(["topics", name]);
}

export function askForTopic() {
  ask({
    title: "New topic", action: "Create",
    body: [
      row(field("Name", input("name", { required: true })), field("Partitions", input("partitions", { type: "number", min: 1, placeholder: "the broker's default" }))),
      field("Settings", textarea("settings", 3, "retention.ms=86400000"), "One NAME=VALUE on each line. They can be changed later."),
    ],
    submit: (value) => create({
      name: value("name").trim(), partitions: optionalNumber(value("partitions")), settings: Object.fromEntries(pairsOf(value("settings"), "settings")),
    }),
  });
}

/** @param {string} source */
export function askForView(source) {
  ask({
    title: `New view of ${source}`, action: "Create",
    body: [
      html("p", { class: "muted" }, "A view is a read-only topic that shows some of another's messages. It stores nothing."),
      row(field("Name", input("name", { required: true })), field("Choose by", select("kind", [["tag", "Tags"], ["sql", "SQL92"]]))),
      field("Filter", input("filter", { required: true }), ["Such as ", code("Paid||Shipped"), ", or ", code("region = 'eu' AND amount > 100"), "."]),
    ],
    submit: (value) => create({ name: value("name").trim(), settings: { "twinmq.view.of": source, [`twinmq.view.${value("kind")}`]: value("filter") } }),
  });
}

/** @param {View} view @param {Api["Topic"]} topic */
export function askForPartitions(view, { name, partitions }) {
  ask({
    title: `Add partitions to ${name}`, action: "Add",
    body: field("Partitions in all", input("partitions", { type: "number", min: partitions + 1, value: partitions + 1, required: true }),
      "They cannot be taken away again, and a key may go to another partition from now on."),
    submit: async (value) => {
      const changed = await call("PATCH /topics/{topic}", { topic: name, partitions: Number(value("partitions")) });
      notify(`${name} has ${plural(changed.partitions, "partition")}.`);
      await view.refresh();
    },
  });
}

/** @param {View} view @param {string} topic @param {Api["Setting"]} setting */
export function askForSetting(view, topic, setting) {
  ask({
    title: `Change ${setting.name}`, action: "Save",
    body: [field("Value", input("value", { value: setting.value }), setting.description), setting.overridden && checkbox("Restore the default instead", "restore")],
    submit: async (value) => {
      await call("PATCH /topics/{topic}", { topic, settings: { [setting.name]: value("restore") ? null : value("value").trim() } });
      notify(`Changed ${setting.name}.`);
      await view.refresh();
    },
  });
}

/** @param {Api["Topic"]} topic */
export function askToDeleteTopic({ name, viewOf, messages }) {
  ask({
    title: `Delete ${name}`, action: "Delete", danger: true,
    body: [
      html("p", {}, viewOf ? `Its messages stay in ${viewOf}. All groups' offsets on the view go.` : `Its ${plural(messages, "message")} and all groups' offsets on it go for good.`),
      field("Type its name to confirm", input("name", { required: true })),
    ],
    submit: async (value) => {
      if (value("name").trim() !== name) throw new Refusal("invalid-request", `That is not ${name}, so nothing was deleted.`);
      await call("DELETE /topics/{topic}", { topic: name });
      notify(`Deleted ${name}.`);
      go(["topics"]);
    },
  });
}
