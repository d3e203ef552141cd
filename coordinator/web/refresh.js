// Fetches the page again and swaps in its <main>, for as long as the server marks it as live.
const offline = document.getElementById("offline");
let shown = document.querySelector("main").outerHTML;

async function refresh() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
    if (response.status === 401) return location.reload();
    const text = (await response.text()).replace(/<style.*?<\/style>/s, "");
    const fresh = new DOMParser().parseFromString(text, "text/html").querySelector("main");
    if (fresh.outerHTML !== shown) {
      shown = fresh.outerHTML;
      const scrolled = [...document.querySelectorAll("div.card")].map((card) => card.scrollLeft);
      const ticked = [...document.querySelectorAll(":checked")].map((box) => box.value);
      fresh.querySelectorAll("[type=checkbox]").forEach((box) => (box.checked = ticked.includes(box.value)));
      document.querySelector("main").replaceWith(fresh);
      fresh.querySelectorAll("div.card").forEach((card, place) => (card.scrollLeft = scrolled[place] ?? 0));
    }
    offline.hidden = true;
  } catch {
    offline.hidden = false;
  }
}

function keepFresh() {
  const seconds = document.querySelector("main").dataset.refresh;
  if (!seconds) return;
  setTimeout(async () => {
    // Swapping would drop a selection, such as an ID that someone is about to copy.
    if (!document.hidden && getSelection().isCollapsed) await refresh();
    keepFresh();
  }, seconds * 1000);
}

keepFresh();
