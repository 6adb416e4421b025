// Refreshes the page, except while someone is using it, so that the commit in an open approval form never
// changes while the approver is reading it.
const root = new URL(".", document.currentScript.src);
root.username = root.password = "";
const main = document.querySelector("main");
const stale = Object.assign(document.createElement("p"), {
  className: "notice bad", role: "alert", textContent: "The agent is not responding, so this page may be out of date.",
});

const inUse = () =>
  document.hidden || main.querySelector("details[open], #request-error, :focus-visible") || !getSelection().isCollapsed ||
  [...main.querySelectorAll("pre")].some((block) => block.scrollTop > 0);

async function refresh() {
  try {
    if (inUse()) return;
    const response = await fetch(root, { signal: AbortSignal.timeout(10000) });
    if (!response.ok) throw new Error(response.statusText);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = page.querySelector("main");
    if (inUse() || fresh.innerHTML === main.innerHTML) return;
    document.title = page.title;
    main.replaceChildren(...fresh.childNodes);
  } catch {
    main.prepend(stale);
  } finally {
    setTimeout(refresh, 2000);
  }
}
setTimeout(refresh, 2000);
