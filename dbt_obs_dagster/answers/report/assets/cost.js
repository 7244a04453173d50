// Cost by day, domain, job and model. Every figure comes finished from data/costs.py.

const METHODS = {
  estimated: "From how long its statements ran, or from what dbt reported, at the rate in the settings.",
  metered: "A share of the credits that Snowflake metered, by execution time.",
  bytes_billed: "From the bytes that BigQuery billed.",
  slot_time: "From slot time under a BigQuery reservation.",
};

const methodWords = (method) => method?.replace("_", " ");
const costShift = ({ change }) => shift(change.percent, change.words);

/** When no rate is set, credits or time still show what is most expensive. */
function measureOf(total, { times, words }) {
  return [
    { key: "cost", unit: words, times, text: (row) => money(row.costText) },
    { key: "credits", unit: "credits", times: 1, text: (row) => `${row.creditsText} credits` },
    { key: "seconds", unit: "seconds executing", times: 1, text: (row) => span(row.seconds) },
  ].find(({ key }) => total[key] != null);
}

/** A table of costs. Each row shows its share of `whole`, if that is given. */
function costTable(name, first, rows, { key, whole, unit, detailed, ...options }) {
  const share = (row) => (row[key] == null || !whole ? null : row[key] / whole);
  const optional = { optional: true };
  return table(name, [
    first,
    moneyColumn(unit),
    moneyColumn(unit, (row) => ({ cost: row.before, costText: row.beforeText }), "Before"),
    numbers("Change", (row) => row.percent, percentShift, optional),
    { ...numbers("Share", share, null, optional), cell: (row) => share(row) == null ? null : h("span", { class: "share" },
      h("span", null, h("i", { style: { width: `${100 * share(row)}%` } })), percent(share(row))) },
    { ...numbers("Credits", (row) => row.credits, null, optional), cell: (row) => row.creditsText },
    ...(detailed || key === "seconds" ? [numbers("Executing", (row) => row.seconds, span, optional)] : []),
    ...(detailed ? [
      moneyColumn(unit, (row) => ({ cost: row.audit, costText: row.auditText }), "Of that, audit"),
      numbers("Billed", (row) => row.billed, bytes, optional),
      numbers("Slot time", (row) => row.slotMs && row.slotMs / 1000, span, optional),
      { title: "Method", value: (row) => methodWords(row.method), ...optional },
    ] : []),
  ], rows, options);
}

function trendCard({ byDay, byDayBefore, byDayAndDomain }, measure) {
  if (!measure) return null;
  const parts = (rows) => rows.filter((row) => row[measure.key] != null)
    .map((row) => ({ at: row.at, name: row.name, value: row[measure.key] * measure.times, text: measure.text(row) }));
  const totals = new Map(parts(byDay).map(({ at, text }) => [at, text]));
  return card(["By day", muted(`${measure.unit}, by the date in UTC`)],
    dailyChart("Cost by day", parts(byDayAndDomain), { before: parts(byDayBefore), totals }));
}

function driversCard(scope, { period }, { change }, unit) {
  if (!change) {
    return period.beforeSince != null && card("What drove the change", period.costDaysNeeded
      ? empty(`The costs of the ${period.label} before do not fit in this file.`, "Choose a shorter period, or run ", code(`dbt-obs report --cost-days ${period.costDaysNeeded}`), ".")
      : empty(`No cost of the ${period.label} before is recorded.`));
  }
  const rows = change.drivers.map((row) => ({ ...row, node: scope.nodes[row.node] }));
  const statements = ({ statements: now, before }) => [count(now), muted(before ? ` (was ${count(before)})` : " (new)")];
  const isScaled = change.measure === "cost" && unit.times > 1;
  const words = (row) => (isScaled ? `${row.change > 0 ? "+" : ""}${amount(row.change * unit.times)}` : row.text);
  return card(["What drove the change", muted(`against the ${period.label} before`, isScaled && `, in ${unit.words}`)],
    table("drivers", [
      senderColumn("Model or test"),
      { ...numbers("Change", (row) => row.change), cell: (row) => shift(row.change, words(row)) },
      { ...numbers("Statements", (row) => row.statements), cell: statements },
    ], rows, { nothing: "Nothing changed." }));
}

