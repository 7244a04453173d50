// How reliable each domain was, against the period before. The figures come from data/on_call.py.

const onCallOf = (scope) => DATA.onCall[DATA.scopes.findIndex(({ title }) => title === scope.title)];

/** A mute silences alerts and nothing else, so the overview still lists the problems that it covers. */
function mutesCard(scope) {
  const { mutes } = onCallOf(scope);
  return mutes.length > 0 && card("Muted", h("ul", { class: "rows", id: "mutes" }, mutes.map((mute) =>
    h("li", null, h("div", null, mute.sentence), mute.problems.length > 0 && note(`Open: ${mute.problems.join("; ")}`)))));
}

const RELIABILITY = [
  { title: "Builds on time", value: (it) => it.figures.on_time_share, text: (it) => it.texts.on_time },
  { title: "Incidents", value: (it) => it.figures.incidents, text: (it) => it.figures.incidents?.toLocaleString("en-US") },
  { title: "Time to recover", value: (it) => it.figures.median_recovery_s, text: (it) => it.texts.recovery },
  { title: "Manual runs", value: (it) => it.figures.manual_runs, text: (it) => it.texts.manual },
];

function reliabilityTiles({ now, before }) {
  const { builds_due: due, still_open: open, median_recovery_s: recovery } = now.figures;
  const remarks = [due > 0 && `of ${count(due)} due`, open > 0 && `${count(open)} still open`,
    recovery != null && "the median", now.texts.manual_trouble];
  return facts("tiles", RELIABILITY.map(({ title, text }, place) => {
    const was = before && text(before);
    return [title, text(now) ?? UNKNOWN, [remarks[place], was && `was ${was}`].filter(Boolean).join("; ")];
  }));
}

function domainsTable(rows) {
  const column = ({ title, value, text }) => ({
    title, numeric: true, value: ({ now }) => now && value(now),
    cell: ({ now, before }) => [(now && text(now)) ?? unknown(), before && text(before) && muted(` (was ${text(before)})`)],
  });
  return table("reliability", [{ title: "Domain", value: (row) => row.domain ?? NO_DOMAIN }, ...RELIABILITY.map(column)], rows);
}

function incidentsTable(scope, rows, linked) {
  const optional = { optional: true };
  const state = (row) => (row.resolved_at ? ["good", "Resolved"] : ["bad", "Open"]);
  const opened = (row) => {
    const attempt = scope.attemptsById.get(row.attempt_id);
    return attempt ? runLink(attempt, ago(row.opened_at)) : ago(row.opened_at);
  };
  const cause = (row) => h("div", { style: { whiteSpace: "normal" } }, linked(row.node_id, row.summary),
    row.is_manual && tag("manual"), row.was_muted && tag("muted"), row.what_changed && note(row.what_changed));
  return table("incidents", [
    { title: "Status", value: (row) => state(row)[1], cell: (row) => badge(state(row)) },
    { title: "Root cause", wide: true, value: (row) => row.summary, cell: cause },
    { title: "Domain", value: (row) => row.domains, ...optional },
    { title: "Opened", value: (row) => row.opened_at, cell: opened },
    numbers("Lasted", (row) => (row.resolved_at ?? DATA.now) - row.opened_at, span),
    { title: "Told", value: (row) => row.channels ?? "nobody" },
    numbers("Models", (row) => row.affected_model_count, count, optional),
  ], rows, { search: (row) => `${row.summary} ${row.domains} ${state(row)[1]}`, nothing: "No incident in this period." });
}

function reliability(scope, filter) {
  const { periods, incidents } = onCallOf(scope);
  const period = periods[filter.period.name] ? filter.period : DATA.periods.findLast(({ name }) => periods[name]);
  const { total, domains } = periods[period.name];
  const chosen = filter.domain ? domains.find((row) => (row.domain ?? NO_DOMAIN) === filter.domain) : total;
  const top = heading("Reliability", note(`${capital(period.words)}, against the ${period.label} before`,
    filter.job && ", for every job",
    period !== filter.period && [". For a longer period, run ", code("dbt-obs reliability --days N")]));
  if (!chosen?.now) return [top, card(null, empty(`Nothing was recorded in ${period.words}.`))];
  const nodes = new Map(scope.nodes.map((node) => [node.id, node]));
  const linked = (id, text) => (nodes.has(id) ? h("a", { href: nodeHref(nodes.get(id)), class: "name" }, text) : text);
  const model = { title: "Model", value: (row) => row.name, cell: (row) => linked(row.node_id, row.name) };
  const listed = incidents.filter((row) => (row.resolved_at ?? Infinity) > period.since
    && (!filter.domain || (row.domains ?? NO_DOMAIN).split(", ").includes(filter.domain)));
  return [
    top,
    reliabilityTiles(chosen),
    !filter.domain && card("By domain", domainsTable(domains)),
    h("div", { class: "pair" },
      card("Failed most", table("failing", [model, numbers("Failures", (row) => row.failures, count),
        numbers("Builds", (row) => row.builds, count), numbers("Failures before", (row) => row.failures_before, count)],
      chosen.failing, { nothing: "No model failed." })),
      card(["Slowed most", muted("by the median build")], table("slowed", [model,
        numbers("Now", (row) => row.median_s, span), numbers("Before", (row) => row.median_before_s, span)],
      chosen.slowed, { nothing: chosen.before ? "No model slowed." : "There is no earlier period to compare with." }))),
    mutesCard(scope),
    card("Incidents", incidentsTable(scope, listed, linked)),
  ];
}
