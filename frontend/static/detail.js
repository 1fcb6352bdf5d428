// The viewer opens a film's preview. This fetches the whole film once the screen could show more.

import { send } from "./api.js";
import { announce } from "./forms.js";

const PREVIEW_SIDE = 700; // A smaller picture is the whole film.
const LINGER_MILLISECONDS = 700;

const lightbox = document.getElementById("film");
const note = document.getElementById("detail-loading");
let requests = new AbortController();
let prepared;
let timer;

/** A reader who only passes a study is spared the whole film; one who zooms gets it at once. */
export function wantDetail(zoom) {
  clearTimeout(timer);
  timer = setTimeout(loadWhole, zoom > 1 ? 0 : LINGER_MILLISECONDS, zoom);
}

async function loadWhole(zoom) {
  const film = lightbox.querySelector(".frame:not([hidden]) .film[data-whole]");
  if (!film || Math.min(film.naturalWidth, film.naturalHeight) < PREVIEW_SIDE) return;
  const fit = Math.min(film.clientWidth / film.naturalWidth, film.clientHeight / film.naturalHeight);
  if (zoom === 1 && fit * devicePixelRatio <= 1) return;
  const [address, { signal }] = [film.dataset.whole, requests];
  delete film.dataset.whole;
  note.hidden = false;
  try {
    const whole = new Image();
    whole.src = URL.createObjectURL(await (await send("GET", address, undefined, { signal })).blob());
    signal.addEventListener("abort", () => URL.revokeObjectURL(whole.src));
    await whole.decode();
    film.src = whole.src;
  } catch {
    if (signal.aborted) film.dataset.whole = address; // The next study may fail to open.
    else announce("Full detail could not be loaded. Open the study again to retry.", "error");
  }
  if (!signal.aborted) note.hidden = true;
}

/** Once this study is on screen, the node draws the next one's preview. */
function prepareNext() {
  const { next } = document.querySelector("#neighbours > *").dataset;
  const isLoading = [...lightbox.querySelectorAll("img")].some((image) => !image.complete);
  if (!next || next === prepared || isLoading) return;
  prepared = next;
  send("POST", `/api${next}/preview`, undefined, { signal: requests.signal }).catch(() => {});
}

// The node drops whatever is no longer waited for.
document.addEventListener("studyleave", () => {
  clearTimeout(timer);
  requests.abort();
  requests = new AbortController();
  note.hidden = true;
});

lightbox.addEventListener("load", prepareNext, true);
document.addEventListener("refreshed", prepareNext);
prepareNext();
