// Cost by day, domain, job and model.

const METHODS = {
  estimated: "From how long its statements ran, or from what dbt reported, at the rate in the settings.",
  metered: "A share of the credits that Snowflake metered, by execution time.",
  bytes_billed: "From the bytes that BigQuery billed.",
  slot_time: "From slot time under a BigQuery reservation.",
};
const NOT_OURS = { not_dbt: "Not dbt", idle: "Idle", unrecorded_dbt: "dbt runs not recorded" };

function methodOf(rows) {
  const methods = new Set(rows.map((row) => row.method).filter((method) => method && method !== "no_warehouse"));
  return methods.size > 1 ? "mixed" : [...methods][0]?.replace("_", " ");
}

/** The file may hold fewer days of costs than the period has. */
function costPeriod(filter) {
  const first = (DATA.costSince ?? -Infinity) * DAY;
  const since = Math.max(first, filter.costSince);
  return first > filter.costSince || filter.days === 1 ? `the days since ${shortDate(since)}` : filter.words;
}

function costTable(name, first, rows, groupOf, key, { detailed, search } = {}) {
  const sums = ["cost", "credits", "seconds", "slotMs", "billed"];
  const groups = [...groupBy(rows, groupOf)]
    .map(([group, part]) => ({ group, method: methodOf(part), ...named(sums, sums.map((sum) => total(part, sum))) }))
    .sort((a, b) => (b[key] ?? -1) - (a[key] ?? -1));
  const whole = total(rows, key);
  const share = (row) => (row[key] == null || !whole ? null : row[key] / whole);
  const extra = { optional: true, minor: true };
  return table(name, [
    first,
    numbers(DATA.currency, (row) => row.cost, amount, { optional: true }),
    { ...numbers("Share", share), cell: (row) => share(row) == null ? null : h("span", { class: "share" },
      h("span", null, h("i", { style: { width: `${100 * share(row)}%` } })), percent(share(row))) },
    numbers("Credits", (row) => row.credits, amount, extra),
    ...(detailed ? [
      numbers("Executing", (row) => row.seconds, span, extra),
      numbers("Billed", (row) => row.billed, bytes, extra),
      numbers("Slot time", (row) => row.slotMs && row.slotMs / 1000, span, extra),
    ] : []),
    { title: "Method", value: (row) => row.method, ...extra },
  ], groups, { search });
}

function noCosts(scope, filter) {
  if (scope.costs.length) return empty(`No cost in ${filter.words} matches the filters.`, "Try a longer period.");
  return scope.runsHere
    ? empty("No statement has been recorded yet.", "Run ", code("dbt-obs run all"), ". ",
      code("dbt-obs doctor"), " checks that query history can be read.")
    : empty("No cost is known for these runs.", "Artifacts do not hold dbt's statements. Name the project with ",
      code("dbt-obs init"), ", then either run it with ", code("dbt-obs run all"), " or, on Snowflake and BigQuery, let ",
      code("dbt-obs record"), " read the query history.");
}

function cost(scope, filter) {
  const rows = scope.costs.filter(filter.cost);
  const top = heading("Cost", note(capital(costPeriod(filter)), ", by the day in UTC"));
  if (rows.length === 0) return [top, card(null, noCosts(scope, filter))];
  // Without a rate, credits or time still show where the money goes.
  const [key, what, format] = [
    ["cost", DATA.currency, money], ["credits", "credits", amount], ["seconds", "seconds executing", span],
  ].find(([name]) => total(rows, name) != null) ?? [];
  const shared = filter.domain || filter.job ? []
    : DATA.shared.map((row) => unpackCost(row, [])).filter(filter.cost);
  const [spent, unknown, slotMs, credits] = ["cost", "unknown", "slotMs", "credits"].map((sum) => total(rows, sum));
  const days = groupBy(rows, (row) => row.at).size;
  const plain = (title, words = (name) => name) => ({ title, value: (row) => words(row.group) });
  const model = { title: "Model or test", value: (row) => row.group?.name ?? "",
    cell: (row) => (row.group ? nodeLink(row.group) : muted("(no node)")) };
  const methods = [...new Set(rows.map((row) => row.method))].filter((method) => METHODS[method]);
  return [
    top,
    spent == null && card(null, empty("No cost is known, because no rate is set or no history could be read.",
      "Set ", code("costs.hourly_rate"), ", or on Snowflake ", code("costs.snowflake.credit_price"),
      ", in dbt_obs.yml. Then run ", code("dbt-obs record"), ".")),
    facts("tiles", [
      ["Total", money(spent), spent != null && unknown > 0 ? `without ${counted(unknown, "statement")} of unknown cost` : methodOf(rows)],
      ["A day", money(spent == null ? null : spent / days), `over ${counted(days, "day")} with runs`],
      ["Executing", span(total(rows, "seconds"))],
      credits != null && ["Credits", amount(credits)],
      slotMs != null && ["Slot time", span(slotMs / 1000), `${bytes(total(rows, "billed"))} billed`],
    ]),
    key && card(["By day", muted(what)], dailyChart("Cost by day", rows, key, format, (row) => row.domain)),
    h("div", { class: "pair" },
      card("By domain", costTable("domains", plain("Domain"), rows, (row) => row.domain, key)),
      card("By job", costTable("jobs", plain("Job"), rows, (row) => row.job, key))),
    slotMs != null && card(["BigQuery slot use", muted("slot hours")], dailyChart("Slot use by day",
      rows.map((row) => ({ ...row, hours: row.slotMs && row.slotMs / 3.6e6 })), "hours",
      (hours) => `${figures(hours, 3)} slot hours`, (row) => row.job)),
    card("By model", costTable("models", model, rows, (row) => row.node, key, { detailed: true, search: model.value })),
    shared.length > 0 && card("Other use of the warehouse",
      costTable("other", plain("Use", (name) => NOT_OURS[name]), shared, (row) => row.job, key, { detailed: true })),
    methods.length > 0 && card("Methods", facts("list", methods.map((m) => [m.replace("_", " "), METHODS[m]]))),
  ];
}
