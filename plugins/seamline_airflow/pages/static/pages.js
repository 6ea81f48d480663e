// The pages work without this. It follows Airflow's theme, leaves its frame, and keeps Today current.
const REFRESH_MILLISECONDS = 60_000;

function followTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "system";
}
followTheme();
addEventListener("storage", followTheme);

addEventListener("click", (event) => {
  const link = event.target.closest("a.airflow");
  if (link && parent !== window && !event.ctrlKey && !event.metaKey) {
    // Airflow's own pages belong in its window, not inside this frame: hand the address to its router.
    event.preventDefault();
    parent.history.pushState(null, "", link.href);
    parent.dispatchEvent(new PopStateEvent("popstate"));
  }
  const arc = event.target.closest(".person a");
  const evidence = arc && document.querySelector(arc.getAttribute("href"));
  for (let each = evidence; each; each = each.parentElement.closest("details")) each.open = true;
});

setInterval(() => {
  const isReading = !getSelection().isCollapsed;
  if (document.querySelector("[data-refresh]") && !document.hidden && !isReading) location.reload();
}, REFRESH_MILLISECONDS);
