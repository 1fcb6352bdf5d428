// Imports chosen folders and zips, and reports what became of each file.

import { call, formOf, NO_CONNECTION, send } from "./api.js";
import { addLine, describe, named, onFiles, progress, stoppably, uploadEach } from "./files.js";
import { refresh } from "./regions.js";
import { showUnsaved } from "./unsaved.js";

const OUTCOMES = {
  added: "added",
  duplicate: "already here",
  corrected: "corrected",
  conflict: "with conflicting labels",
  flagged: "that are also another patient's",
  held_out: "left out as test images",
  skipped: "skipped",
};

const [summary, notAdded, fullReport] = ["summary", "not-added", "full-report"].map((id) =>
  document.getElementById(id),
);
const rules = JSON.parse(document.getElementById("import").dataset.rules);
const correcting = document.getElementById("correct");
const ofKind = (files, kind) => files.filter(({ path }) => new RegExp(rules.names[kind], "i").test(path));
const purpose = { validation_only: Boolean(rules.validationOnly) };
const lines = [];
let queue = Promise.resolve();

onFiles((files) => {
  enqueue(files, correcting.checked);
  correcting.checked = false; // It is asked for anew each time.
});

function enqueue(files, correct) {
  queue = queue.then(() => importAll(files, correct));
}

async function importAll(files, correct) {
  const counts = {};
  const noted = new Set();
  function note({ path, status, detail, warning }) {
    counts[status] = (counts[status] ?? 0) + 1;
    noted.add(path);
    lines.push(`${path}: ${detail ?? "Added."}${warning ? ` Warning: ${warning}` : ""}\n`);
    if (warning || rules.noteworthy.includes(status)) addLine(notAdded, lines.at(-1));
    summary.textContent = `Importing: ${describe(counts, OUTCOMES)}`;
  }

  if (!notAdded.hidden) notAdded.append(document.createElement("hr"));
  summary.ariaBusy = "true";
  summary.textContent = "Sending…";
  const finished = await stoppably(async (signal) => {
    const hasOnlyZips = ofKind(files, "zip").length && !ofKind(files, "image").length;
    try {
      await (hasOnlyZips ? importZips : importFiles)(files, correct, signal, note);
      return !signal.aborted;
    } catch (error) {
      if (signal.aborted) return false;
      const left = named(files.filter(({ path }) => !noted.has(path)));
      const actions = { "Send again": () => enqueue(files, correct), Dismiss() {} };
      showUnsaved(files, `Not imported: ${left}. ${error.message} Whatever was added stays.`, actions);
    }
  });
  summary.textContent = `${finished ? "Finished" : "Stopped early"}: ${describe(counts, OUTCOMES)}.`;
  summary.ariaBusy = "false";
  URL.revokeObjectURL(fullReport.href);
  fullReport.href = URL.createObjectURL(new Blob(lines));
  fullReport.hidden = !lines.length;
  await refresh();
}

/** A file that the node refuses spoils only itself. */
function skipping(files, note) {
  return (error) => {
    if (![413, 422].includes(error.status)) throw error;
    for (const { path } of files) note({ path, status: "skipped", detail: error.message });
  };
}

async function importZips(files, correct, signal, note) {
  // They go together, since a table in or beside any of them may name another's images.
  const zips = ofKind(files, "zip");
  const form = formOf({ file: zips, tables: ofKind(files, "table"), correct, ...purpose });
  await follow("/api/data/zip", form, signal, note).catch(skipping(zips, note));
}

async function importFiles(files, correct, signal, note) {
  const byPath = new Map(files.map((each) => [each.path.replaceAll("\\", "/"), each]));
  const paths = new Blob([[...byPath.keys()].join("\n")]);
  const plan = await send("POST", "/api/data/plan", formOf({ paths, tables: ofKind(files, "table"), ...purpose }));
  const [steps, table] = [await plan.json().catch(connectionFailed), plan.headers.get("X-Table")];
  const terms = { ...purpose, ...(correct && { corrects_before: plan.headers.get("X-Began") }) };
  const upload = ({ path, ...said }) =>
    call("POST", "/api/data", formOf({ file: byPath.get(path), table, ...said, ...terms })).then(
      note,
      skipping([{ path }], note),
    );
  const testImages = steps.filter((step) => step.status === "held_out");

  steps.filter((step) => step.status && step.status !== "held_out").forEach(note);
  await uploadEach(steps.filter((step) => !step.status), signal, upload);
  // The node keeps none of these, but takes any copy that it has out of training.
  await uploadEach(testImages.map(({ path }) => ({ path, held_out: true })), signal, upload);
  if (table && !signal.aborted) {
    await follow(`/api/data/tables/${table}?${new URLSearchParams(terms)}`, undefined, signal, note);
  }
}

function connectionFailed() {
  throw new Error(NO_CONNECTION);
}

/** For the routes that answer with a line for each file, as they get to it. */
async function follow(address, form, signal, note) {
  const response = await send("POST", address, form, { signal });
  Object.assign(progress, { max: Number(response.headers.get("X-Files")) || 1, value: 0 });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let text = "", part; !(part = await reader.read().catch(connectionFailed)).done; ) {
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
