// Every status has a shape and a word, as well as a colour.

const SHAPES = {
  good: "M4.6 8.4l2.3 2.3 4.5-5",
  bad: "M5.3 5.3l5.4 5.4m0-5.4l-5.4 5.4",
  warn: "M8 4.4v4.2m0 2.7v.1",
  late: "M8 4.3V8l2.6 1.7",
  held: "M6.2 5v6m3.6-6v6",
  stop: "M5.8 5.8h4.4v4.4H5.8z",
  none: "M5 8h6",
};
const STATES = {
  failing: ["bad", "Failing"],
  rejected: ["bad", "Rejected"],
  blocked: ["held", "Blocked"],
  held: ["held", "Held"],
  rolled_back: ["held", "Rolled back"],
  overdue: ["late", "Overdue"],
  at_risk: ["warn", "At risk"],
  never_built: ["none", "Never built"],
  ok: ["good", "Up to date"],
};
const FRESHNESS = {
  stale: ["bad", "Stale"],
  check_failed: ["stop", "Could not be checked"],
  late: ["warn", "Late"],
  fresh: ["good", "Fresh"],
  old: ["late", "Not checked lately"],
  not_checked: ["none", "Not checked yet"],
};
const TEST_STATES = {
  failing: ["bad", "Failing"],
  warning: ["warn", "Warning"],
  passing: ["good", "Passing"],
  not_run: ["none", "Not run yet"],
};
const OUTCOME_TONES = {
  success: "good", warning: "warn", failure: "bad", skipped: "held", interrupted: "stop",
};
const ATTEMPT_TONES = { success: "good", failed: "bad", killed: "stop", timed_out: "late", canceled: "none" };
const GRAVITY = ["bad", "stop", "held", "late", "warn", "none", "good"];

const capital = (word) => word.charAt(0).toUpperCase() + word.slice(1);
const toneOf = (outcome) => OUTCOME_TONES[outcome] ?? "none";

/** Draws a status symbol centred on a point of a chart. */
function glyph(tone, x, y, size = 16) {
  const place = `translate(${x - size / 2} ${y - size / 2}) scale(${size / 16})`;
  return s("g", { class: `glyph ${tone}`, transform: place },
    s("circle", { cx: 8, cy: 8, r: 8 }), s("path", { d: SHAPES[tone] }));
}

const icon = (tone) =>
  s("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, glyph(tone, 8, 8));
const badge = ([tone, word]) => h("span", { class: `badge ${tone}` }, icon(tone), word);
const spaced = (status) => status.replace("_", " ");
/** A try that another followed did not decide how its run ended. */
const attemptLook = (attempt) => (attempt.hasNextTry && attempt.status === "failed"
  ? ["warn", "Tried again"] : [ATTEMPT_TONES[attempt.status], capital(spaced(attempt.status))]);
const lastTries = (attempts) => attempts.filter((attempt) => !attempt.hasNextTry);
// dbt-obs's own statuses count as skipped or failed, but are drawn as they are everywhere else.
const resultTone = ({ status, outcome }) => STATES[status]?.[0] ?? (status === "timed_out" ? "late" : toneOf(outcome));
const resultLook = (result) => [resultTone(result), capital(spaced(result.status ?? "not run yet"))];
/** dbt-obs does these itself, and starts no dbt. */
const commandOf = ({ command, fullRefresh }) => command
  && `${["rollback", "load"].includes(command) ? "dbt-obs" : "dbt"} ${command}${fullRefresh ? " --full-refresh" : ""}`;

function nodeLook(node) {
  if (node.removedAt) return ["none", node.renamedTo ? "Renamed" : "Removed"];
  if (node.gone) return ["none", "Not in the project"];
  if (node.isTest) return resultLook(node);
  if (node.type === "source") {
    // A failed test or a refused landed file is shown in preference to a check that passed.
    if (node.state === "failing" && node.outcome !== "failure") return STATES.failing;
    return FRESHNESS[node.freshness] ?? ["none", "No freshness limit"];
  }
  if (node.isBuilt || !["ok", "unknown"].includes(node.state)) return STATES[node.state];
  return ["none", node.isAsset ? "Not built here" : node.isEphemeral ? "Ephemeral" : capital(kindOf(node))];
}

const anomaliesOf = (node) =>
  (node.monitors ?? []).filter(({ status }) => status === "anomaly").map((monitor) => ({ node, ...monitor }));

/** What else is worth knowing wherever a node is listed. A search finds these words too. */
function marksOf(node) {
  const anomalies = anomaliesOf(node);
  const anomaly = anomalies.length > 0 && (anomalies.every(({ mutedUntil }) => mutedUntil) ? "Anomaly, muted" : "Anomaly");
  return [node.mutedUntil && "Muted", node.flaky && "Flaky", anomaly, node.retries && "Retries"].filter(Boolean);
}

const countAll = (counts) => sum(Object.values(counts));

/** The states that have a count, each as its tone, its words such as "3 blocked", and the count. */
function tally(counts, looks) {
  return Object.entries(looks).filter(([state]) => counts[state] > 0).map(([state, [tone, word]]) =>
    ({ state, tone, words: `${count(counts[state])} ${word.toLowerCase()}`, size: counts[state] }));
}

/** A tile such as "3 of 5", which says below what the others are. */
function shareTile(label, counts, looks, state) {
  const others = tally(counts, looks).filter((part) => part.state !== state).map((part) => part.words);
  return [label, [count(counts[state] ?? 0), muted(` of ${count(countAll(counts))}`)], others.join(", ")];
}

const gravity = (node) => GRAVITY.indexOf(nodeLook(node)[0]);

/** Draws a strip of the latest marks, oldest first. Each mark has a tone, a label and a link. */
function strip(marks, most) {
  return h("span", { class: "strip" }, marks.slice(0, most).reverse().map(([tone, words, href]) =>
    h("a", { href, title: words, "aria-label": words }, icon(tone))));
}

function legend(...entries) {
  return h("div", { class: "legend" }, entries.filter(Boolean).map(([mark, word]) =>
    h("span", null, mark in SHAPES ? icon(mark) : h("i", { class: `key ${mark}` }), word)));
}
