// The server renders all HTML. Elements marked data-region are replaced by their fresh copies.

const TIME_FORMAT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const PATIENCE_MILLISECONDS = 20_000;

// What the server last sent for each region, so that an unchanged one keeps its half-filled form.
const rendered = new Map();
const waiting = [];
let latestRequest = 0;
let latestAnswer = 0;

/** Sent with each refresh, for what may not go in a URL. */
export const headers = {};

export function adoptRegions() {
  for (const region of document.querySelectorAll("[data-region]")) {
    rendered.set(region.id, region.innerHTML);
  }
  showLocalTimes(document);
}

export const isRefreshing = () => latestAnswer !== latestRequest;

/** Announces "refreshed" on the document once the page shows the current address. */
export async function refresh() {
  const request = ++latestRequest;
  const options = { headers, signal: AbortSignal.timeout(PATIENCE_MILLISECONDS) };
  const response = await fetch(location.href, options).catch(() => null);
  const html = await response?.text().catch(() => null);
  if (request !== latestRequest) return settled();
  latestAnswer = request;
  show(response, html);
  for (const resolve of waiting.splice(0)) resolve();
}

/** An overtaken request's caller waits for the newest one. */
const settled = () => (isRefreshing() ? new Promise((resolve) => waiting.push(resolve)) : undefined);

function show(response, html) {
  const failed = !html || response.status >= 500;
  document.getElementById("offline").hidden = !failed;
  if (failed) return;
  // A page that may hold unsaved work is never left, but asks for the sign-in itself.
  const signIn = document.getElementById("sign-in-again");
  const isSignedOut = response.redirected && new URL(response.url).pathname === "/sign-in";
  if (signIn) signIn.hidden = !isSignedOut;
  if (signIn && isSignedOut) return;

  const page = new DOMParser().parseFromString(html, "text/html");
  const regions = [...page.querySelectorAll("[data-region]")];
  const isSamePage = response.ok || regions.some((region) => region.closest("main"));
  if (response.redirected || !isSamePage) return location.reload();
  const token = "meta[name=csrf-token]";
  document.querySelector(token).content = page.querySelector(token).content;
  for (const fresh of regions) {
    if (rendered.get(fresh.id) !== fresh.innerHTML) replace(fresh);
  }
  document.dispatchEvent(new Event("refreshed"));
}

function replace(fresh) {
  const region = document.getElementById(fresh.id);
  if (!region) return;
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  rendered.set(fresh.id, fresh.innerHTML);
  // A browser goes on fetching an image that has left the page, unless it is told not to.
  for (const image of region.querySelectorAll("img")) image.removeAttribute("src");
  region.replaceChildren(...fresh.childNodes);
  showLocalTimes(region);
  if (focused) {
    region.tabIndex = -1;
    (document.getElementById(focused.id) ?? region).focus({ preventScroll: true });
  }
}

function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time.textContent = TIME_FORMAT.format(new Date(time.dateTime));
  }
}
