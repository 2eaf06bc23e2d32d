// Keeps the page current by fetching it again. Every page also works without this script.
"use strict";

const INTERVAL_MS = 5000;

function show(fresh) {
  const main = document.querySelector("main");
  const focused = document.activeElement;
  for (const details of main.querySelectorAll("details[open]")) {
    fresh.getElementById(details.id)?.setAttribute("open", "");
  }
  const form = main.querySelector("form");
  if (form) {
    fresh.querySelector("form")?.replaceWith(form);
  }
  main.replaceWith(fresh.querySelector("main"));
  focused?.focus({ preventScroll: true });
}

async function refresh() {
  const isInUse = !getSelection().isCollapsed || document.activeElement?.matches("select, main a:focus-visible");
  if (!document.hidden) {
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(4 * INTERVAL_MS) });
      // A dashboard that was started anew has another token.
      if (response.status === 403) {
        throw new Error("refused");
      }
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      if (!isInUse) {
        show(fresh);
      }
      document.body.dataset.refresh = isInUse ? "held" : "live";
    } catch {
      document.body.dataset.refresh = "lost";
    }
  }
  setTimeout(refresh, INTERVAL_MS);
}

document.body.dataset.refresh = "live";
document.addEventListener("change", (event) => event.target.matches("select") && event.target.form.submit());
setTimeout(refresh, INTERVAL_MS);
