// What every page does.

import { announce, copySecret, submit } from "./forms.js";
import { adoptRegions, isRefreshing, refresh } from "./regions.js";
import { user } from "./session.js";

const LIVE_MILLISECONDS = 2000;

adoptRegions();

document.addEventListener("submit", (event) => {
  if (event.target.method === "get") return;
  event.preventDefault();
  if (event.target.dataset.api === "DELETE /api/session") sessionStorage.clear();
  if (event.target.dataset.api) submit(event.target);
});

document.addEventListener("click", (event) => {
  // By the second half of a double click, another button may have taken the first one's place.
  if (event.detail > 1 && event.target.closest("form[data-api] button")) event.preventDefault();
  if (event.target.matches("[data-copy]")) copySecret(event.target);
  if (event.target.matches("[data-print]")) print();
});

// Someone else may have signed in from another tab.
let shownUser = user();
const lookAgain = () => shownUser && !document.hidden && !isRefreshing() && refresh();
addEventListener("focus", lookAgain);
document.addEventListener("visibilitychange", lookAgain);
document.addEventListener("refreshed", () => {
  if (user() === shownUser) return;
  shownUser = user();
  announce(`${shownUser} is now signed in.`);
});

async function stayLive() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, LIVE_MILLISECONDS));
    if (document.querySelector("[data-live]")) await lookAgain();
  }
}

stayLive();
