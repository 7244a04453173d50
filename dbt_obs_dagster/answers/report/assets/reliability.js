// How reliable each domain was, against the period before. The figures come from data/reliability.py.

const RELIABILITY = [
  { title: "Builds on time", isRiseGood: true, value: (it) => it.figures.on_time_share, text: (it) => it.texts.on_time },
  { title: "Incidents", value: (it) => it.figures.incidents, text: (it) => it.figures.incidents?.toLocaleString("en-US") },
  { title: "Time to recover", value: (it) => it.figures.median_recovery_s, text: (it) => it.texts.recovery },
  { title: "Manual runs", isNeutral: true, value: (it) => it.figures.manual_runs, text: (it) => it.texts.manual },
];

/** What a figure was in the period before, and which way it has gone since. */
function was({ value, text, isRiseGood, isNeutral }, { now, before }, [open, close] = ["", ""]) {
  if (!before || !text(before)) return null;
  const isKnown = now && value(now) != null && text(now) !== text(before) && !isNeutral;
  return shift(isKnown ? value(now) - value(before) : 0, `${open}was ${text(before)}${close}`, { isRiseGood });
}

function reliabilityTiles(row) {
  const { builds_due: due, still_open: open, median_recovery_s: recovery } = row.now.figures;
  const remarks = [due > 0 && `of ${count(due)} due`, open > 0 && `${count(open)} still open`,
    recovery != null && "the median", row.now.texts.manual_trouble];
  return facts("tiles", RELIABILITY.map((figure, place) => {
    const then = was(figure, row);
    return [figure.title, figure.text(row.now) ?? UNKNOWN, [remarks[place], remarks[place] && then && "; ", then]];
  }));
}

const missedIn = (side) => side && side.figures.builds_due - side.figures.builds_on_time;

function domainsTable(rows) {
  const missed = { title: "Builds missed", value: missedIn, text: (it) => (it.figures.builds_due ? count(missedIn(it)) : null) };
  const column = (figure) => ({
    title: figure.title, numeric: true, value: ({ now }) => now && figure.value(now),
    cell: (row) => [(row.now && figure.text(row.now)) ?? unknown(), " ", was(figure, row, "()")],
  });
  const figures = RELIABILITY.toSpliced(1, 0, missed).map(column);
  return table("reliability", [{ title: "Domain", value: (row) => row.domain ?? NO_DOMAIN }, ...figures], rows);
}

/** `days` have their start, their side, and then the builds on time, the missed ones and the incidents. */
function reliabilityTrends({ days, now }) {
  const chart = (title, tones, from) => {
    const parts = (side) => days.filter(([, isBefore]) => isBefore === side).flatMap(([at, , ...counts]) =>
      Object.keys(tones).map((name, place) => ({ at, name, value: counts[from + place], text: count(counts[from + place]) })));
    const stepFor = (rough) => Math.max(roundStep(rough), 1);
    return card([title, muted("by the date in UTC")], dailyChart(title, parts(false), { before: parts(true), tones, stepFor, format: count }));
  };
  return h("div", { class: "pair" },
    now.figures.builds_due > 0 && chart("Scheduled builds", { "on time": "series0", missed: "bad" }, 0),
    now.figures.incidents != null && chart("Incidents opened", { incidents: "bad" }, 2));
}

function incidentsTable(name, scope, rows, linked) {
  const optional = { optional: true };
  const state = (row) => (row.resolved_at ? ["good", "Resolved"] : ["bad", "Open"]);
  // The store learns of a mute only with the next `record`, and the alert state has it at once.
  const isMuted = (row) => {
    const open = row.ids.map((id) => scope.incidents[id]).filter(Boolean);
    return open.length > 0 && open.every((incident) => incident.mutedUntil);
  };
  const marks = (row) => [isMuted(row) ? "Muted" : row.was_muted && "Was muted", row.is_manual && "Manual",
    row.is_hold && "Hold"].filter(Boolean);
  const opened = (row) => {
    const attempt = scope.attemptsById.get(row.attempt_id);
    return attempt ? runLink(attempt, ago(row.opened_at)) : ago(row.opened_at);
  };
  const cause = (row) => h("div", null, linked(row.node_id, row.summary),
    row.node_ids && note(inline(row.ids[0], row.node_ids, 3, (id) => linked(id))),
    row.what_changed && note(row.what_changed, row.git_commit && [", at ", code(row.git_commit.slice(0, 7))]));
  const search = (row) => [row.summary, row.node_ids, row.domains, row.kind, state(row)[1], ...marks(row)].join(" ");
  return table(name, [
    { title: "Status", value: (row) => state(row)[1], cell: (row) => [badge(state(row)), marks(row).map(tag)] },
    { title: "Root cause", wide: true, value: (row) => row.summary, cell: cause },
    { title: "Domain", value: (row) => row.domains, ...optional },
    { title: "Opened", value: (row) => row.opened_at, cell: opened },
    numbers("Lasted", (row) => (row.resolved_at ?? DATA.now) - row.opened_at, span),
    { title: "Told", value: (row) => row.channels ?? "nobody" },
    numbers("Models", (row) => row.node_ids?.length ?? row.affected_model_count, count, optional),
  ], rows, { search, noun: "incidents", nothing: "No incident opened in this period." });
}

