// Keeps an annotator's work while the server is stopped. Label Studio's editor never recovers from
// a failed request, so each one is held here instead, and sent when the server answers again.
(() => {
  const send = window.fetch.bind(window);
  const notice = document.getElementById("alearn-not-saving");
  const api = `${APP_SETTINGS.hostname}/api`;
  const keptPrefix = `alearn-draft:${APP_SETTINGS.user.id}:`;
  const held = new Map(); // by method and URL, in the order in which they were first made
  const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

  // Returns null if the server was not reached. A proxy in front of it says so with a 502 or 503.
  async function attempt(url, options) {
    try {
      const response = await send(url, options);
      return [502, 503].includes(response.status) ? null : response;
    } catch (error) {
      if (error.name !== "TypeError") throw error;
      return null;
    }
  }

  // A repeated request replaces the held one, so that one draft or annotation is made, not several.
  function hold(url, options) {
    notice.hidden = false;
    const key = `${options.method} ${url}`;
    const callers = held.get(key)?.callers ?? [];
    held.set(key, { url, options: { ...options, signal: null }, callers });
    return new Promise((resolve) => callers.push(resolve));
  }

  async function sendHeld() {
    while (held.size) {
      const [[key, request]] = held;
      const callers = [...request.callers];
      const response = await attempt(request.url, request.options);
      if (!response) return false;
      request.callers.splice(0, callers.length);
      if (request.callers.length && request.options.method !== "PATCH") {
        callers.push(...request.callers.splice(0)); // sending it again would make a second one
      }
      if (!request.callers.length) held.delete(key);
      // The server had stored this annotation before it stopped, and only its answer was lost.
      if (response.status === 409) location.reload();
      for (const answer of callers) answer(response.clone());
    }
    return true;
  }

  async function watch() {
    for (;;) {
      const isUp = await attempt(`${APP_SETTINGS.hostname}/health/`, { cache: "no-store" });
      notice.hidden = Boolean(isUp) && (await sendHeld());
      await pause(1000);
    }
  }

  // If the tab is closed or reloaded all the same, the browser keeps what was on the screen.
  function keepDraft() {
    const annotation = window.Htx?.annotationStore?.selected;
    if (notice.hidden || !annotation?.history.hasChanges) return;
    const task = Htx.task.id;
    const draft = {
      task,
      path: annotation.pk ? `annotations/${annotation.pk}/drafts` : "drafts",
      id: annotation.draftId,
      result: annotation.serializeAnnotation(),
      lead_time: (Date.now() - annotation.loadedDate) / 1000,
    };
    localStorage.setItem(keptPrefix + task, JSON.stringify(draft));
  }

  async function restoreDrafts() {
    for (const key of Object.keys(localStorage).filter((key) => key.startsWith(keptPrefix))) {
      const { task, path, id, ...draft } = JSON.parse(localStorage.getItem(key));
      const response = await attempt(id ? `${api}/drafts/${id}/` : `${api}/tasks/${task}/${path}`, {
        method: id ? "PATCH" : "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify(draft),
      });
      if (response?.ok || response?.status === 404) localStorage.removeItem(key);
    }
  }

  const restored = restoreDrafts();
  window.fetch = async (url, options = {}) => {
    if (!String(url).includes("/api/")) return send(url, options);
    await restored;
    const response = held.size ? null : await attempt(url, options);
    if (response) return response;
    // An outline that came minutes after its click would be a surprise, so none is waited for.
    if (String(url).includes("interactive-annotating")) return Response.json({ data: { result: [] } });
    return hold(url, options);
  };
  addEventListener("pagehide", keepDraft);
  addEventListener("beforeunload", (event) => notice.hidden || event.preventDefault());
  watch();
})();
