// Keeps the overview live. The server renders everything; this only swaps the regions that changed.
"use strict";

const served = new Map(); // each region as the server last rendered it
const changes = new Map(); // each plan, by its URL

async function load(url) {
  const response = await fetch(new URL(url, location.origin + location.pathname)); // fetch rejects a URL with credentials
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { page, ok: response.ok };
}

// swap replaces a region, and keeps what the user has opened, typed and focused.
function swap(old, fresh) {
  const focused = old.contains(document.activeElement) && document.activeElement.id;
  const counterpart = (element) => fresh.querySelector("#" + CSS.escape(element.id)) ?? {};
  old.querySelectorAll("details[id][open]").forEach((details) => (counterpart(details).open = true));
  old.querySelectorAll("input[id]").forEach((input) => (counterpart(input).value = input.value));
  old.replaceWith(fresh);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

async function showChanges() {
  const place = document.querySelector("[data-changes]:not([data-shown])");
  if (!place) return;
  const url = place.dataset.changes;
  place.dataset.shown = "";
  place.prepend(Object.assign(document.createElement("p"), { className: "muted", textContent: "Computing the plan…" }));
  if (!changes.has(url)) changes.set(url, load(url));
  const found = (await changes.get(url).catch(() => null))?.page.getElementById("changes");
  if (found) place.replaceChildren(found.cloneNode(true));
  else place.firstChild.remove();
}

async function refresh() {
  const { page, ok } = await load(location.search || "./").catch(() => ({}));
  document.getElementById("offline").hidden = Boolean(ok);
  if (!ok) return;
  for (const fresh of page.querySelectorAll("[data-live]")) {
    if (served.get(fresh.id) === fresh.outerHTML) continue;
    served.set(fresh.id, fresh.outerHTML);
    swap(document.getElementById(fresh.id), fresh);
  }
  if (document.title !== page.title) {
    document.title = page.title;
    document.getElementById("news").textContent = page.title; // for screen readers
  }
  showChanges();
}

const run = document.getElementById("run");
if (run) {
  document.querySelectorAll("[data-live]").forEach((region) => served.set(region.id, region.outerHTML));
  showChanges();
  // Events only mark the page stale, so a burst of them costs one request. The page also refreshes every
  // five seconds, because some states change without an event.
  let refreshedAt = Date.now();
  const events = new EventSource(new URL(run.dataset.events, location.origin + location.pathname));
  events.onmessage = events.onopen = events.onerror = () => (refreshedAt = 0);
  (async () => {
    for (;;) {
      await new Promise((resolve) => setTimeout(resolve, 400));
      if (Date.now() - refreshedAt < 5000) continue;
      refreshedAt = Date.now();
      await refresh();
    }
  })();
}
