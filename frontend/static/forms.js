// Forms post to the same JSON API that programs use. They are described by attributes:
//   data-api="POST /api/users"  what to call      data-body     fixed JSON fields to add
//   data-confirm                what to ask first data-then     the page to go to afterwards
//   data-done                   what to announce  data-reset    empty the form afterwards
// Inside one, [data-problem] shows a failure, and [data-answer] the fields named by [data-show].

import { call } from "./api.js";
import { refresh } from "./regions.js";

const TOAST_MILLISECONDS = 6000;
let toastTimer;

export async function submit(form) {
  const { api, confirm: question, then, done, reset } = form.dataset;
  await whileBusy(form, async () => {
    if (question && !confirm(question)) return;
    const [method, path] = api.split(" ");
    const answer = await call(method, path, fieldsOf(form));
    if (then) return location.assign(then);
    if (reset !== undefined) form.reset();
    form.closest("[popover]")?.hidePopover();
    showAnswer(form, answer);
    await refresh();
    if (done) announce(done);
  });
}

/** Does a form's work once at a time, and shows its failure. */
export async function whileBusy(form, work) {
  if (form.ariaBusy === "true") return;
  const problem = form.querySelector("[data-problem]");
  if (problem) problem.hidden = true;
  form.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    if (error.status === 409) refresh(); // The page no longer shows what the node has.
    if (!problem) return announce(error.message, "error");
    problem.textContent = withLabels(form, error.message);
    problem.hidden = false;
  } finally {
    form.ariaBusy = "false";
  }
}

export async function copySecret(button) {
  const secret = button.parentElement.querySelector("code");
  getSelection().selectAllChildren(secret);
  try {
    await navigator.clipboard.writeText(secret.textContent);
    announce("Copied.");
  } catch {
    announce("Selected. Press Ctrl+C to copy it.");
  }
}

/** The API names a field as programs know it. */
function withLabels(form, message) {
  const label = (name) => form.elements[name]?.labels?.[0]?.firstChild.textContent.trim();
  return message.replace(/\b(\w+):/g, (whole, name) => (label(name) ? `${label(name)}:` : whole));
}

function fieldsOf(form) {
  const fields = JSON.parse(form.dataset.body ?? "{}");
  for (const input of form.querySelectorAll("[name]")) {
    if (input.type === "checkbox") fields[input.name] = input.checked;
    else if (input.type !== "number") fields[input.name] = input.value;
    else if (input.value !== "") fields[input.name] = input.valueAsNumber;
  }
  return fields;
}

function showAnswer(form, answer) {
  for (const slot of form.querySelectorAll("[data-show]")) {
    slot.textContent = answer[slot.dataset.show] ?? "";
    slot.closest("[data-answer]").hidden = false;
  }
}

export function announce(message, tone = "") {
  const toast = document.getElementById("toast");
  toast.className = tone;
  toast.textContent = message;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => toast.replaceChildren(), TOAST_MILLISECONDS);
}
