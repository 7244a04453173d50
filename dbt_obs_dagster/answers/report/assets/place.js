// Where the reader was on a page: how far down, and which lists were opened. It is kept with the
// browser's entry for the page, so Back, Forward and a reload return to it.

history.scrollRestoration = "manual";
let scrollTimer;
const whenAttached = [];

const kept = (name) => history.state?.[name];
const keep = (name, value) => history.replaceState({ ...history.state, [name]: value }, "");
const rewriteAddress = (to) => history.replaceState(history.state, "", to);

function keepScroll() {
  clearTimeout(scrollTimer);
  keep("y", scrollY);
}

// Safari allows few changes of the entry in a second, so this waits for the scrolling to pause.
addEventListener("scroll", () => {
  clearTimeout(scrollTimer);
  scrollTimer = setTimeout(keepScroll, 100);
});
for (const type of ["click", "change"]) addEventListener(type, keepScroll, { capture: true });
// By now the entry is another page's.
addEventListener("popstate", () => clearTimeout(scrollTimer));

/** Draws what had to wait for its size, so that the page has its full height before it scrolls. */
function settle(otherwise) {
  while (whenAttached.length) whenAttached.shift()();
  scrollTo(0, kept("y") ?? otherwise);
  keepScroll();
}

/** Returns an element that calls `draw` once it has a width, and again whenever that changes. */
function responsive(draw) {
  const frame = h("div", { class: "chart" });
  let drawn = 0;
  const redraw = () => {
    if (frame.clientWidth && frame.clientWidth !== drawn) {
      drawn = frame.clientWidth;
      replace(frame, draw(drawn));
    }
  };
  whenAttached.push(redraw);
  new ResizeObserver(() => requestAnimationFrame(redraw)).observe(frame);
  return frame;
}

/** Fills `frame` with the first items, and a button for the rest. `name` is unique on its page. */
function firstOf(name, frame, items, most, draw, words = `Show all ${count(items.length)}`) {
  const show = () => replace(frame, draw(kept(name) ? items : items.slice(0, most)),
    !kept(name) && items.length > most && h("button", { class: "more", onclick }, words));
  function onclick() {
    keep(name, true);
    show();
  }
  return show();
}

/** Names or links with commas between them. */
function inline(name, items, most, draw = (item) => item) {
  const joined = (some) => some.map((item, place) => [place > 0 && ", ", draw(item)]);
  return firstOf(name, h("span", { class: "inline" }), items, most, joined, `and ${count(items.length - most)} more`);
}
