// One attempt's nodes by thread, with the critical path marked and repeated in a row of its own.

const ROW = 30;

function gantt(attempt, filter) {
  const isCutShort = (result) => result.seconds == null && result.outcome === "interrupted";
  const end = (result) => (isCutShort(result) ? attempt.seconds : result.start + result.seconds);
  const drawn = attempt.results.filter((result) => result.start != null && (result.outcome !== "skipped" || (result.status === "rejected" && result.seconds)));
  const reused = attempt.results.filter((result) => result.status === "reused").length;
  const untimed = attempt.results.length - drawn.length - reused;
  const leftOut = [
    reused > 0 && `${counted(reused, "node")} reused`,
    untimed > 0 && `${counted(untimed, "node")} skipped, or with no start time`,
  ].filter(Boolean).join("; ");
  if (drawn.length === 0) return empty(`Nothing to draw: ${leftOut}.`);
  const path = drawn.filter((result) => result.step);
  const threads = [...groupBy(drawn, (result) => (result.thread ?? "Unknown").replace(" (worker)", ""))]
    .sort((a, b) => a[0].localeCompare(b[0], "en", { numeric: true }));
  const rows = path.length ? [["Critical path", path], ...threads] : threads;
  const [from, to] = [least(drawn.map((result) => result.start)), greatest(drawn.map(end))];
  const topOf = (row) => 24 + row * ROW + (path.length && row ? 10 : 0);
  const height = topOf(rows.length) + 2;

  const wordsOf = (result) =>
    `${result.node.name}: ${spaced(result.status)}, ${span(result.seconds)}${result.step ? ", on the critical path" : ""}`;

  function bar(result, x, top) {
    const [left, tone] = [x(result.start), resultTone(result)];
    const width = Math.max(x(end(result)) - left - 1, 2);
    const kind = tone === "good" && result.node.isTest ? "test" : tone;
    const faded = filter.domain && result.node.domain !== filter.domain;
    const indent = tone === "good" ? 6 : 20;
    const classes = `task ${kind}${result.step ? " critical" : ""}${faded ? " faded" : ""}`;
    return s("a", { href: nodeHref(result.node), class: classes, tabindex: -1 },
      s("title", null, wordsOf(result)),
      s("rect", { x: left, y: top + 3, width, height: ROW - 6, rx: 3 }),
      width > indent + 26
        && s("text", { x: left + indent, y: top + 19 }, cut(result.node.name, Math.floor((width - indent - 3) / 6.6))),
      tone !== "good" && glyph(tone, left + Math.min(10, width / 2), top + ROW / 2, 13));
  }

  function plot(width) {
    const x = scale(from, to, 2, width - 8);
    const ticks = steps(0, to - from, timeStep(((to - from) * 90) / width || 1));
    // What went wrong is drawn last, so that nothing covers it.
    const layered = (results) => [...results].sort((a, b) => (b.outcome === "success") - (a.outcome === "success"));
    const stops = rows.flatMap(([, results], row) => [...results].sort((a, b) => a.start - b.start).map((result) => ({
      x: x(result.start), y: topOf(row) + 3, width: Math.max(x(end(result)) - x(result.start) - 1, 2), height: ROW - 6,
      words: wordsOf(result), href: nodeHref(result.node), link: "Open it",
    })));
    return readable(s("svg", { width, height, role: "img", "aria-label": "Gantt chart by thread" },
      path.length > 0 && s("rect", { class: "band", x: 0, y: topOf(0) - 1, width, height: ROW + 2, rx: 5 }),
      ticks.map((tick) => [
        s("line", { class: "grid", x1: x(from + tick), x2: x(from + tick), y1: 18, y2: height }),
        x(from + tick) < width - 44 && s("text", { x: x(from + tick), y: 12 }, exactSpan(tick)),
      ]),
      rows.map(([, results], row) => layered(results).map((result) => bar(result, x, topOf(row))))), stops, { scrolls: true });
  }

  const frame = h("div", { class: "gantt" });
  const zoomTo = (zoom) => replace(frame,
    s("svg", { width: 84, height, "aria-hidden": "true" },
      rows.map(([name], row) => s("text", { x: 0, y: topOf(row) + 19 }, cut(name, 13)))),
    responsive((width) => plot(width * zoom)));
  zoomTo(1);
  const tones = new Set(drawn.map(resultTone));
  return [
    frame,
    h("div", { class: "under" },
      legend(["model", "Built"], drawn.some((result) => result.node.isTest) && ["test", "Test passed"],
        path.length > 0 && ["critical", "Critical path"], tones.has("bad") && ["bad", "Failed or rejected"],
        tones.has("late") && ["late", "Timed out"],
        tones.has("warn") && ["warn", "Warned"], tones.has("stop") && ["stop", "Interrupted"]),
      h("label", null, "Zoom", h("select", { onchange: (event) => zoomTo(Number(event.target.value)) },
        [1, 4, 16].map((zoom) => h("option", { value: zoom }, `${zoom}×`))))),
    leftOut !== "" && note(`Not drawn: ${leftOut}.`),
  ];
}
