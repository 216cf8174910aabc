// Keeps the page current by fetching its own address and patching in what differs, so focus,
// selection and scrolling stay. Every page also works without this script.

const refreshMillis = 2000;
const typingMillis = 150;
const timeoutMillis = 15000;

// patch makes the children of one node equal those of another.
function patch(shown, fresh) {
  const wanted = [...fresh.childNodes];
  wanted.forEach((node, i) => {
    const old = shown.childNodes[i];
    if (!old) shown.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (node.nodeType === Node.ELEMENT_NODE) patchElement(old, node);
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
  });
  while (shown.childNodes.length > wanted.length) shown.lastChild.remove();
}

function patchElement(old, fresh) {
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patch(old, fresh);
}

const relative = new Intl.RelativeTimeFormat("en");
const units = [["day", 86400], ["hour", 3600], ["minute", 60]];

function showAges(root) {
  for (const time of root.querySelectorAll("time")) {
    const age = (Date.now() - Date.parse(time.dateTime)) / 1000;
    const [unit, seconds] = units.find(([, seconds]) => age >= seconds) ?? [];
    const text = unit ? relative.format(-Math.floor(age / seconds), unit) : "just now";
    if (time.textContent !== text) time.textContent = text;
  }
}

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
  document.documentElement.classList.toggle("disconnected", !fresh);
  if (fresh) {
    showAges(fresh);
    patch(document.body, fresh.body);
    document.title = fresh.title;
  }
  refreshIn(refreshMillis);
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

function focusRow(step) {
  const links = [...document.querySelectorAll("tbody td:first-child a")];
  links[Math.max(0, links.indexOf(document.activeElement) + step)]?.focus();
}

let lastKey;
document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("input")) {
    if (key === "ArrowDown") focusRow(1);
    return;
  }
  if (lastKey === "g") {
    [...document.querySelectorAll("[data-key]")].find((link) => link.dataset.key === key)?.click();
  } else if (key === "/") {
    event.preventDefault();
    document.querySelector("input[type=search]")?.focus();
  } else if (key === "j" || key === "k") {
    focusRow(key === "j" ? 1 : -1);
  }
  lastKey = key;
});

showAges(document);
refreshIn(refreshMillis);
