// Cost by day, domain, job and model. Every figure comes finished from data/costs.py.

const METHODS = {
  estimated: "From how long its statements ran, or from what dbt reported, at the rate in the settings.",
  metered: "A share of the credits that Snowflake metered, by execution time.",
  bytes_billed: "From the bytes that BigQuery billed.",
  slot_time: "From slot time under a BigQuery reservation.",
};
// When no rate is set, credits or time still show what is most expensive.
const MEASURES = [
  { key: "cost", unit: DATA.currency, text: (row) => money(row.costText) },
  { key: "credits", unit: "credits", text: (row) => `${row.creditsText} credits` },
  { key: "seconds", unit: "seconds executing", text: (row) => span(row.seconds) },
];

const methodWords = (method) => method?.replace("_", " ");

/** A table of costs. Each row shows its share of `whole`, if that is given. */
function costTable(name, first, rows, { key, whole, detailed, search }) {
  const share = (row) => (row[key] == null || !whole ? null : row[key] / whole);
  const optional = { optional: true };
  return table(name, [
    first,
    { ...numbers(DATA.currency, (row) => row.cost, null, optional), cell: (row) => row.costText },
    { ...numbers("Share", share, null, optional), cell: (row) => share(row) == null ? null : h("span", { class: "share" },
      h("span", null, h("i", { style: { width: `${100 * share(row)}%` } })), percent(share(row))) },
    { ...numbers("Credits", (row) => row.credits, null, optional), cell: (row) => row.creditsText },
    ...(detailed ? [
      numbers("Executing", (row) => row.seconds, span, optional),
      numbers("Billed", (row) => row.billed, bytes, optional),
      numbers("Slot time", (row) => row.slotMs && row.slotMs / 1000, span, optional),
    ] : []),
    { title: "Method", value: (row) => methodWords(row.method), ...optional },
  ], rows, { search });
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
  const top = heading("Cost", note(`${capital(filter.period.costWords)}, up to ${moment(DATA.now)} UTC`));
  if (!costs) return [top, card(null, noCosts(scope, filter)), ...reuseCards(scope, filter)];
  const { total } = costs;
  const measure = MEASURES.find(({ key }) => total[key] != null);
  const shares = { key: measure?.key, whole: total[measure?.key] };
  const named = (title) => ({ title, value: (row) => row.name });
  const model = { ...nameColumn("Model or test", (row) => row.node),
    cell: ({ node }) => [nodeLink(node), node.type !== "model" && tag(kindOf(node)), node.gone && tag("removed")] };
  const methods = costs.methods.filter((method) => METHODS[method]);
  const slotHours = (row) => row.slotMs / 3.6e6;
  return [
    top,
    total.cost == null && card(null, empty("No cost is known, because no rate is set or no history could be read.",
      "Set ", code("costs.hourly_rate"), ", or on Snowflake ", code("costs.snowflake.credit_price"),
      ", in dbt_obs.yml. Then run ", code("dbt-obs record"), ".")),
    facts("tiles", [
      ["Total", money(total.costText), costs.caveat ?? methodWords(total.method)],
      ["A day", money(costs.dailyText), `over ${counted(costs.days, "day")}`],
      ["Executing", span(total.seconds)],
      ["Credits", total.creditsText],
      total.slotMs != null && ["Slot time", span(total.slotMs / 1000), `${bytes(total.billed)} billed`],
    ]),
    measure && card(["By day", muted(`${measure.unit}, by the date in UTC`)],
      dailyChart("Cost by day", costs.byDayAndDomain, (row) => row[measure.key], measure.text)),
    h("div", { class: "pair" },
      card(["By domain", muted("as tagged when each model ran")], costTable("domains", named("Domain"), costs.byDomain, shares)),
      card("By job", costTable("jobs", named("Job"), costs.byJob, shares))),
    total.slotMs != null && card(["BigQuery slot use", muted("slot hours")], dailyChart("Slot use by day",
      costs.slotsByDayAndJob, slotHours, (row) => `${figures(slotHours(row), 3)} slot hours`)),
    costs.byNode.length > 0 && card("By model", costTable("models", model, costs.byNode,
      { ...shares, detailed: true, search: ({ node }) => `${node.name} ${kindOf(node)}` })),
    ...reuseCards(scope, filter),
    costs.overhead.length > 0 && card(["Not models", muted("hooks, and statements that dbt sent for no node")],
      costTable("overhead", named("Sent for"), costs.overhead, { ...shares, detailed: true })),
    costs.otherUse.length > 0 && card(["Other use of the warehouse", muted("not in the total")],
      costTable("other", named("Use"), costs.otherUse, { detailed: true })),
    methods.length > 0 && card("Methods", facts("list", methods.map((m) => [methodWords(m), METHODS[m]]))),
  ];
}
