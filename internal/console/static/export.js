// Messages as files.
import { Refusal } from "./api.js";
import { download } from "./dom.js";

/** A browser holds the whole file in memory. */
const mostCharacters = 256 << 20;

const columns = /** @type {const} */ (["topic", "partition", "offset", "storedAt", "timestamp", "id", "tag", "key", "value", "headers"]);

/**
 * An apostrophe keeps a spreadsheet from running text as a formula. Bytes and headers are written as JSON.
 * @param {unknown} value
 */
function cell(value) {
  if (value === null || value === undefined || typeof value === "number") return String(value ?? "");
  const text = typeof value === "string" ? value : JSON.stringify(value);
  return `"${/^(\s*[=+\-@＝＋－＠]|[\t\r\n'])/.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

/** @type {[value: string, label: string][]} */
export const formats = [["jsonl", "JSON lines, which twinmq produce reads"], ["csv", "CSV, for a spreadsheet"]];

/**
 * Saves nothing unless it has them all.
 * @param {string} name @param {string} format @param {Iterable<Api["Message"][]> | AsyncIterable<Api["Message"][]>} batches
 * @param {(count: number) => void} progress
 */
export async function exportMessages(name, format, batches, progress) {
  const parts = format === "csv" ? [`\ufeff${columns.join(",")}\r\n`] : [];
  let [exported, length] = [0, 0];
  for await (const messages of batches) {
    const lines = messages.map((message) => (format === "csv" ? `${columns.map((column) => cell(message[column])).join(",")}\r\n` : `${JSON.stringify(message)}\n`));
    const part = lines.join("");
    if ((length += part.length) > mostCharacters) throw new Refusal("too-large", "An export here has at most 256 MiB. Narrow the search, or run twinmq dlq export.");
    parts.push(part);
    progress((exported += messages.length));
  }
  download(`${name}.${format}`, parts);
  return exported;
}