function noCosts(scope, filter) {
  if (scope.costViews.length) return empty(`No cost in ${filter.period.costWords} matches the filters.`, "Try a longer period.");
  return scope.runsHere
    ? empty("No statement has been recorded yet.", "Run ", code("dbt-obs run all"), ". ",
      code("dbt-obs doctor"), " checks that query history can be read.")
    : empty("No cost is known for these runs.", "Artifacts do not hold dbt's statements. Name the project with ",
      code("dbt-obs init"), ", then either run it with ", code("dbt-obs run all"), " or, on Snowflake and BigQuery, let ",
      code("dbt-obs record"), " read the query history.");
}

function cost(scope, filter) {
  const costs = scope.costs(filter);
  const top = heading("Cost", note(`${capital(filter.period.costWords)}, up to ${moment(DATA.now)} UTC`),
    costs?.change && note(scope.partlyRecorded(filter.period)));
  if (!costs) return [top, card(null, noCosts(scope, filter)), ...reuseCards(scope, filter)];
  const { total } = costs;
  const unit = moneyUnit([...costs.byNode, ...costs.overhead].map((row) => row.cost));
  const measure = measureOf(total, unit);
  const shares = { key: measure?.key, whole: total[measure?.key], unit };
  const named = (title) => ({ title, value: (row) => row.name });
  const methods = costs.methods.filter((method) => METHODS[method]);
  const slots = costs.slotsByDayAndJob.map(({ at, name, slotMs }) =>
    ({ at, name, value: slotMs / 3.6e6, text: `${figures(slotMs / 3.6e6, 3)} slot hours` }));
  const { audit, change } = costs;
  return [
    top,
    total.cost == null && card(null, empty("No cost is known, because no rate is set or no history could be read.",
      "Set ", code("costs.hourly_rate"), ", or on Snowflake ", code("costs.snowflake.credit_price"),
      ", in dbt_obs.yml. Then run ", code("dbt-obs record"), ".")),
    facts("tiles", [
      ["Total", money(total.costText), costs.caveat ?? methodWords(total.method)],
      change && ["Change", change.percent == null ? UNKNOWN : percentShift(change.percent), `${change.words} in the ${filter.period.label} before`],
      ["A day", money(costs.dailyText), `over ${counted(costs.days, "day")}`],
      ["Executing", span(total.seconds)],
      ["Credits", total.creditsText],
      audit && ["Auditing adds", audit.cost == null ? span(audit.seconds) : money(audit.costText), "which is in the total"],
      total.slotMs != null && ["Slot time", span(total.slotMs / 1000), `${bytes(total.billed)} billed`],
    ]),
    h("div", { class: "pair" }, trendCard(costs, measure), driversCard(scope, filter, costs, unit)),
    h("div", { class: "pair" },
      card(["By domain", muted("as tagged when each model ran")], costTable("domains", named("Domain"), costs.byDomain, shares)),
      card("By job", costTable("jobs", named("Job"), costs.byJob, shares))),
    total.slotMs != null && card(["BigQuery slot use", muted("slot hours")], dailyChart("Slot use by day", slots)),
    costs.byNode.length > 0 && card("By model", costTable("models", senderColumn("Model or test"), costs.byNode,
      { ...shares, detailed: true, first: 15, search: ({ node }) => `${node.name} ${kindOf(node)}` })),
    ...reuseCards(scope, filter, unit),
    costs.overhead.length > 0 && card(["Not models", muted("hooks, and statements that dbt sent for no node")],
      costTable("overhead", named("Sent for"), costs.overhead, { ...shares, detailed: true })),
    costs.otherUse.length > 0 && card(["Other use of the warehouse", muted("not in the total")],
      costTable("other", named("Use"), costs.otherUse, { detailed: true, unit })),
    methods.length > 0 && card("Methods", facts("list", methods.map((m) => [methodWords(m), METHODS[m]]))),
  ];
}
