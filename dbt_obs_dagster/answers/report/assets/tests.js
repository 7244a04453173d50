// Tests and sources.

const lastColumn = (title) =>
  ({ ...numbers(title, (node) => node.lastAt), cell: (node) => ago(node.lastAt) });

/** Returns the columns of a table of tests. Those marked `general` add nothing on a model's own page. */
function testColumns(filter) {
  return [
    nameColumn("Test"),
    stateColumn,
    { title: "On", general: true, value: (test) => test.parents[0]?.name,
      cell: (test) => test.parents.slice(0, 3).map((parent) => h("div", null, nodeLink(parent))) },
    numbers("Failing rows", (test) => test.failures || null, count, { optional: true }),
    lastColumn("Last run"),
    historyColumn(filter),
  ];
}

function testsAndSources(scope, filter) {
  const tests = byGravity(scope.tests.filter(filter.node));
  const flaky = tests.filter((test) => test.flaky).sort((a, b) => b.flaky.flip_count - a.flaky.flip_count);
  const sources = byGravity(scope.sources.filter(filter.node));
  const counts = scope.counts(filter);
  const unlimited = sources.length - countAll(counts.sources);
  // The age is shown only for a recent check, because an old one says nothing about today.
  const age = (source) => (["fresh", "late", "stale"].includes(source.freshness) ? source.history[0]?.age : null);
  const flakyColumns = [
    nameColumn("Test"), stateColumn,
    numbers("Runs", (test) => test.flaky.run_count, count),
    numbers("Failures", (test) => test.flaky.failure_count, count),
    numbers("Changes", (test) => test.flaky.flip_count, count),
    historyColumn(filter),
  ];
  const sourceColumns = [
    nameColumn("Source"), stateColumn, domainColumn,
    numbers("Age", age, span),
    numbers("Warns after", (source) => source.limits?.warn, span, { optional: true }),
    numbers("Stale after", (source) => source.limits?.error, span, { optional: true }),
    lastColumn("Checked"), historyColumn(filter),
  ];
  const search = (node) => [searchText(node), ...node.parents.map((p) => p.name)].join(" ");
  return [
    heading("Tests and sources", note("Each one's latest verdict. A skipped test keeps the one before.")),
    facts("tiles", [
      shareTile("Tests passing", counts.tests, TEST_STATES, "passing"),
      ["Flaky tests", count(flaky.length), `in ${counted(DATA.historyDays, "day")}`],
      shareTile("Sources fresh", counts.sources, FRESHNESS, "fresh"),
    ]),
    flaky.length > 0 && card(["Flaky tests", muted("their verdicts keep changing")], table("flaky", flakyColumns, flaky)),
    card(["Source freshness", unlimited > 0 && muted(`${count(unlimited)} of these ${count(sources.length)} ${unlimited > 1 ? "have" : "has"} no limit`)], table("sources", sourceColumns, sources, { search: sources.length > 12 ? search : null }),
      sources.length > 0 && !sources.some((source) => source.outcome) && note("None has been checked. Give them a freshness limit, then run ",
        code(scope.runsHere ? "dbt-obs run source_freshness" : "dbt source freshness"), ".")),
    card("Tests", table("tests", testColumns(filter), tests, { search })),
  ];
}
