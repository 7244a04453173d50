// Charts over time.

const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200]
  .concat([1, 2, 7, 14, 30, 90, 180, 365].map((days) => days * DAY));
const LEFT = 68;

const scale = (from, to, start, end) => (value) => start + ((value - from) / (to - from || 1)) * (end - start);

function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((step) => step * power >= rough);
}

const timeStep = (rough) => (rough < 1 ? null : TIME_STEPS.find((step) => step >= rough)) ?? roundStep(rough);

function steps(from, to, step) {
  const first = Math.ceil(from / step);
  return Array.from({ length: Math.floor(to / step + 1e-9) - first + 1 }, (_, i) => (first + i) * step);
}

/** Returns the scale and the gridlines of a value axis that starts at zero. */
function valueAxis(most, stepFor, format, width, top, bottom) {
  const step = stepFor((most || 1) / 3);
  const highest = Math.ceil((most || 1) / step) * step;
  const y = scale(0, highest, bottom, top);
  return [y, steps(0, highest, step).map((value) => [
    s("line", { class: "grid", x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
    s("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, value ? format(value) : "0"),
  ])];
}

function timeAxis(from, to, x, width, y, finest = 60) {
  const needsYear = DATA.now - from > 300 * DAY;
  const room = needsYear ? 110 : 80;
  const step = Math.max(timeStep(((to - from) * room) / (width - LEFT) || 1), finest);
  const label = (at) => (at % DAY ? clock(at) : needsYear ? longDate(at) : shortDate(at));
  const ticks = steps(from, to, step).filter((at) => x(at) < width - room / 4).map((at) =>
    s("text", { class: "tick", x: x(at), y, "text-anchor": "middle" }, label(at)));
  // Times of day alone do not say which day it was.
  const hasDate = ticks.some((tick) => !tick.textContent.includes(":"));
  return [ticks, !hasDate && s("text", { class: "tick", x: LEFT, y: y + 14 }, longDate(from))];
}

/**
 * Points have `at`, `tone`, `words` and `href`. Only one with `seconds` gets a height. The others
 * go in a band above the plot, so that what did not finish is never drawn as fast.
 */
function durationChart(label, points, rule) {
  const oldestFirst = [...points].sort((a, b) => a.at - b.at);
  const timed = oldestFirst.filter((point) => point.seconds != null);
  const untimed = oldestFirst.filter((point) => point.seconds == null);
  const [first, last] = [oldestFirst[0].at, oldestFirst.at(-1).at];
  const margin = Math.max((last - first) * 0.04, 60);
  const top = untimed.length ? 42 : 14;
  const bottom = top + (timed.length ? 120 : -12);

  return responsive((width) => {
    const x = scale(first - margin, last + margin, LEFT, width);
    const most = greatest([...timed.map((point) => point.seconds), rule?.seconds ?? 0]);
    const [y, grid] = valueAxis(most, timeStep, exactSpan, width, top, bottom);
    const taken = new Set();
    const mark = (point, height) => {
      const place = `${Math.round(x(point.at) / 5)} ${Math.round(height / 5)} ${point.tone}`;
      if (taken.has(place)) return null;
      taken.add(place);
      const shape = point.tone === "good"
        ? s("circle", { class: "dot", cx: x(point.at), cy: height, r: timed.length > 100 ? 2 : 3.5 })
        : glyph(point.tone, x(point.at), height, 13);
      const kind = point.seconds == null ? "untimed" : "timed";
      return s("a", { href: point.href, class: kind, tabindex: -1 }, s("title", null, point.words), shape);
    };
    const line = timed.filter((point) => point.tone !== "bad");
    const stops = oldestFirst.map(({ at, seconds, words, href }) =>
      ({ x: x(at), y: seconds == null ? 14 : y(seconds), words, href, link: "See the run" }));
    return readable(s("svg", { width, height: bottom + 36, role: "img", "aria-label": label },
      timed.length > 0 && grid,
      timeAxis(first - margin, last + margin, x, width, bottom + 18),
      untimed.length > 0 && [
        s("rect", { class: "band", x: LEFT, y: 2, width: width - LEFT, height: 24, rx: 5 }),
        s("text", { x: LEFT - 8, y: 18, "text-anchor": "end" }, "not timed"),
      ],
      rule && timed.length > 0 && [
        s("line", { class: "rule", x1: LEFT, x2: width, y1: y(rule.seconds), y2: y(rule.seconds) }),
        s("text", { class: "halo", x: LEFT + 4, y: y(rule.seconds) - 5 }, `${rule.words} ${span(rule.seconds)}`),
      ],
      line.length <= 400
        && s("polyline", { class: "line", points: line.map((p) => `${x(p.at)},${y(p.seconds)}`).join(" ") }),
      timed.map((point) => mark(point, y(point.seconds))),
      untimed.map((point) => mark(point, 14))), stops);
  });
}

/** A series in its expected range. Points come oldest first, and have no `low` or `high` while it is unknown. */
function bandChart(label, points, format, stepFor) {
  const [first, last] = [points[0].at, points.at(-1).at];
  const margin = Math.max((last - first) * 0.02, 60);
  const values = points.map((point) => point.value);
  // One very wide range, as after a pause, is cut off so that it does not flatten the series.
  const highs = points.map((point) => point.high ?? 0).sort((a, b) => a - b);
  const lowest = Math.min(least(values), 0);
  const highest = Math.max(greatest(values), highs[Math.floor(0.95 * (highs.length - 1))], 0);
  const step = stepFor((highest - lowest || 1) / 3);
  const [from, to] = [Math.floor(lowest / step) * step, Math.ceil((highest || (lowest ? 0 : 1)) / step) * step];

  return responsive((width) => {
    const x = scale(first - margin, last + margin, LEFT, width);
    const y = (value) => scale(from, to, 130, 10)(Math.min(Math.max(value, from), to));
    // Each point's range reaches halfway to its neighbours.
    const edge = (place) => x(place < 1 ? first - margin : place < points.length ? (points[place - 1].at + points[place].at) / 2 : last + margin);
    const band = points.map(({ low, high }, place) =>
      (low == null ? "" : `M${edge(place)} ${y(low)}H${edge(place + 1)}V${y(high)}H${edge(place)}z`));
    const mark = ({ at, value, status, words }) => s("g", { class: `judged ${status}` }, s("title", null, words),
      status === "anomaly" ? glyph("warn", x(at), y(value), 13)
        : s("circle", { class: "dot", cx: x(at), cy: y(value), r: points.length > width / 10 ? 1.5 : 3 }));
    return readable(s("svg", { width, height: 166, role: "img", "aria-label": label },
      s("path", { class: "expected", d: band.join("") }),
      steps(from, to, step).map((value) => [
        s("line", { class: "grid", x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
        s("text", { x: LEFT - 8, y: y(value) + 4, "text-anchor": "end" }, tickText(value, format)),
      ]),
      timeAxis(first - margin, last + margin, x, width, 148),
      s("polyline", { class: "line", points: points.map((p) => `${x(p.at)},${y(p.value)}`).join(" ") }),
      points.filter((point) => point.status !== "anomaly").map(mark),
      points.filter((point) => point.status === "anomaly").map(mark)),
    points.map(({ at, value, words }) => ({ x: x(at), y: y(value), words })));
  });
}

function tickText(value, format) {
  const text = value ? format(value) : "0";
  return text.length > 8 ? value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 3 }) : text;
}

const BEFORE = "the period before";

/**
 * A bar for each day, stacked by the parts' names. A part has `at`, `name`, `value` and `text`.
 * Beyond six names, the smallest share a colour. `tones` gives names their colours and their order,
 * and `totals` the text for a whole day. The parts in `before` are drawn faintly, below the others.
 */
function dailyChart(label, parts, { before = [], tones, totals, stepFor = roundStep, format = (value) => figures(value, 3) } = {}) {
  const size = (some) => sum(some.map((part) => part.value));
  const names = tones ? Object.keys(tones)
    : [...groupBy(parts, (part) => part.name)].sort((a, b) => size(b[1]) - size(a[1])).map(([name]) => name);
  if (names.length > 6) names.splice(5, Infinity, "the rest");
  const placeOf = (part) => (names.includes(part.name) ? names.indexOf(part.name) : 5);
  const toneAt = (place) => tones?.[names[place]] ?? `series${place}`;
  const earlier = before.map((part) => ({ ...part, isBefore: true }));
  const days = [...groupBy([...earlier, ...[...parts].sort((a, b) => placeOf(a) - placeOf(b))], (part) => part.at)].sort(([a], [b]) => a - b);
  if (days.length === 0) return empty("There is nothing to draw.");
  const last = days.at(-1)[0];
  const first = Math.min(days[0][0], last - 6 * DAY);
  const wordsOf = (at, day) => {
    const said = (some) => some.map(({ name, text }) => (name ? `${name} ${text}` : text)).join(", ");
    const [then, now] = [true, undefined].map((side) => day.filter((part) => part.isBefore === side));
    const own = now.length > 1 && totals ? `${totals.get(at)} (${said(now)})` : said(now);
    return `${longDate(at)}: ${[own, then.length > 0 && `${said(then)} in ${BEFORE}`].filter(Boolean).join("; ")}`;
  };

  const chart = responsive((width) => {
    const x = scale(first - DAY / 2, last + DAY / 2, LEFT, width);
    const [y, grid] = valueAxis(greatest(days.map(([, day]) => size(day))), stepFor, format, width, 10, 170);
    const breadth = Math.max(Math.min((x(DAY) - x(0)) * 0.72, 44), 1);
    const bars = days.map(([at, day]) => {
      let base = 0;
      return day.filter((part) => part.value > 0).map((part) => {
        base += part.value;
        const box = { x: x(at) - breadth / 2, y: y(base), width: breadth, height: y(0) - y(part.value) };
        const tone = part.isBefore && !tones ? "none" : toneAt(placeOf(part));
        return s("rect", { class: `bar ${tone}${part.isBefore ? " before" : ""}`, ...box }, s("title", null, wordsOf(at, [part])));
      });
    });
    const stops = days.map(([at, day]) => ({ x: x(at) - breadth / 2, y: 10, width: breadth, height: 160, words: wordsOf(at, day) }));
    return readable(s("svg", { width, height: 198, role: "img", "aria-label": label },
      grid, bars, timeAxis(first, last, x, width, 188, DAY)), stops);
  });
  const keys = [...names.filter(Boolean).map((name, place) => [`bar ${toneAt(place)}`, name]), before.length > 0 && ["none before", BEFORE]];
  return [chart, legend(...keys)];
}
