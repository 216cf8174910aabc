// Keeps the page current by fetching its own address and morphing into the answer, so focus,
// selection and scrolling stay. Every page also works without this script.

const refreshMillis = 2000;
const typingMillis = 150;
const timeoutMillis = 15000;
const scrollPixels = 80;

const relative = new Intl.RelativeTimeFormat("en");
const units = [["day", 86400], ["hour", 3600], ["minute", 60]];

function ageOf(time) {
  const ahead = (Date.parse(time.dateTime) - Date.now()) / 1000;
  const [unit, seconds] = units.find(([, seconds]) => Math.abs(ahead) >= seconds) ?? [];
  if (unit) return relative.format(Math.trunc(ahead / seconds), unit);
  return ahead > 2 ? "within a minute" : "just now";
}

function showAges(root) {
  for (const time of root.querySelectorAll("time")) {
    const age = ageOf(time);
    if (time.textContent !== age) time.textContent = age;
  }
}

// Idiomorph would pair the blanks between sections, and move the sections to make them fit.
function dropBlanks(root) {
  for (const parent of root.querySelectorAll("main, section")) {
    for (const node of [...parent.childNodes]) {
      if (node.nodeType === Node.TEXT_NODE && !node.data.trim()) node.remove();
    }
  }
}

// What the viewer has typed, and the mark that lets a row hold the focus, are not the server's.
const mayUpdate = (name, element) => name !== "tabindex" && !(name === "value" && element.type === "search");

let timer;
let latest = 0;

function refreshIn(millis) {
  clearTimeout(timer);
  timer = setTimeout(refresh, millis);
}

async function refresh() {
  if (document.hidden) return;
  const turn = ++latest;
  const fresh = await fetchPage().catch(() => null);
  if (turn !== latest) return;
  refreshIn(refreshMillis);
  document.documentElement.classList.toggle("disconnected", !fresh);
  if (!fresh) return showAges(document);
  showAges(fresh);
  dropBlanks(fresh);
  document.title = fresh.title;
  for (const part of ["header", "main"]) {
    Idiomorph.morph(document.querySelector(part), fresh.querySelector(part), { callbacks: { beforeAttributeUpdated: mayUpdate } });
  }
}

async function fetchPage() {
  // The origin has no user and password, which fetch would refuse.
  const response = await fetch(location.origin + location.pathname + location.search, { signal: AbortSignal.timeout(timeoutMillis) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return page.querySelector("main#main") && page;
}

document.addEventListener("visibilitychange", () => refreshIn(0));

// A search of the page that is shown answers as one types.
document.addEventListener("input", ({ target: { form } }) => {
  if (new URL(form.action).pathname !== location.pathname) return;
  history.replaceState(null, "", "?" + new URLSearchParams(new FormData(form)));
  latest++;
  refreshIn(typingMillis);
});

// moveBy goes to another row's first link, or to the row if it has none. With no rows it scrolls.
function moveBy(step) {
  const rows = [...document.querySelectorAll("tbody tr")].filter((row) => row.offsetParent);
  if (rows.length === 0) return scrollBy(0, step * scrollPixels);
  const row = rows[Math.max(0, rows.indexOf(document.activeElement.closest("tr")) + step)];
  if (!row) return;
  row.tabIndex = -1;
  (row.querySelector("a") ?? row).focus();
}

// A page with no search of its own leads to that for tasks.
function search() {
  const input = document.querySelector("input[type=search]");
  if (input) input.focus();
  else location.assign("tasks#q");
}

const follow = (selector) => document.querySelector(selector)?.click();
const actions = { "/": search, j: () => moveBy(1), k: () => moveBy(-1), n: () => follow("a[rel=next]"), p: () => follow("a[rel=prev]") };

let lastKey;
document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const tab = lastKey === "g" && document.querySelector(`[data-key="${CSS.escape(key)}"]`);
  const isTyping = target.matches("input");
  const action = isTyping ? { ArrowDown: actions.j, Escape: () => target.blur() }[key] : tab ? () => tab.click() : actions[key];
  lastKey = isTyping ? undefined : key;
  if (!action) return;
  event.preventDefault();
  action();
});

showAges(document);
dropBlanks(document);
if (location.hash === "#q") search();
refreshIn(refreshMillis);
