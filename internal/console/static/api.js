// The admin API's client.

/** A session's token is shared by the tabs of this origin, so that a link opens without another login. */
const tokenKey = "twinmq.session";

export class Refusal extends Error {
  /** @param {string} code @param {string} message */
  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

/** @param {string | undefined} token */
export function keepToken(token) {
  if (token) localStorage.setItem(tokenKey, token);
  else localStorage.removeItem(tokenKey);
}

/** @param {string} name */
function segment(name) {
  // A browser would take a name of only dots for a step in the path. The broker reads RocketMQ's % as a dot.
  return encodeURIComponent(/^\.\.?$/.test(name) ? name.replaceAll(".", "%") : name);
}

/**
 * Puts each of a request's fields in the path, the query or the body. A query leaves out those that are empty.
 * @template {Route} Line
 * @param {Line} route @param {RequestOf<Line>} request @param {{signal?: AbortSignal, authorization?: string}} options
 * @returns {Promise<ReplyOf<Line>>}
 */
export async function call(route, request, { signal, authorization } = {}) {
  const [method = "", pattern = ""] = route.split(" ");
  const fields = new Map(Object.entries(/** @type {object} */ (request)));
  const path = pattern.replace(/\{(\w+)\}/, (_, name) => {
    const value = fields.get(name);
    fields.delete(name);
    return segment(value);
  });
  const url = new URL(`../api/v1${path}`, location.href);
  const headers = new Headers({ "X-Requested-With": "console" });
  const token = localStorage.getItem(tokenKey);
  if (authorization || token) headers.set("Authorization", authorization ?? `Bearer ${token}`);
  let body;
  if (method === "POST" || method === "PATCH") {
    headers.set("Content-Type", "application/json");
    body = JSON.stringify(Object.fromEntries(fields));
  } else {
    for (const [name, value] of fields) if (![undefined, "", false].includes(value)) url.searchParams.set(name, String(value));
  }

  let response, text;
  try {
    response = await fetch(url, { method, headers, body, signal });
    text = await response.text();
  } catch {
    const doubt = method === "GET" ? "" : " The change may or may not have been made.";
    throw new Refusal("unreachable", `The broker at ${location.host} does not answer.${doubt}`);
  }
  if (!response.headers.get("Content-Type")?.startsWith("application/json")) {
    throw new Refusal("unreachable", `Something other than the broker answered, with status ${response.status}.`);
  }
  const reply = JSON.parse(text);
  if (response.ok) return reply;
  if (reply.code === "not-authenticated" && pattern !== "/session") dispatchEvent(new Event("loggedout"));
  throw new Refusal(reply.code, reply.message);
}

/**
 * Reads on until it has some items, since a search's page may be empty long before its end. It gives up after some
 * pages, so that no search of a huge topic runs unasked.
 * @template Item @template {Page<Item>} Listing
 * @param {(cursor: string | undefined, limit: number) => Promise<Listing & Page<Item>>} read @param {string | undefined} cursor @param {number} limit
 * @returns {Promise<Listing & Page<Item>>}
 */
export async function firstFound(read, cursor, limit) {
  const first = await read(cursor, limit);
  let page = first;
  for (let turn = 1; page.items.length === 0 && page.next && turn < 16; turn++) page = await read(page.next, limit);
  return { ...first, items: page.items, next: page.next, remaining: page.remaining };
}

/** @template Item @param {(cursor: string | undefined) => Promise<Page<Item>>} read @returns {AsyncGenerator<Item[]>} */
export async function* pages(read) {
  let cursor;
  do {
    const page = await read(cursor);
    yield page.items;
    cursor = page.next;
  } while (cursor);
}
