// Searching, exporting and checking the audit log. What names a patient goes in a header, and in no URL.

import { call } from "./api.js";
import { download, onDay } from "./filtering.js";
import { whileBusy } from "./forms.js";
import { headers, refresh } from "./regions.js";

const element = (id) => document.getElementById(id);
const [search, verify, patient, study] = ["search", "verify", "patient", "study"].map(element);
const DAY_ENDS = { since: "00:00", until: "23:59:59.999" };

function show(address) {
  history.replaceState(null, "", address);
  return refresh();
}

function applySearch() {
  const query = new URLSearchParams([...new FormData(search)].filter(([, value]) => value.trim()));
  for (const [name, time] of Object.entries(DAY_ENDS)) {
    if (query.has(name)) query.set(name, onDay(query.get(name), time));
  }
  for (const [name, field] of [["X-Patient", patient], ["X-Study", study]]) {
    headers[name] = encodeURIComponent(field.value.trim().toWellFormed());
  }
  return show(`?${query}`);
}

search.addEventListener("submit", applySearch);

element("export").addEventListener("click", async () => {
  if (!search.reportValidity()) return;
  await applySearch();
  download(`/api/audit.csv${location.search}`, "audit.csv");
});

document.addEventListener("click", (event) => {
  if (event.target.id !== "older") return;
  event.preventDefault();
  show(event.target.href).then(() => search.scrollIntoView());
});

verify.addEventListener("submit", () => whileBusy(verify, async () => {
  element("whole").hidden = element("broken").hidden = true;
  const head = verify.elements.head.value.trim().toLowerCase();
  const answer = await call("POST", `/api/audit/verification${head && `?head=${head}`}`);
  element("alarm").textContent = answer.is_whole ? "That hash is not in this log" : "The audit log cannot be trusted";
  element("fault").textContent = answer.fault;
  element("verdict").textContent = answer.verdict;
  element("head").textContent = answer.head;
  element(answer.fault ? "broken" : "whole").hidden = false;
}));
