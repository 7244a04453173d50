// Reads out a chart's values below it, for the mouse, a finger and the arrow keys alike.

const HINT = "Point at it, tap it, or use the arrow keys to read its values.";

/**
 * Wraps a chart's picture. Each stop has a box (`x`, `y`, and perhaps `width` and `height`), its
 * `words`, and perhaps an `href` with the `link` words for it. They come in the arrow keys' order.
 */
function readable(picture, stops, { scrolls = false } = {}) {
  const ring = s("rect", { class: "ring", rx: 5, visibility: "hidden" });
  const line = h("p", { class: "readout", "aria-live": "polite" }, muted(HINT));
  let at = -1;
  let isFinger = false;

  function choose(place) {
    if (place === at || !stops[place]) return;
    const { x, y, width = 0, height = 0, words, href, link } = stops[at = place];
    const gap = width ? 2 : 7;
    fill(ring, { x: x - gap, y: y - gap, width: width + 2 * gap, height: height + 2 * gap, visibility: "visible" }, []);
    replace(line, words, href && [" ", h("a", { href }, link)]);
  }

  function point({ clientX, clientY }) {
    const { left, top } = picture.getBoundingClientRect();
    const beyond = (value, from, size = 0) => Math.max(from - value, value - from - size, 0);
    const distances = stops.map(({ x, y, width, height }) =>
      Math.hypot(beyond(clientX - left, x, width), beyond(clientY - top, y, height)));
    choose(distances.indexOf(least(distances)));
  }

  function onkeydown(event) {
    const last = stops.length - 1;
    const to = { ArrowLeft: at < 0 ? last : at - 1, ArrowRight: at + 1, Home: 0, End: last }[event.key];
    if (event.key === "Enter") line.querySelector("a")?.click();
    if (to == null || event.altKey || event.metaKey) return;
    event.preventDefault();
    choose(to);
    ring.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  fill(picture, {
    onpointerdown: (event) => {
      isFinger = event.pointerType !== "mouse";
      point(event);
    },
    onpointermove: point,
    // A finger cannot hover, so its tap reads the mark, and the link is in the line below.
    onclick: (event) => isFinger && event.preventDefault(),
  }, [ring]);
  const label = `${picture.getAttribute("aria-label")}. ${HINT}`;
  return [h("div", { class: `plot${scrolls ? " scroll" : ""}`, role: "group", "aria-description": label, tabindex: 0, onkeydown }, picture), line];
}
