// What the reader has chosen is kept in the address, so that reloading, Back and a shared link bring it back.

import { byId } from "../common/page.js";

const controls = [];

export function recall(name) {
  return new URLSearchParams(location.search).get(name) ?? "";
}

/** A value that is empty or null is dropped. */
export function keep(values) {
  const address = new URL(location);
  for (const [name, value] of Object.entries(values)) {
    if ((value ?? "") === "") address.searchParams.delete(name);
    else address.searchParams.set(name, value);
  }
  if (address.href !== location.href) history.replaceState(null, "", address);
}

/** Keeps a control's value under its id, and calls `changed` once the reader has set another. */
export function bind(id, changed) {
  const control = byId(id);
  controls.push([control, control.value]);
  control.addEventListener("input", () => {
    keep({ [id]: control.value });
    changed();
  });
}

/** Gives the controls the values in the address. */
export function restore() {
  for (const [control, usual] of controls) {
    control.value = recall(control.id) || usual;
    if (control.selectedIndex < 0) control.value = usual;
  }
}
