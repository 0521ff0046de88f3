const POLL_MILLISECONDS = 2000;

$("chain").addEventListener("change", showTimeline);
$("filters").addEventListener("input", () => { listEpisodes(); chooseEpisode(); });
$("list").addEventListener("change", chooseEpisode);
$("beside").addEventListener("change", () => openEpisodes(false));
$("step").addEventListener("input", showStep);
$("previous").addEventListener("click", () => move(-1));
$("next").addEventListener("click", () => move(1));
$("episodes").addEventListener("keydown", (event) => {
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!by || event.altKey || event.metaKey || event.target.matches("input, select:not(#list)")) return;
  event.preventDefault();
  move(by);
});

// The reader's place is kept: the open episode, and any part of the page that is being read or unfolded.
async function follow() {
  const began = performance.now();
  try {
    const isInUse = $("results").querySelector("details[open]") || $("results").contains(document.activeElement);
    if (!document.hidden && !isInUse && (await served("state")).state !== data.state) {
      data = await served("update");
      $("results").innerHTML = data.results;  // rendered and escaped by the server
      const chosen = $("list").value;
      readIndex();
      listEpisodes(episodes.get(chosen));
      listChains();
      if (!chosen) await chooseEpisode();
      if (!$("updates").querySelector("details[open]")) await showTimeline();
    }
    $("live").textContent = isInUse ? "paused while you read" : "live";
  } catch {
    $("live").textContent = "not connected";
  }
  setTimeout(follow, POLL_MILLISECONDS + 4 * (performance.now() - began));
}

readIndex();
listEpisodes();
listChains();
Promise.all([chooseEpisode(), showTimeline()]).then(() => { document.body.dataset.ready = "yes"; });
if (data.live) setTimeout(follow, POLL_MILLISECONDS);
