// Counts down, and reloads a page that shows live state unless someone is using it.
const loaded = Date.now();
const reloadSeconds = Number(document.querySelector("[data-reload]")?.dataset.reload);
let touched = loaded;
for (const event of ["pointermove", "pointerdown", "keydown", "scroll"]) addEventListener(event, () => (touched = Date.now()));
addEventListener("input", () => (touched = Infinity));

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
