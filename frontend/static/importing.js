// Imports chosen folders and zips, and reports what became of each file.

import { call, formOf, send } from "./api.js";
import { addLine, describe, onFiles, progress, stoppably, uploadEach } from "./files.js";
import { refresh } from "./regions.js";

const OUTCOMES = {
  added: "added",
  duplicate: "already here",
  conflict: "with conflicting labels",
  flagged: "that are also another patient's",
  held_out: "left out as test images",
  skipped: "skipped",
};

const [summary, notAdded, fullReport] = ["summary", "not-added", "full-report"].map((id) =>
  document.getElementById(id),
);
const problem = document.querySelector("#import [data-problem]");
const rules = JSON.parse(document.getElementById("import").dataset.rules);
const endsIn = (suffixes, path) => suffixes.some((suffix) => path.toLowerCase().endsWith(suffix));
const purpose = { validation_only: rules.validationOnly };
let queue = Promise.resolve();

onFiles((files) => (queue = queue.then(() => importAll(files))));

async function importAll(files) {
  const counts = {};
  const lines = [];
  function note({ path, status, detail }) {
    counts[status] = (counts[status] ?? 0) + 1;
    lines.push(`${path}: ${detail ?? "Added."}\n`);
    if (rules.noteworthy.includes(status)) addLine(notAdded, lines.at(-1));
    summary.textContent = `Importing: ${describe(counts, OUTCOMES)}`;
  }

  notAdded.replaceChildren();
  notAdded.hidden = problem.hidden = fullReport.hidden = true;
  summary.ariaBusy = "true";
  summary.textContent = "Sending…";
  const finished = await stoppably(async (signal) => {
    try {
      if (files.every(({ path }) => endsIn(rules.zipSuffixes, path))) {
        for (const zip of files) await follow("/api/data/zip", formOf({ file: zip, ...purpose }), signal, note);
      } else await importFiles(files, signal, note);
      return !signal.aborted;
    } catch (error) {
      problem.textContent = `${error.message} Whatever was added stays; importing again carries on.`;
      problem.hidden = signal.aborted;
    }
  });
  summary.textContent = `${finished ? "Finished" : "Stopped early"}: ${describe(counts, OUTCOMES)}.`;
  summary.ariaBusy = "false";
  URL.revokeObjectURL(fullReport.href);
  fullReport.href = URL.createObjectURL(new Blob(lines));
  fullReport.hidden = !lines.length;
  await refresh();
}

async function importFiles(files, signal, note) {
  const byPath = new Map(files.map((each) => [each.path.replaceAll("\\", "/"), each]));
  const form = formOf({ paths: new Blob([[...byPath.keys()].join("\n")]), ...purpose });
  for (const { file, path } of files) if (endsIn(rules.tableSuffixes, path)) form.append("tables", file, path);
  const plan = await send("POST", "/api/data/plan", form);
  const [steps, table] = [await plan.json(), plan.headers.get("X-Table")];
  steps.filter((step) => step.status).forEach(note);

  await uploadEach(steps.filter((step) => !step.status), signal, async ({ path, ...said }) => {
    try {
      note(await call("POST", "/api/data", formOf({ file: byPath.get(path), table, ...said, ...purpose })));
    } catch (error) {
      if (![413, 422].includes(error.status)) throw error;
      note({ path, status: "skipped", detail: error.message });
    }
  });
  const rest = `/api/data/tables/${table}?validation_only=${Boolean(rules.validationOnly)}`;
  if (table && !signal.aborted) await follow(rest, undefined, signal, note);
}

/** For the routes that answer with a line for each file, as they get to it. */
async function follow(address, form, signal, note) {
  const response = await send("POST", address, form, { signal });
  Object.assign(progress, { max: Number(response.headers.get("X-Files")) || 1, value: 0 });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let text = "", part; !(part = await reader.read()).done; ) {
    const lines = (text + part.value).split("\n");
    text = lines.pop();
    for (const outcome of lines.map((line) => JSON.parse(line))) {
      if (outcome.finished) return;
      note(outcome);
      progress.value += 1;
    }
  }
  throw new Error("The node stopped before the end.");
}
