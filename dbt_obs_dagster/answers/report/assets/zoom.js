// A window on a large picture, which fits it and zooms. Panning is the browser's own scrolling.

const ZOOM = { step: 1.4, most: 2, tallest: 640 };

/** Returns the window, its buttons, and `show`, which takes a picture with a width and a height. */
function zoomable(kind, label) {
  const frame = h("div", { class: `window ${kind}`, role: "group", "aria-label": label, tabindex: 0 });
  const level = h("output", { class: "muted" });
  let picture, size, zoom, hasMoved;
  let isFitted = true;

  const fitting = () => {
    const tallest = Math.min(ZOOM.tallest, Math.max(0.75 * innerHeight, 240));
    return Math.min((frame.offsetWidth - 4) / size.width, (tallest - 4) / size.height, 1);
  };

  /** The point of the window stays over the same point of the picture. */
  function zoomTo(wanted, point) {
    const view = frame.getBoundingClientRect();
    const { clientX, clientY } = point ?? { clientX: view.left + view.width / 2, clientY: view.top + view.height / 2 };
    const was = picture.getBoundingClientRect();
    zoom = Math.min(Math.max(wanted, fitting()), ZOOM.most);
    isFitted = zoom === fitting();
    fill(picture, { width: Math.floor(size.width * zoom), height: Math.floor(size.height * zoom) }, []);
    const now = picture.getBoundingClientRect();
    frame.scrollBy(now.left + ((clientX - was.left) / was.width) * now.width - clientX,
      now.top + ((clientY - was.top) / was.height) * now.height - clientY);
    replace(level, percent(zoom));
  }

  function show(next, { keepsZoom = false } = {}) {
    picture = next;
    size = { width: Number(next.getAttribute("width")), height: Number(next.getAttribute("height")) };
    replace(frame, fill(next, { viewBox: `0 0 ${size.width} ${size.height}` }, []));
    const start = () => zoomTo(keepsZoom ? zoom : 0);
    if (frame.isConnected) start();
    else whenAttached.push(start);
  }

  function centreOn(element, atLeast) {
    if (zoom < atLeast) zoomTo(atLeast);
    const [box, view] = [element, frame].map((it) => it.getBoundingClientRect());
    frame.scrollBy(box.left + box.width / 2 - view.left - view.width / 2,
      box.top - view.top - Math.max(view.height - box.height, 0) / 2);
  }

  let apart = 0;
  const pinch = (event) => {
    if (event.touches.length !== 2) return;
    event.preventDefault();
    const [a, b] = event.touches;
    const [before, now] = [apart, apart = Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY)];
    const middle = { clientX: (a.clientX + b.clientX) / 2, clientY: (a.clientY + b.clientY) / 2 };
    if (event.type === "touchmove" && before) zoomTo((zoom * now) / before, middle);
  };
  fill(frame, {
    ontouchstart: pinch,
    ontouchmove: pinch,
    // A pinch on a trackpad arrives as the wheel with Ctrl.
    onwheel: (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      zoomTo(zoom * ZOOM.step ** Math.min(Math.max(-event.deltaY / 40, -1), 1), event);
    },
    onkeydown: ({ key, ctrlKey, metaKey }) => {
      const to = { "+": zoom * ZOOM.step, "=": zoom * ZOOM.step, "-": zoom / ZOOM.step, 0: 0 }[key];
      if (to != null && !ctrlKey && !metaKey) zoomTo(to);
    },
    onpointerdown: () => { hasMoved = 0; },
    onpointermove: ({ pointerType, buttons, movementX, movementY }) => {
      if (pointerType !== "mouse" || buttons !== 1) return;
      hasMoved += Math.hypot(movementX, movementY);
      frame.scrollBy(-movementX, -movementY);
    },
    ondragstart: (event) => event.preventDefault(),
  }, []);
  // The end of a drag is no click on what lies under it.
  frame.addEventListener("click", (event) => {
    if (!(hasMoved > 5)) return;
    hasMoved = 0;
    event.preventDefault();
    event.stopPropagation();
  }, { capture: true });
  let width = 0;
  new ResizeObserver(() => requestAnimationFrame(() => {
    if (width && frame.isConnected && frame.offsetWidth !== width) zoomTo(isFitted ? 0 : zoom);
    width = frame.offsetWidth;
  })).observe(frame);

  const button = (words, name, onclick) => h("button", { class: "more", "aria-label": name, onclick }, words);
  const buttons = h("div", { class: "zoom" }, level,
    button("−", "Zoom out", () => zoomTo(zoom / ZOOM.step)),
    button("+", "Zoom in", () => zoomTo(zoom * ZOOM.step)),
    button("Fit", "Fit", () => zoomTo(0)));
  return { frame, buttons, show, centreOn };
}

const ruler = document.createElement("canvas").getContext("2d");

/** How wide a name is in a picture, so that its box can show all of it. */
function textWidth(text) {
  ruler.font = `500 12px ${getComputedStyle(document.body).fontFamily}`;
  return Math.ceil(ruler.measureText(text).width);
}
