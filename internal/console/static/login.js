// The login under --auth. A password is traded for a session's token at once, and kept nowhere.
import { call, keepToken, Refusal } from "./api.js";
import { fill, html } from "./dom.js";
import { field, input, onlyFor, select, valuesOf } from "./forms.js";
import { failure, warning } from "./widgets.js";

/** @param {import("./forms.js").Values} value */
function authorizationOf(value) {
  if (value("method") === "password") return `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${value("user")}:${value("password")}`)))}`;
  if (!/^[!-~]+$/.test(value("token").trim())) throw new Refusal("invalid-request", "A token is one word of ASCII letters and signs.");
  return `Bearer ${value("token").trim()}`;
}

/** @param {boolean} ended whether a session has just ended @param {() => void} done */
export function loginPage(ended, done) {
  document.title = "Log in · TwinMQ";
  const problem = html("div", {}, ended && warning("Your session has ended. Log in to return to where you were."));
  const method = select("method", [["password", "A password"], ["token", "An identity provider's token"]]);
  const form = html("form", { class: "login stack" },
    html("h1", { class: "brand" }, html("img", { src: "icon.svg", alt: "" }), "Log in to TwinMQ"),
    field("Log in with", method),
    onlyFor(method, ["password"], html("div", { class: "stack" },
      field("User", input("user", { required: true, autocomplete: "username" })),
      field("Password", input("password", { type: "password", required: true, autocomplete: "current-password" })))),
    onlyFor(method, ["token"], field("Token", input("token", { type: "password", required: true }))),
    !isSecureContext && warning("This connection is not encrypted, so others on the network can read what you enter."),
    problem, html("button", { class: "primary" }, "Log in"));
  form.onsubmit = async (event) => {
    event.preventDefault();
    try {
      keepToken((await call("POST /session", {}, { authorization: authorizationOf(valuesOf(form)) })).token);
      done();
    } catch (error) {
      fill(problem, failure(error));
    }
  };
  return html("main", { class: "alone" }, form);
}
