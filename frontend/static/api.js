// Calls to this node's API, as the signed-in person.

export class Problem extends Error {
  constructor(detail, status = 0) {
    super(detail);
    this.status = status;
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
  let response;
  try {
    response = await fetch(path, { ...options, method, headers, body });
  } catch {
    throw new Problem("The request did not reach the node. Check the connection and try again.");
  }
  if (response.ok) return response;
  const answer = await response.json().catch(() => ({}));
  if (answer.code === "unauthenticated") location.reload();
  throw new Problem(answer.detail ?? `The node answered ${response.status}.`, response.status);
}

/** As `send`, for an answer in JSON. */
export async function call(method, path, body) {
  const response = await send(method, path, body);
  return response.json().catch(() => ({}));
}

export function formOf(fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) {
    if (value?.file) form.append(name, value.file, value.path);
    else if (value || value === 0) form.append(name, value);
  }
  return form;
}
