// What the worklist and the audit log share: filtering by day, and exporting what matches.

import { send } from "./api.js";
import { announce } from "./forms.js";
import { headers } from "./regions.js";

/** The pages show local times, so days are local too. */
export function onDay(day, time) {
  const east = -new Date(`${day}T${time}`).getTimezoneOffset();
  const [hours, minutes] = [Math.abs(east) / 60, Math.abs(east) % 60].map((n) => `${Math.floor(n)}`.padStart(2, "0"));
  return `${day}T${time}${east < 0 ? "-" : "+"}${hours}:${minutes}`;
}

export async function download(address, name) {
  try {
    const table = await (await send("GET", address, undefined, { headers })).blob();
    const link = Object.assign(document.createElement("a"), { download: name });
    link.href = URL.createObjectURL(table);
    link.click();
    URL.revokeObjectURL(link.href);
  } catch (error) {
    announce(error.status === undefined ? "The download was cut short." : error.message, "error");
  }
}
