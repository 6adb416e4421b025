// Keeps a server-rendered page current. It polls instead of holding a stream open, because a browser allows a site only six
// HTTP/1.1 connections for all of its tabs. The page is patched in place, so focus, selection, scrolling, open sections and
// typed text all survive. The package's documentation describes the attributes that a template can use.
"use strict";

const VISIBLE_INTERVAL_MS = 1500;
const HIDDEN_INTERVAL_MS = 15000;
const TIMEOUT_MS = 8000;

const main = document.querySelector("main");
const connection = document.getElementById("connection");
const address = new URL(main.dataset.live, location.origin + location.pathname); // fetch rejects a URL with credentials
let updatedAt = new Date();
let shownText = "";

function element(tag, properties, ...children) {
  const created = Object.assign(document.createElement(tag), properties);
  created.append(...children);
  return created;
}

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  if (old.dataset.subject && fresh.dataset.subject !== old.dataset.subject) {
    holdBack(old, fresh);
    return;
  }
  if (old.isEqualNode(fresh)) return;
  patchAttributes(old, fresh);
  if (old.tagName !== "TEXTAREA") patchChildren(old, fresh);
}

function patchAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

// patchChildren pairs children by ID, and those without one by their order among the children of the same tag and class.
function patchChildren(old, fresh) {
  const keyOf = (node) => (node.id ? `${node.nodeName}#${node.id}` : `${node.nodeName}.${node.classList?.[0]}`);
  const unpaired = Map.groupBy([...old.childNodes].filter((node) => !node.hasAttribute?.("data-keep")), keyOf);
  const pairs = [...fresh.childNodes].map((node) => [unpaired.get(keyOf(node))?.shift(), node]);
  for (const node of [...unpaired.values()].flat()) node.remove();

  let place = old.firstChild;
  for (const [existing, node] of pairs) {
    if (existing) patch(existing, node);
    while (place?.hasAttribute?.("data-keep")) place = place.nextSibling;
    // Moving an element would take its focus away, so text between two elements is moved instead.
    while (existing instanceof Element && place instanceof Text) place = place.nextSibling;
    if (existing === place) place = place.nextSibling;
    else old.insertBefore(existing ?? node, place);
  }
}

// holdBack leaves a region as the reader sees it, turns its controls off, and offers the new content.
function holdBack(old, fresh) {
  let notice = old.querySelector(":scope > .outdated");
  if (!notice) {
    old.querySelectorAll("button").forEach((button) => (button.disabled = true));
    const text = fresh.dataset.changed ?? old.dataset.changed ?? "This has changed since it was shown.";
    notice = element("p", { className: "notice warn row spread outdated", role: "alert" },
      element("span", {}, text), element("button", { type: "button" }, "Show what is current"));
    old.prepend(notice);
  }
  notice.lastChild.onclick = () => {
    old.replaceWith(fresh);
    fresh.tabIndex = -1;
    fresh.focus();
  };
}

// load returns the page, or the reason why there is none.
async function load() {
  const unresponsive = { problem: "The server is not responding." };
  let response, text;
  try {
    response = await fetch(address, { redirect: "manual", signal: AbortSignal.timeout(TIMEOUT_MS) });
    text = await response.text();
  } catch {
    return unresponsive;
  }
  if (text && text === shownText) return {};
  const page = new DOMParser().parseFromString(text, "text/html");
  if (response.ok && page.querySelector("main[data-live]")) return { page, text };
  // An authenticating proxy answers with a redirect, a refusal, or its own sign-in page.
  if (response.ok || response.type === "opaqueredirect" || response.status === 401) return { problem: "Your sign-in has expired.", link: "Sign in again" };
  if (response.status === 403) return { problem: "Your sign-in has expired, or no longer has access.", link: "Sign in again" };
  const cause = page.querySelector("main [role=alert]")?.textContent;
  return cause ? { problem: `The server reports an error: ${cause}.` } : unresponsive;
}

function showProblem(problem, link) {
  const text = problem ? `${problem} This page is as of ${updatedAt.toLocaleTimeString()}, and may be out of date. ` : "";
  if (connection.firstChild?.data !== text) connection.replaceChildren(text, link ? element("a", { href: address }, link) : "");
  connection.hidden = !problem;
  main.classList.toggle("stale", Boolean(problem));
}

async function refresh() {
  const { page, text, problem, link } = await load();
  if (!problem) updatedAt = new Date();
  showProblem(problem, link);
  if (!page) return;
  shownText = text;
  patchChildren(main, page.querySelector("main"));
  if (document.title !== page.title) {
    document.title = page.title;
    document.getElementById("news").textContent = page.title; // for screen readers
  }
}

// A second click, before the answer to the first has arrived, sends nothing.
const submitted = new Set();
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (submitted.has(event.target)) event.preventDefault();
  submitted.add(event.target);
  setTimeout(() => submitted.delete(event.target), TIMEOUT_MS);
});
addEventListener("pageshow", () => submitted.clear());

(async () => {
  let wake;
  document.addEventListener("visibilitychange", () => wake());
  for (;;) {
    await new Promise((resolve) => {
      wake = resolve;
      setTimeout(resolve, document.hidden ? HIDDEN_INTERVAL_MS : VISIBLE_INTERVAL_MS);
    });
    await refresh().catch((error) => {
      showProblem("The page could not be updated.", "Reload");
      reportError(error);
    });
  }
})();
