// Sends chosen or dropped X-rays for reading, and opens the most urgent of them.

import { call, formOf } from "./api.js";
import { addLine, describe, onFiles, stoppably, uploadEach } from "./files.js";
import { refresh } from "./regions.js";
import { go } from "./worklist.js";

const OUTCOMES = {
  pneumonia: "with pneumonia detected",
  not_scored: "not scored",
  normal: "with no pneumonia detected",
  hidden: "scored in shadow mode",
  other_view: "further views",
  failed: "not read",
};
const REFRESH_MILLISECONDS = 2000;

const { maxBytes, tooLarge } = document.getElementById("upload").dataset;
const status = document.getElementById("upload-status");
const refusals = document.getElementById("refusals");
let queue = Promise.resolve();

onFiles((files) => (queue = queue.then(() => readAll(files))));

async function readAll(films) {
  const counts = {};
  let done = 0;
  let first = { priority: -Infinity };
  refusals.replaceChildren();
  refusals.hidden = true;
  status.textContent = "Reading…";
  status.ariaBusy = "true";
  await go(`/${location.search}`);

  const refresher = setInterval(refresh, REFRESH_MILLISECONDS);
  await stoppably((signal) =>
    uploadEach(films, signal, async (film) => {
      const { outcome, detail, study, priority } = await read(film, films.length > 1);
      if (detail) addLine(refusals, `${film.path} was not read. ${detail}`);
      if (study && priority > first.priority) first = { study, priority };
      counts[outcome] = (counts[outcome] ?? 0) + 1;
      status.textContent = `Read ${++done} of ${films.length}…`;
    }),
  ).catch((error) => addLine(refusals, error.message));
  clearInterval(refresher);

  const left = done < films.length ? ` ${films.length - done} more were not sent.` : "";
  status.textContent = `Finished: ${describe(counts, OUTCOMES)}.${left}`;
  status.ariaBusy = "false";
  // A study that the reader has opened meanwhile stays, so that no key lands on another patient.
  await (first.study && location.pathname === "/" ? go(`/studies/${first.study}${location.search}`) : refresh());
}

async function read(film, amongOthers) {
  if (film.file.size > Number(maxBytes)) return { outcome: "failed", detail: tooLarge };
  return call("POST", "/api/uploads", formOf({ file: film, among_others: amongOthers }));
}
