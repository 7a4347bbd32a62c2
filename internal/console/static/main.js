// The frame around every page, and the choice of page by the address.
import { call, keepToken, Refusal } from "./api.js";
import { fill, html } from "./dom.js";
import { select } from "./forms.js";
import { listenForKeys, openFinder, openHelp } from "./keyboard.js";
import { loginPage } from "./login.js";
import { deadLettersPage } from "./pages/dead_letters.js";
import { groupsPage } from "./pages/groups.js";
import { halvesPage } from "./pages/halves.js";
import { migrationsPage } from "./pages/migrations.js";
import { overviewPage } from "./pages/overview.js";
import { rulesPage } from "./pages/rules.js";
import { timersPage } from "./pages/timers.js";
import { topicsPage } from "./pages/topics.js";
import { usersPage } from "./pages/users.js";
import { address, link, View } from "./view.js";
import { button, empty, failure, heading, notify } from "./widgets.js";

/** @type {(import("./keyboard.js").Destination & {page: (view: View) => Content})[]} */
const destinations = [
  { title: "Overview", path: "", key: "o", page: overviewPage },
  { title: "Topics", path: "topics", key: "t", page: topicsPage },
  { title: "Groups", path: "groups", key: "g", page: groupsPage },
  { title: "Timers", path: "timers", key: "i", page: timersPage },
  { title: "Half messages", path: "halves", key: "h", page: halvesPage },
  { title: "Dead letters", path: "dead-letters", key: "d", page: deadLettersPage },
  { title: "Migrations", path: "migrations", key: "m", page: migrationsPage },
  { title: "Users", path: "users", key: "u", page: usersPage },
  { title: "Rules", path: "rules", key: "r", page: rulesPage },
];

const themeKey = "twinmq.theme";
const app = /** @type {HTMLElement} */ (document.getElementById("app"));
const [menu, main] = [html("nav", { class: "menu", "aria-label": "Sections" }), html("main", { class: "stack" })];

/** Is undefined while nobody is logged in. @type {View | undefined} */
let view;

function leavePage() {
  view?.end();
  view = undefined;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

function showPage() {
  leavePage();
  view = new View(location.hash);
  const current = destinations.find(({ path }) => path === view?.path[0]);
  fill(menu, destinations.map((each) => html("a", { href: address([each.path]), "aria-current": each === current && "page" }, each.title)));
  fill(main, current?.page(view) ?? [heading("No such page"), empty("This address leads nowhere", "Start again from the ", link("overview", []), ".")]);
  main.querySelector("h1")?.focus({ preventScroll: true });
  scrollTo(0, 0);
}

/** @param {boolean} ended */
function showLogin(ended) {
  leavePage();
  fill(main, null);
  fill(app, loginPage(ended, start));
  app.querySelector("input")?.focus();
}

async function logOut() {
  leavePage();
  const failed = await call("DELETE /session", {}).then(() => false, (error) => error.code !== "not-authenticated");
  keepToken(undefined);
  showLogin(false);
  if (failed) notify("This browser has forgotten the session, but the broker could not be told to end it.");
}

/** @param {Api["Session"]} session */
function sidebar(session) {
  const theme = select("theme", [["", "Auto"], ["light", "Light"], ["dark", "Dark"]], localStorage.getItem(themeKey) ?? "");
  theme.ariaLabel = "Theme";
  theme.onchange = () => localStorage.setItem(themeKey, (document.documentElement.className = theme.value));
  return html("aside", {},
    html("a", { class: "brand", href: address([]) }, html("img", { src: "icon.svg", alt: "" }), "TwinMQ"),
    html("button", { type: "button", class: "finder", onclick: () => openFinder(destinations) }, "Go to…", html("kbd", {}, "Ctrl K")),
    menu,
    html("footer", {}, html("label", { class: "check" }, html("span", { class: "wide-only muted" }, "Theme"), theme),
      html("button", { type: "button", class: "wide-only", onclick: () => openHelp(destinations) }, "Keyboard"),
      session.auth && button("Log out", logOut),
      html("small", { class: "wide-only" }, session.auth ? `Logged in as ${session.user}` : "No login: --auth is off",
        html("br"), `Times in ${Intl.DateTimeFormat().resolvedOptions().timeZone}`)));
}

async function start() {
  try {
    const session = await call("GET /session", {});
    fill(app, [sidebar(session), main]);
    showPage();
  } catch (error) {
    if (error instanceof Refusal && error.code === "not-authenticated") {
      keepToken(undefined);
      showLogin(false);
    } else {
      fill(app, html("main", { class: "alone" }, failure(error, "Trying again.")));
      setTimeout(start, 2000);
    }
  }
}

document.documentElement.className = localStorage.getItem(themeKey) ?? "";
addEventListener("hashchange", () => view && showPage());
addEventListener("loggedout", () => view && showLogin(true));
listenForKeys(destinations);
void start();