function incidentCards(scope, filter, period, linked) {
  const { incidents, unlisted } = scope.reliability;
  const listed = incidents.filter((row) => (row.resolved_at ?? Infinity) > period.since
    && (!filter.domain || (row.domains ?? NO_DOMAIN).split(", ").includes(filter.domain)));
  const sides = groupBy(listed, (row) => row.countedIn.includes(period.name));
  return [
    card(["Incidents", muted(`that opened in ${period.words}`)], incidentsTable("incidents", scope, sides.get(true) ?? [], linked),
      unlisted > 0 && note(`The ${count(unlisted)} oldest of the last 30 days are not listed. They are in fct_incidents.`)),
    sides.has(false) && card(["Not counted above", muted("such as those from before the period, and those of manual runs")],
      incidentsTable("uncounted", scope, sides.get(false), linked)),
  ];
}

function reliability(scope, filter) {
  const { periods } = scope.reliability;
  const period = periods[filter.period.name] ? filter.period : DATA.periods.findLast(({ name }) => periods[name]);
  const { total, domains } = periods[period.name];
  const chosen = filter.domain ? domains.find((row) => (row.domain ?? NO_DOMAIN) === filter.domain) : total;
  const top = heading("Reliability", note(`${capital(period.words)}, against the ${period.label} before`,
    filter.job && ", for every job",
    period !== filter.period && [". For a longer period, run ", code("dbt-obs reliability --days N")]),
  chosen?.before && note(scope.partlyRecorded(period)));
  const nodes = new Map(scope.nodes.map((node) => [node.id, node]));
  const linked = (id, text = nodes.get(id)?.name ?? id) =>
    (nodes.has(id) ? h("a", { href: nodeHref(nodes.get(id)), class: "name" }, text) : text);
  if (!chosen?.now) return [top, card(null, empty(`Nothing was recorded in ${period.words}.`))];
  const named = (title) => ({ title, value: (row) => row.name, cell: (row) => linked(row.node_id, row.name) });
  const growth = (row) => row.incidents - row.incidents_before;
  const nothingBefore = !chosen.before && "There is no earlier period to compare with.";
  return [
    top,
    reliabilityTiles(chosen),
    reliabilityTrends(chosen),
    card(["What drove the change", muted("the ten causes, at most, whose incidents grew or fell most")], table("causes", [
      named("Cause"), { title: "Kind", value: (row) => spaced(row.kind) },
      numbers("Incidents", (row) => row.incidents, count), numbers("Before", (row) => row.incidents_before, count),
      numbers("Change", growth, (by) => shift(by, `${by > 0 ? "+" : ""}${count(by)}`)),
    ], chosen.causes, { nothing: nothingBefore || "No cause is known to have had more incidents, or fewer." })),
    !filter.domain && card("By domain", domainsTable(domains)),
    h("div", { class: "pair" },
      card(["Failed most", muted("ten at most")], table("failing", [named("Model"), numbers("Failures", (row) => row.failures, count),
        numbers("Builds", (row) => row.builds, count), numbers("Failures before", (row) => row.failures_before, count)],
      chosen.failing, { nothing: "No model failed." })),
      card(["Slowed most", muted("ten at most, by the median build")], table("slowed", [named("Model"),
        numbers("Now", (row) => row.median_s, span), numbers("Before", (row) => row.median_before_s, span)],
      chosen.slowed, { nothing: nothingBefore || "No model slowed." }))),
    mutesCard(scope),
    incidentCards(scope, filter, period, linked),
  ];
}
