// Keeps cards in their places, counts down, and keeps live pages up to date.
const all = (selector) => [...document.querySelectorAll(selector)];
let loaded = Date.now();
let touched = loaded;
let hasTyped = false;
for (const event of ["pointermove", "pointerdown", "keydown", "scroll"]) addEventListener(event, () => (touched = Date.now()));
addEventListener("input", (event) => (hasTyped ||= !event.target.closest(".controls")));

addEventListener("keydown", (event) => {
  const stop = document.querySelector(".controls[open]");
  if (event.key !== "Escape" || !stop) return;
  stop.open = false;
  stop.querySelector("summary").focus();
});
// A page that the browser kept for Back would show an old notice.
addEventListener("pageshow", (event) => event.persisted && location.reload());

// A notice above the cards may come or go. The cards stay where they were on the screen all the same.
const cardsTop = () => document.querySelector(".cards")?.getBoundingClientRect().top;
const spacer = document.createElement("div");
function putCardsAt(top) {
  history.scrollRestoration = "manual";
  const place = scrollY + cardsTop() - top;
  document.body.style.minHeight = `${place + innerHeight}px`;
  scrollTo(0, place);
  spacer.style.paddingTop = `${-place}px`;
  if (place < 0) document.querySelector(".cards").before(spacer);
}
const before = sessionStorage.getItem("cards");
// Where nothing was pressed and nothing can be, a new notice is better seen.
if (cardsTop() !== undefined && before !== null && document.querySelector(".card button, [role=status]")) putCardsAt(Number(before));
document.body.classList.add("placed");
addEventListener("pagehide", () => (cardsTop() === undefined ? sessionStorage.removeItem("cards") : sessionStorage.setItem("cards", cardsTop())));

// Only what differs is changed, so that a button keeps its focus.
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown.nodeName !== fresh.nodeName || !shown.attributes) return shown.replaceWith(fresh);
  for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) shown.setAttribute(name, value);
  const [old, now] = [[...shown.childNodes], [...fresh.childNodes]];
  if (old.length === now.length) old.forEach((child, place) => patch(child, now[place]));
  else shown.replaceChildren(...now);
}

let fetched = loaded;
async function update() {
  fetched = Date.now();
  const reply = await fetch(location.pathname).catch(() => null);
  const page = reply?.ok && new DOMParser().parseFromString(await reply.text(), "text/html");
  document.querySelector("#stale").hidden = Boolean(page);
  if (!page) return;
  for (const one of page.querySelectorAll("noscript")) one.remove();
  const top = document.querySelector(".card button") ? cardsTop() : undefined;
  spacer.remove();
  patch(document.querySelector("main"), page.querySelector("main"));
  document.title = page.title;
  loaded = Date.now();
  if (top !== undefined && cardsTop() !== undefined) putCardsAt(top);
}

const [updateSeconds, reloadSeconds] = ["update", "reload"].map((name) => Number(document.querySelector(`[data-${name}]`)?.dataset[name]));
setInterval(() => {
  for (const clock of all("[data-seconds]")) {
    const left = Math.ceil(clock.dataset.seconds - (Date.now() - loaded) / 1000);
    clock.textContent = left > 0 ? `${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")} left` : "expired";
    if (left <= 0) for (const button of clock.closest("article").querySelectorAll("button")) button.disabled = true;
  }
  if (document.hidden) return;
  const idleSeconds = (Date.now() - touched) / 1000;
  // Nothing may change under a finger that is on its way down.
  if (Date.now() - fetched > updateSeconds * 1000 && idleSeconds > 1) update();
  if (idleSeconds > reloadSeconds && !hasTyped && !document.querySelector("details[open]")) {
    touched = Infinity;
    location.reload();
  }
}, 1000);
