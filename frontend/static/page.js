// What every page does.

import { copySecret, submit } from "./forms.js";
import { adoptRegions, refresh } from "./regions.js";

const LIVE_MILLISECONDS = 2000;

adoptRegions();

document.addEventListener("submit", (event) => {
  if (event.target.method === "get") return;
  event.preventDefault();
  if (event.target.dataset.api) submit(event.target);
});

document.addEventListener("click", (event) => {
  if (event.target.matches("[data-copy]")) copySecret(event.target);
  if (event.target.matches("[data-print]")) print();
});

async function stayLive() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, LIVE_MILLISECONDS));
    if (!document.hidden && document.querySelector("[data-live]")) await refresh();
  }
}

stayLive();
