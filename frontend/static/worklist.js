// Moving between studies, and filtering the list, with no page load.

import { download, onDay } from "./filtering.js";
import { announce } from "./forms.js";
import { headers, refresh } from "./regions.js";
import { recall, remember } from "./session.js";

const TYPING_MILLISECONDS = 250;

const filters = document.getElementById("filters");
const search = document.getElementById("search");
const places = () => document.querySelector("#neighbours > *").dataset;
// The studies that J and K have passed. A labelled one has left the list, and is found again here.
const trail = { previous: [], next: [] };
const OPPOSITE = { previous: "next", next: "previous" };
const forgetTrail = () => Object.assign(trail, { previous: [], next: [] });
let shown = location.pathname;
let steps = Promise.resolve();
let stepsLeft = 0;
let wasRead = false;
let typingTimer;

export const isMoving = () => stepsLeft > 0 || shown !== location.pathname;
export const markRead = () => (wasRead = true);

export function go(address) {
  if (new URL(address, location).href !== location.href) history.pushState(null, "", address);
  return show();
}

function show() {
  // The previous film and its result go at once, lest they be taken for the new patient's.
  document.body.classList.toggle("switching", location.pathname !== shown);
  if (location.pathname !== shown) {
    delete headers["X-Place"];
    document.dispatchEvent(new Event("studyleave"));
  }
  return refresh();
}

/** Each step waits for the one before, since it starts from the study that that one opens. */
function step(direction) {
  stepsLeft += 1;
  steps = steps.then(async () => {
    if (shown !== location.pathname) await refresh();
    const path = trail[direction].at(-1) ?? places()[direction];
    if (shown !== location.pathname) announce("That key did not count: the study is still loading.", "error");
    else if (!path) announce(`There is no ${direction} study in this list.`);
    else {
      trail[direction].pop();
      if (shown !== "/") trail[OPPOSITE[direction]].push(shown);
      await go(path + location.search);
    }
    stepsLeft -= 1;
  });
}

function arrive() {
  shown = location.pathname;
  wasRead = false;
  if (places().priority) headers["X-Place"] = places().priority;
}

document.addEventListener("refreshed", () => {
  document.body.classList.remove("switching");
  if (shown === location.pathname) return;
  arrive();
  document.dispatchEvent(new Event("studychange"));
  const [list, entry] = [".entries", ".entries [aria-current]"].map((it) => document.querySelector(it));
  if (entry) list.scrollTop = entry.offsetTop - list.offsetTop - list.clientHeight / 3;
  if (shown !== "/") document.getElementById("viewer").scrollIntoView({ block: "nearest" });
});

addEventListener("popstate", () => {
  forgetTrail();
  showFilters();
  show();
});

document.addEventListener("click", (event) => {
  const control = event.target.closest("[data-go], [data-step], [data-export]");
  if (!control || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (control.dataset.export) return download(control.dataset.export, "studies.csv");
  if (control.dataset.step) return step(control.dataset.step);
  if (control.pathname !== shown) forgetTrail().previous.push(...(wasRead ? [shown] : []));
  go(control.href);
});

function showFilters() {
  const query = new URLSearchParams(location.search);
  for (const field of filters.querySelectorAll("[name]")) {
    const value = query.get(field.name) ?? field.options?.[0].value ?? "";
    field.value = field.type === "date" ? value.slice(0, 10) : value;
  }
}

function applyFilters() {
  if (!filters.checkValidity()) return;
  const query = new URLSearchParams([...new FormData(filters)].filter(([, value]) => value));
  if (query.has("since")) query.set("since", onDay(query.get("since"), "00:00"));
  history.replaceState(null, "", `?${query}`);
  forgetTrail();
  applySearch();
}

function applySearch() {
  headers["X-Search"] = encodeURIComponent(search.value.toWellFormed());
  remember("search", search.value);
  refresh();
}

filters.addEventListener("input", () => {
  clearTimeout(typingTimer);
  typingTimer = setTimeout(applyFilters, TYPING_MILLISECONDS);
});

arrive();
showFilters();
// The search is in no address, so it comes back with its study, as from the printable report.
if (shown === "/") remember("search", "");
else if ((search.value = recall("search") ?? "")) applySearch();
