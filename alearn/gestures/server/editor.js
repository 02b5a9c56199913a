// Makes Label Studio's editor act on what is on the screen.
(() => {
  // A request for an outline gets all the shapes. Without them, only the last draft is known.
  const send = window.fetch;
  window.fetch = (url, options) => {
    if (!String(url).includes("interactive-annotating")) return send(url, options);
    const body = JSON.parse(options.body);
    if (!body.context.result.length) return Promise.resolve(Response.json({}));
    const annotation = Htx.annotationStore.selected;
    // An earlier picture of what is saved would be wrong after this request.
    for (const region of annotation.regions.filter((each) => each.labelName === "saved")) {
      region.deleteRegion();
    }
    body.context.screen = annotation.serializeAnnotation();
    return send(url, { ...options, body: JSON.stringify(body) });
  };

  // The editor stores the chosen view in the annotation, so that switching is a step to undo. Here
  // the choice is taken before the editor sees it, and the labelling config's CSS shows the view.
  const KEYS = { a: "A", b: "B", f: "NIR", c: "change" };
  function show(view, event) {
    const screen = document.querySelector(".alearn-switch");
    if (!view || !screen) return;
    screen.dataset.view = view;
    event.preventDefault();
    event.stopImmediatePropagation();
  }
  function onKey(event) {
    const isTyping = event.target.closest?.("input[type=text], input:not([type]), textarea");
    if (isTyping || event.altKey || event.shiftKey) return;
    const key = event.key.toLowerCase();
    if (key !== "m") return show(KEYS[key], event);
    // M alternates between the click tool and the box tool, so its effect would depend on the last
    // task. K always chooses the click tool.
    event.stopImmediatePropagation();
    document.body.dispatchEvent(new KeyboardEvent("keydown", { keyCode: 75, bubbles: true }));
  }
  function onClick(event) {
    show(event.target.closest?.(".alearn-views .lsf-choice")?.querySelector("input").name, event);
  }
  addEventListener("keydown", onKey, true);
  addEventListener("click", onClick, true);
})();
