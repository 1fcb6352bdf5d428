// Zoom, pan, window and level, inversion and the heat map's opacity. They change only the view.

import { wantDetail } from "./detail.js";

const ZOOM_STEP = 1.25;
const MAX_ZOOM = 16;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const element = (id) => document.getElementById(id);
const [lightbox, width, level, opacity, invert, heat] = [
  "film", "window", "level", "opacity", "invert", "heat",
].map(element);
const pressed = (button) => button.ariaPressed === "true";
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const pointers = new Map();
let view = { zoom: 1, x: 0, y: 0 };

function draw() {
  const reach = view.zoom / 2;
  view.x = clamp(view.x, -reach * lightbox.clientWidth, reach * lightbox.clientWidth);
  view.y = clamp(view.y, -reach * lightbox.clientHeight, reach * lightbox.clientHeight);
  lightbox.style.setProperty("--view", `translate(${view.x}px, ${view.y}px) scale(${view.zoom})`);
  lightbox.style.setProperty("--opacity", pressed(heat) ? opacity.value / 100 : 0);

  wantDetail(view.zoom);

  // The level maps to mid-grey, and half a window either side of it to black and white.
  const slope = ((pressed(invert) ? -1 : 1) * 255) / width.value;
  for (const channel of document.querySelectorAll("#tone [type=linear]")) {
    channel.setAttribute("slope", slope);
    channel.setAttribute("intercept", 0.5 - (slope * level.value) / 255);
  }
}

/** The heat map's settings are the reader's preference, and outlast the study. */
function reset() {
  view = { zoom: 1, x: 0, y: 0 };
  for (const slider of [width, level]) slider.value = slider.defaultValue;
  invert.ariaPressed = "false";
  draw();
  showState();
}

/** Keeps the place under the pointer still; without a pointer, the middle. */
function zoomBy(factor, pointer) {
  const box = lightbox.getBoundingClientRect();
  const x = pointer ? pointer.clientX - box.left - box.width / 2 : 0;
  const y = pointer ? pointer.clientY - box.top - box.height / 2 : 0;
  const zoom = clamp(view.zoom * factor, 1, MAX_ZOOM);
  const ratio = zoom / view.zoom;
  view = { zoom, x: x + (view.x - x) * ratio, y: y + (view.y - y) * ratio };
  if (zoom === 1) view.x = view.y = 0;
  draw();
}

function drag(across, down, toning) {
  if (toning) {
    width.valueAsNumber += across;
    level.valueAsNumber += down / 2;
  } else {
    view.x += across;
    view.y += down;
  }
  draw();
}

/** Of the image on show: "none", "loading", "failed" or "shown". */
export function filmState() {
  const film = lightbox.querySelector(".frame:not([hidden]) .film");
  if (!film) return "none";
  return !film.complete ? "loading" : film.naturalWidth ? "shown" : "failed";
}

const showState = () => (element("viewer").dataset.film = filmState());

function loadAgain() {
  for (const image of lightbox.querySelectorAll(".film, .heat")) {
    if (image.complete && !image.naturalWidth) image.src = image.src;
  }
  showState();
}

/** True if the key was an arrow that the viewer took. */
export function moveWithArrow(event) {
  const direction = ARROWS[event.key];
  if (!direction || event.target.matches("input") || !lightbox.querySelector(".film")) return false;
  const [across, down] = direction.map((sign) => sign * (event.shiftKey ? 10 : -40));
  drag(across, down, event.shiftKey);
  return true;
}

lightbox.addEventListener("pointerdown", (event) => {
  if (!event.target.matches(".film, .heat")) return;
  lightbox.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, event);
});

lightbox.addEventListener("pointermove", (event) => {
  const last = pointers.get(event.pointerId);
  if (!last) return;
  pointers.set(event.pointerId, event);
  const other = [...pointers.values()].find((pointer) => pointer !== event);
  const apart = (from) => Math.hypot(from.clientX - other.clientX, from.clientY - other.clientY) || 1;
  if (other) zoomBy(apart(event) / apart(last), other);
  else drag(event.clientX - last.clientX, event.clientY - last.clientY, event.shiftKey || event.buttons === 2);
});

lightbox.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
lightbox.addEventListener("contextmenu", (event) => event.preventDefault());
lightbox.addEventListener("dblclick", reset);

lightbox.addEventListener("wheel", (event) => {
  if (!lightbox.querySelector(".film")) return;
  event.preventDefault();
  zoomBy(ZOOM_STEP ** clamp(-event.deltaY / 100, -1, 1), event);
}, { passive: false });

for (const button of [invert, heat]) {
  button.addEventListener("click", () => {
    button.ariaPressed = String(!pressed(button));
    draw();
  });
}

lightbox.addEventListener("click", ({ target }) => {
  const choices = [...lightbox.querySelectorAll("[aria-controls]")];
  const next = choices[(choices.findIndex(pressed) + 1) % choices.length];
  const chosen = target.id === "next-image" ? next : target;
  if (!choices.includes(chosen)) return;
  for (const choice of choices) {
    choice.ariaPressed = String(choice === chosen);
    element(choice.getAttribute("aria-controls")).hidden = choice !== chosen;
  }
  reset();
});

element("zoom-in").addEventListener("click", () => zoomBy(ZOOM_STEP));
element("zoom-out").addEventListener("click", () => zoomBy(1 / ZOOM_STEP));
element("reset").addEventListener("click", reset);
element("viewer").addEventListener("input", draw);
element("load-again").addEventListener("click", loadAgain);
for (const outcome of ["load", "error"]) lightbox.addEventListener(outcome, showState, true);
lightbox.addEventListener("load", () => wantDetail(view.zoom), true);
document.addEventListener("refreshed", showState);
document.addEventListener("studychange", reset);
reset();
