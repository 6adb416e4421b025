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
let title = document.title;

// Asking every element for its scroll position would lay the page out again after each change.
const scrolledElements = new WeakSet();
addEventListener("scroll", (event) => scrolledElements.add(event.target), { capture: true });

function element(tag, properties, ...children) {
  const created = Object.assign(document.createElement(tag), properties);
  created.append(...children);
  return created;
}

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    patchText(old, fresh.data);
    return;
  }
  if (old.dataset.subject && fresh.dataset.subject !== old.dataset.subject) {
    holdBack(old, fresh);
    return;
  }
  if (old.isEqualNode(fresh)) return;
  noticeOf(old)?.remove();
  patchAttributes(old, fresh);
  if (old instanceof HTMLTextAreaElement) return;
  const chosen = old instanceof HTMLSelectElement ? [...old.selectedOptions] : [];
  patchChildren(old, fresh);
  for (const option of chosen) option.selected = true; // a new option can arrive selected
}

// patchText replaces only the part that differs, so that a selection in the rest survives.
function patchText(node, text) {
  const old = node.data;
  if (old === text) return;
  const shorter = Math.min(old.length, text.length);
  let head = 0;
  let tail = 0;
  while (head < shorter && old[head] === text[head]) head++;
  while (head + tail < shorter && old.at(-1 - tail) === text.at(-1 - tail)) tail++;
  node.replaceData(head, old.length - head - tail, text.slice(head, text.length - tail));
}

// belongsToReader reports whether the server sets only an attribute's first value.
function belongsToReader(node, name) {
  if (name === "value") return node.matches("input:not([type=hidden], [type=checkbox], [type=radio], [type=submit], [readonly])");
  if (name === "tabindex") return node === document.activeElement; // removing it would take the focus away
  return ["open", "checked", "selected"].includes(name);
}

function patchAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === old.getAttribute(name) || belongsToReader(old, name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

const isKept = (node) => node instanceof Element && node.hasAttribute("data-keep");

// kindOf is equal for two nodes if one may be a version of the other. It reads attributes, because a form's fields shadow
// the form's properties of the same name.
function kindOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  if (node.hasAttribute("id")) return `${node.nodeName}#${node.getAttribute("id")}`;
  const choice = node.matches("option, [type=checkbox], [type=radio]") ? node.value : "";
  return [node.nodeName, node.classList[0], node.getAttribute("name"), node.getAttribute("action"), choice, isKept(node)].join(" ");
}

// CLUES tell siblings of one kind apart, the most reliable first: an ID inside them, their text, and then only their order.
const CLUES = [(node) => node.querySelector?.("[id]")?.getAttribute("id"), (node) => node.textContent, () => "any"];

// pair maps each fresh node to its old version, if it has one.
function pair(oldNodes, freshNodes) {
  const pairs = new Map();
  const unpaired = new Set(oldNodes);
  for (const clue of CLUES) {
    const keyOf = (node) => `${kindOf(node)}\n${clue(node)}`;
    const candidates = Map.groupBy([...unpaired].filter(clue), keyOf);
    for (const node of freshNodes) {
      if (pairs.has(node)) continue;
      const match = candidates.get(keyOf(node))?.shift();
      if (!match) continue;
      pairs.set(node, match);
      unpaired.delete(match);
    }
  }
  return { pairs, unpaired };
}

function patchChildren(old, fresh) {
  const freshNodes = [...fresh.childNodes];
  const { pairs, unpaired } = pair(old.childNodes, freshNodes);
  for (const node of unpaired) {
    if (!isKept(node)) node.remove();
  }

  let place = old.firstChild;
  for (const node of freshNodes) {
    const existing = pairs.get(node);
    // Text moves in place of an element, and anything moves in place of the element that has the focus.
    while (unpaired.has(place) || (existing instanceof Element && place instanceof Text)) place = place.nextSibling;
    if (!existing) old.insertBefore(node, place);
    else if (existing === place || existing.contains(document.activeElement)) place = existing.nextSibling;
    else move(existing, place);
    if (existing) patch(existing, node);
  }
}

