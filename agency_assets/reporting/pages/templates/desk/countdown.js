// Keeps cards in their places, counts down, and reloads a page that shows live state unless someone is using it.
const loaded = Date.now();
const reloadSeconds = Number(document.querySelector("[data-reload]")?.dataset.reload);
let touched = loaded;
for (const event of ["pointermove", "pointerdown", "keydown", "scroll"]) addEventListener(event, () => (touched = Date.now()));
addEventListener("input", () => (touched = Infinity));

// A notice above the cards may come or go between two pages. The cards stay where they were on the screen all the same.
const cards = document.querySelector(".cards");
const cardsTop = () => cards.getBoundingClientRect().top;
const before = sessionStorage.getItem("cards");
// Where nothing was pressed and nothing can be, a new notice is better seen.
if (cards && before !== null && document.querySelector(".card button, [role=status]")) {
  history.scrollRestoration = "manual";
  const place = scrollY + cardsTop() - Number(before);
  document.body.style.minHeight = `${place + innerHeight}px`;
  scrollTo(0, place);
  if (place < 0) cards.before(Object.assign(document.createElement("div"), { style: `padding-top: ${-place}px` }));
}
document.body.classList.add("placed");
addEventListener("pagehide", () => (cards ? sessionStorage.setItem("cards", cardsTop()) : sessionStorage.removeItem("cards")));

setInterval(() => {
  for (const clock of document.querySelectorAll("[data-seconds]")) {
    const left = Math.ceil(clock.dataset.seconds - (Date.now() - loaded) / 1000);
    clock.textContent = left > 0 ? `${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")} left` : "Expired";
    if (left <= 0) for (const button of clock.closest("article").querySelectorAll("button")) button.disabled = true;
  }
  // A card must not change places under a finger.
  const isInUse = document.querySelector("details[open], .card button:enabled");
  if (Date.now() - touched > reloadSeconds * 1000 && !document.hidden && !isInUse) {
    touched = Infinity;
    const address = new URL(location);
    address.searchParams.delete("said");
    history.replaceState(null, "", address);
    location.reload();
  }
}, 1000);
