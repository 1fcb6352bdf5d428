// Calls to this node's API, as the signed-in person.

import { refresh } from "./regions.js";

const WORDS = {
  unauthenticated: "You were signed out.",
  csrf: "The sign-in has changed since this page was shown.",
};
export const NO_CONNECTION = "The connection to the node failed.";

class Problem extends Error {
  constructor(detail, status = 0, answer = {}) {
    super(detail);
    Object.assign(this, { status, answer });
  }
}

/** Sends FormData as a form and anything else as JSON. Throws a Problem on failure. */
export async function send(method, path, body, options = {}) {
  const token = document.querySelector("meta[name=csrf-token]").content;
  const headers = { ...options.headers, "X-CSRF-Token": token };
  if (!(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(path, { ...options, method, headers, body }).catch(() => null);
  if (!response) throw new Problem(NO_CONNECTION);
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  if (answer.code in WORDS) await refresh(); // It asks for a sign-in, or shows who has signed in.
  const detail = WORDS[answer.code] ?? answer.detail ?? `The node answered ${response.status}.`;
  throw new Problem(detail, response.status, answer);
}

/** As `send`, for an answer in JSON. */
export async function call(method, path, body, options) {
  const response = await send(method, path, body, options);
  const text = await response.text().catch(() => null);
  if (text === null) throw new Problem(NO_CONNECTION);
  return text ? JSON.parse(text) : {};
}

export function formOf(fields) {
  const form = new FormData();
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values].flat()) {
      if (value?.file) form.append(name, value.file, value.path);
      else if (value || value === 0) form.append(name, value);
    }
  }
  return form;
}