// move puts a node before one of its siblings, or last, and restores the scrolling and the selection that this resets.
function move(node, before) {
  const elements = node instanceof Element ? [node, ...node.querySelectorAll("*")] : [];
  const scrolled = elements.filter((each) => scrolledElements.has(each)).map((each) => [each, each.scrollLeft, each.scrollTop]);
  const selection = getSelection();
  const { anchorNode, anchorOffset, focusNode, focusOffset } = selection;
  const isSelected = (node.contains(anchorNode) || node.contains(focusNode)) && !selection.isCollapsed;
  node.parentNode.insertBefore(node, before);
  for (const [each, left, top] of scrolled) each.scrollTo(left, top);
  if (isSelected) selection.setBaseAndExtent(anchorNode, anchorOffset, focusNode, focusOffset);
}

const noticeOf = (region) => (region.hasAttribute("data-subject") ? region.querySelector(":scope > .outdated") : null);

// holdBack leaves a region as the reader sees it, turns its buttons off, and offers the new content.
function holdBack(old, fresh) {
  let notice = noticeOf(old);
  if (!notice) {
    for (const inner of old.querySelectorAll(".outdated")) inner.remove();
    for (const button of old.querySelectorAll("button, input[type=submit]")) button.disabled = true;
    notice = element("p", { className: "notice warn row spread outdated", role: "alert" },
      element("span", {}, ""), element("button", { type: "button" }, "Show what is current"));
    old.prepend(notice);
  }
  patchText(notice.firstChild.firstChild, fresh.dataset.changed ?? old.dataset.changed ?? "This has changed since it was shown.");
  notice.lastChild.onclick = () => showCurrent(old, fresh);
}

// showCurrent patches a region that was held back, and takes the reader to the start of it.
function showCurrent(old, fresh) {
  noticeOf(old).remove();
  for (const each of [old, ...old.querySelectorAll("*")]) {
    each.removeAttribute("data-subject");
    if (scrolledElements.has(each)) each.scrollTo(0, 0);
  }
  patch(old, fresh);
  old.tabIndex = -1;
  old.focus();
}

// load returns the page, or the reason why there is none.
async function load() {
  let response, text;
  try {
    // The header asks for a 401 without a challenge. A challenge would hold the request at the browser's password prompt.
    const headers = { "X-Requested-With": "XMLHttpRequest" };
    response = await fetch(address, { headers, redirect: "manual", signal: AbortSignal.timeout(TIMEOUT_MS) });
    text = await response.text();
  } catch {
    return { problem: "The server is not responding." };
  }
  if (response.ok && text && text === shownText) return {};
  // Parsing a proxy's own page would report its inline styles as violations of this page's security policy.
  const page = new DOMParser().parseFromString(text.includes('<main id="content"') ? text : "", "text/html");
  if (response.ok && page.querySelector("main[data-live]")) return { page, text };
  // An authenticating proxy answers with a redirect, a refusal, or its own sign-in page.
  if (response.ok || response.type === "opaqueredirect" || response.status === 401) return { problem: "Your sign-in has expired.", link: "Sign in again" };
  if (response.status === 403) return { problem: "Your sign-in has expired, or no longer has access.", link: "Sign in again" };
  const cause = page.querySelector("main [role=alert]")?.textContent.trim().replace(/\.$/, "");
  return { problem: cause ? `The server reports an error: ${cause}.` : `The server answered with HTTP status ${response.status}.` };
}

function showProblem(problem, link) {
  const text = problem ? `${problem} This page is as of ${updatedAt.toLocaleTimeString()}, and may be out of date. ` : "";
  if (connection.firstChild?.data !== text) connection.replaceChildren(text, link ? element("a", { href: address }, link) : "");
  connection.hidden = !problem;
  main.classList.toggle("stale", Boolean(problem));
  document.title = problem ? `Out of date · ${title}` : title;
}

async function refresh() {
  const { page, text, problem, link } = await load();
  if (!problem) updatedAt = new Date();
  showProblem(problem, link);
  if (!page) return;
  patchChildren(main, page.querySelector("main"));
  shownText = text;
  if (title !== page.title) {
    title = page.title;
    document.title = title;
    document.getElementById("news").textContent = page.title; // for screen readers
  }
}

// The second click of a double click sends nothing, even if it lands on the page that the first one led to.
addEventListener("click", (event) => {
  const form = event.target.closest("button, input[type=submit]")?.form;
  if (event.detail > 1 && form?.matches("[method=post]")) event.preventDefault();
});

// A form is not sent again while its answer is awaited.
const submitted = new Set();
addEventListener("submit", (event) => {
  if (!event.target.matches("[method=post]")) return;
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
