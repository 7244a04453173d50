// Every model, and one node of any kind.

const ADVICE_WORDS = {
  regression: "Slower than usual", make_incremental: "Make incremental",
  cluster_or_partition: "Cluster or partition", larger_warehouse: "Larger warehouse",
  reduce_queueing: "Reduce queueing",
};
const scannedShare = ({ metrics }) => (metrics?.allPartitions ? metrics.partitions / metrics.allPartitions : null);

function models(scope, filter) {
  const assets = byGravity(scope.assets.filter(filter.node));
  const costs = new Map([...groupBy(scope.costs.filter(filter.cost), (row) => row.node)]
    .map(([node, rows]) => [node, total(rows, "cost")]));
  const adviceOf = (node) => (node.advice ?? []).map(([kind]) => ADVICE_WORDS[kind]);
  const metric = { optional: true, minor: true };
  const columns = [
    { ...nameColumn("Model"), cell: (node) => [nodeLink(node),
      h("small", null, [node.domain !== NO_DOMAIN && node.domain, node.job, node.materialized].filter(Boolean).join(" · "))] },
    stateColumn,
    { ...numbers("Last built", (node) => node.successAt), cell: (node) => ago(node.successAt), minor: true },
    numbers("Took", (node) => (node.outcome === "success" ? node.successS : null), span),
    numbers("Usually", (node) => node.usual?.[0], span, { minor: true }),
    numbers(`Cost, ${DATA.currency}`, (node) => costs.get(node), amount, metric),
    numbers("Scanned", (node) => node.metrics?.scanned, bytes, metric),
    numbers("Partitions", scannedShare, percent, metric),
    numbers("Spilled", (node) => node.metrics?.spilled, bytes, metric),
    numbers("Queued", (node) => node.metrics?.queued, span, metric),
    numbers("Slot time", (node) => node.metrics?.slotMs && node.metrics.slotMs / 1000, span, metric),
    { title: "Advice", optional: true, value: (node) => adviceOf(node)[0],
      cell: (node) => adviceOf(node).map((words) => h("span", { class: "tag" }, words)) },
  ];
  const search = (node) =>
    [node.name, node.domain, node.job, node.owner, node.materialized, nodeLook(node)[1], ...adviceOf(node)].join(" ");
  return [
    heading("Models", note(`${count(assets.length)}, with seeds and snapshots. Costs cover ${costPeriod(filter)}.`)),
    card(null, table("models", columns, assets, { search })),
  ];
}

function historyCard(node, filter) {
  const results = node.history.filter(filter.result);
  if (results.length === 0) return card("History", empty(`No charted run in ${filter.words} reached it.`));
  const isSource = node.type === "source";
  const points = results.map((result) => {
    const seconds = isSource ? result.age : finishedIn(result);
    const words = `${moment(result.attempt.at)}: ${result.status}${seconds == null ? "" : `, ${span(seconds)}`}`;
    return { at: result.attempt.at, tone: toneOf(result.outcome), seconds, words, href: href("runs", result.attempt.id) };
  });
  const level = isSource ? node.limits?.[1] ?? node.limits?.[0] : node.usual?.[0];
  const statuses = [...groupBy(results, (result) => result.status).values()];
  return card([isSource ? "Age of its data" : "History", muted(`its last ${counted(results.length, "run")}`)],
    durationChart(`History of ${node.name}`, points, level != null && { seconds: level, words: isSource ? "limit" : "usual" }),
    legend(...statuses.map((same) =>
      [same[0].outcome === "success" ? "point" : toneOf(same[0].outcome), `${count(same.length)} ${same[0].status}`])));
}

function metricFacts(node) {
  const { seconds, queued, scanned, spilled, sent, allPartitions, slotMs } = node.metrics;
  const known = (value, format) => (value == null ? null : format(value));
  return card(["Queries", muted("the average of its last builds")], facts("list", [
    ["Executing", known(seconds, span)], ["Queued", known(queued, span)], ["Scanned", known(scanned, bytes)],
    ["Partitions scanned", known(scannedShare(node), (share) => `${percent(share)} of ${count(Math.round(allPartitions))}`)],
    ["Spilled", known(spilled, bytes)], ["Sent over the network", known(sent, bytes)],
    ["Slot time", known(slotMs, (ms) => span(ms / 1000))],
  ]));
}

function nodePage(scope, filter, id, view) {
  const node = scope.nodes.find((known) => known.id === id);
  const up = back(view, VIEWS[view].title);
  if (!node) return [up, empty("This report has no such node.")];
  const costs = scope.costs.filter((row) => row.node === node && filter.cost(row));
  const error = node.reason?.error ?? node.message;
  const ran = node.isAsset || node.isTest;
  return [
    up,
    heading([node.name, badge(nodeLook(node))], node.sentence && h("p", { class: "lead" }, node.sentence)),
    (error || node.reason) && card(null, block(error, "error"), node.reason && repair(node.reason)),
    ran && facts("tiles", [
      ["Last success", ago(node.successAt), node.successAt && `${moment(node.successAt)} UTC`],
      ["That took", span(node.successS), node.usual && `usually ${span(node.usual[0])}, over ${counted(node.usual[1], "build")}`],
      node.isTest ? ["Failing rows", node.failures ?? UNKNOWN, node.flaky && "flaky"]
        : ["Due", node.dueAt ? ago(node.dueAt) : UNKNOWN, node.job],
      ["Cost", money(total(costs, "cost")), methodOf(costs) && `${methodOf(costs)}, ${costPeriod(filter)}`],
    ]),
    node.advice && card("Advice", h("ul", { class: "rows" }, node.advice.map(([, suggestion, evidence, since]) =>
      h("li", null, h("strong", null, suggestion), note(evidence, since && ` Slow since ${moment(since)} UTC.`))))),
    h("div", { class: "split" },
      (ran || node.history.length > 0) && historyCard(node, filter),
      card("About", node.description && h("p", { class: "description" }, node.description), facts("list", [
        ["Kind", [node.type.replace("_", " "), node.type === "model" && node.materialized && `, ${node.materialized}`]],
        ["Tests", node.isTest ? node.parents.map((parent) => h("div", null, nodeLink(parent))) : null],
        ["Domain", domainColumn.value(node)], ["Owner", node.owner], ["File", node.file && code(node.file)],
      ]))),
    node.metrics && metricFacts(node),
    !node.isTest && !node.gone && card("Lineage", lineage(node)),
    node.tests.length > 0 && card("Tests", table("tests", testColumns(filter).filter((c) => !c.general), byGravity(node.tests))),
    node.sql && card("Compiled SQL", block(node.sql)),
  ];
}
