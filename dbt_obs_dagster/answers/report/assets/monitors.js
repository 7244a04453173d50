// The monitors of a table, the anomalies that are open, what is not watched, and a test's failing rows.

const MONITOR_STATES = {
  anomaly: ["warn", "Anomaly"],
  pass: ["good", "As usual"],
  learning: ["none", "Learning"],
};
const POINT_STATES = ["learning", "pass", "anomaly"];

function monitorChart(node, monitor, filter) {
  const isTime = monitor.unit === "seconds unchanged";
  const format = isTime ? span : monitor.isRate ? (rate) => `${figures(100 * rate, 3)}%`
    : (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 12 });
  // A few points say nothing of what is usual, however short the period is.
  const points = monitor.points.filter(([at], place) => at >= filter.period.since || place >= monitor.points.length - 14).map(([at, value, low, high, place]) => {
    const range = low == null ? "learning" : `expected ${format(low)} to ${format(high)}`;
    return { at, value, low, high, status: POINT_STATES[place], words: `${moment(at)}: ${format(value)}, ${range}` };
  });
  return points.length > 1
    && bandChart(`The ${monitor.title} of ${node.name}`, points, isTime ? exactSpan : format, isTime ? timeStep : roundStep);
}

function monitorsCard(node, filter) {
  const item = (monitor) => h("li", null,
    h("p", null, h("strong", null, monitor.title, monitor.unit?.startsWith("rows") && muted(` ${monitor.unit}`)),
      h("span", null, mutedTag(monitor), badge(MONITOR_STATES[monitor.status]))),
    note(`${node.name} ${monitor.words}.`, monitor.since && ` Since ${moment(monitor.since)} UTC.`,
      monitor.cause && ` It follows from ${monitor.cause === node.name ? "its other anomaly" : monitor.cause}.`),
    monitorChart(node, monitor, filter));
  const worstFirst = Object.keys(MONITOR_STATES).flatMap((status) => node.monitors.filter((m) => m.status === status));
  return card(["Monitors", muted("the shaded band is the expected range")], h("ul", { class: "rows" }, worstFirst.map(item)));
}

const VALUE_TITLES = { null_share: "NULLs", distinct_share: "Distinct", zero_share: "Zero or negative", level: "Level" };

/** The value monitors with no recent anomaly. The others have a chart. */
function valuesCard({ values }) {
  const text = (monitor, value) => value === null ? muted("learning")
    : monitor === "level" ? `${figures(value, 2)} × usual` : `${figures(100 * value, 3)}%`;
  const columns = Object.entries(VALUE_TITLES).map(([monitor, title]) => ({
    title, numeric: true, optional: monitor !== "null_share", value: ([, found]) => found[monitor], cell: ([, found]) => monitor in found ? text(monitor, found[monitor]) : "" }));
  const repeats = values[""]?.repeated_rows;
  return card(["Values", muted("at the last look, with no recent anomaly")],
    table("values", [{ title: "Column", value: ([name]) => name }, ...columns], Object.entries(values).filter(([name]) => name)),
    repeats !== undefined && note("Repeated rows: ", text("repeated_rows", repeats)));
}

function notWatchedCard(nodes, namesTables) {
  const gaps = nodes.flatMap((node) => node.notWatched?.map(([what, why]) => ({ node, what, why })) ?? []);
  const groups = [...groupBy(gaps, ({ what, why }) => `${what} ${why}`).values()].sort((a, b) => b.length - a.length);
  const links = (group) => inline(`gap ${groups.indexOf(group)}`, group, 5, ({ node }) => h("a", { href: nodeHref(node, "monitors") }, node.name));
  const columns = [
    namesTables && { title: "Tables", value: (group) => group.length, cell: links },
    { title: "What", value: ([gap]) => gap.what },
    { title: "Why", value: ([gap]) => gap.why, cell: ([gap]) => withCode(gap.why) },
  ];
  return gaps.length > 0 && card("Not watched", table("not-watched", columns.filter(Boolean), groups));
}

/** Lists the anomalies that nothing upstream explains, or all of them if the filters hide those. */
function anomaliesCard(scope, filter) {
  // A source that several domains read is in none of them, and its anomaly concerns them all.
  const concerns = (node) => filter.node(node) || (node.type === "source" && [...stepsFrom(node).keys()].some(filter.node));
  const found = scope.nodes.flatMap(anomaliesOf).filter(({ node }) => concerns(node));
  const names = new Set(found.map(({ node }) => node.name));
  const following = groupBy(found, ({ cause }) => cause);
  const roots = found.filter(({ cause }) => !names.has(cause));
  const item = (anomaly, place) => {
    const { node, since } = anomaly;
    const below = new Set(following.get(node.name)?.map((other) => other.node).filter((other) => other !== node));
    return h("li", null, icon("warn"), h("div", null,
      h("h3", null, anomalyLink(anomaly)),
      h("p", { class: "meta" }, mutedTag(anomaly), node.domain !== NO_DOMAIN && tag(node.domain), muted(`since ${moment(since)} UTC`)),
      impact(`anomaly ${place}`, [...below], (models) => `Explains anomalies in ${models}`)));
  };
  return roots.length > 0 && card("Anomalies in the data",
    firstOf("anomalies", h("ol", { class: "causes", id: "anomalies" }), roots, 6, (some) => some.map(item)));
}

function sampleCard({ sample, name }) {
  const columns = sample.columns.map((title, place) =>
    ({ title, value: (row) => row[place], cell: (row) => row[place] ?? muted("NULL") }));
  return card(["Failing rows", muted(`a sample of ${count(sample.rows.length)}`)],
    table("sample", columns, sample.rows),
    note(code(`dbt-obs show ${name} --rows`), " fetches them again."));
}
