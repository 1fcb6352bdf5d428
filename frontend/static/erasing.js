// Erasing a patient takes two steps: see what would go, and then confirm exactly that.

import { call } from "./api.js";
import { whileBusy } from "./forms.js";

const [find, erase, notes, erased] = ["find", "erase", "notes", "erased"].map((id) => document.getElementById(id));
const counted = (number, one, many) => `${number} ${number === 1 ? one : many}`;
let previewed;

function extent({ studies, unfiled_images }) {
  const files = studies.reduce((sum, study) => sum + study.files, unfiled_images);
  return `${counted(studies.length, "study", "studies")} and ${counted(files, "file", "files")}`;
}

function named() {
  const { patient, issuer, no_issuer, even_if_absent } = find.elements;
  const whose = no_issuer.checked ? "" : issuer.value.trim() || null;
  return { patient: patient.value, issuer: whose, even_if_absent: even_if_absent.checked };
}

function showPlan(plan) {
  const body = erase.querySelector("tbody");
  body.replaceChildren();
  for (const study of plan.studies) {
    const row = body.insertRow();
    const link = { href: `/studies/${study.id}`, target: "_blank", textContent: study.id.slice(0, 8) };
    row.insertCell().append(Object.assign(document.createElement("a"), link));
    for (const name of ["patient_id", "issuer", "patient_name", "accession_number", "taken_on"]) {
      row.insertCell().textContent = study[name] ?? "";
    }
    Object.assign(row.insertCell(), { className: "number", textContent: study.files });
  }
  notes.replaceChildren(...plan.notes.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
  erase.querySelector("button").textContent = `Erase ${extent(plan)}`;
  erase.hidden = false;
}

find.addEventListener("input", () => (erase.hidden = true));

find.addEventListener("submit", () => whileBusy(find, async () => {
  erase.hidden = erased.hidden = true;
  const asked = named();
  const plan = await call("POST", "/api/erasures/preview", asked);
  if (JSON.stringify(asked) !== JSON.stringify(named())) return; // Another id was typed meanwhile.
  previewed = { asked, plan };
  showPlan(plan);
}));

erase.addEventListener("submit", () => whileBusy(find, async () => {
  const { asked, plan } = previewed;
  if (!confirm(`Erase ${extent(plan)} of patient ${asked.patient}? This cannot be undone.`)) return;
  erase.hidden = true;
  const done = await call("POST", "/api/erasures", { ...asked, studies: plan.studies.map(({ id }) => id) });
  erased.textContent = [`Erased ${extent(done)}.`, ...done.notes.filter((note) => !plan.notes.includes(note))].join(" ");
  erased.hidden = false;
  erase.querySelector("tbody").replaceChildren();
  find.reset();
}));
