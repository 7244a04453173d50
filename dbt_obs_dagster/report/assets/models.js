// The list of models.

const ADVICE_WORDS = {
  regression: "Slower than usual", make_incremental: "Make incremental",
  cluster_or_partition: "Cluster or partition", larger_warehouse: "Larger warehouse",
  reduce_queueing: "Reduce queueing",
};
const scannedShare = ({ metrics }) =>
  (metrics?.partitions_total ? metrics.partitions_scanned / metrics.partitions_total : null);

function models(scope, filter) {
  const [assets, ephemerals] = [scope.assets, scope.ephemerals].map((nodes) => byGravity(nodes.filter(filter.node)));
  const costs = scope.nodeCosts(filter);
  const adviceOf = (node) => (node.advice ?? []).map(({ kind }) => ADVICE_WORDS[kind]);
  const metric = { optional: true };
  const columns = [
    { ...nameColumn("Model"), cell: (node) => [nodeLink(node),
      h("small", null, [node.domain !== NO_DOMAIN && node.domain, node.job, node.materialized].filter(Boolean).join(" · "))] },
    stateColumn,
    { ...numbers("Last built", (node) => node.successAt), cell: (node) => (node.isEphemeral ? null : ago(node.successAt)) },
    numbers("Took", (node) => (node.outcome === "success" ? node.successS : null), span),
    numbers("Usually", (node) => node.usual?.seconds, span),
    { ...numbers(`Cost, ${DATA.currency}`, (node) => costs.get(node)?.cost, null, metric), cell: (node) => costs.get(node)?.costText },
    numbers("Scanned", (node) => node.metrics?.bytes_scanned, bytes, metric),
    numbers("Partitions", scannedShare, percent, metric),
    numbers("Spilled", (node) => node.metrics?.bytes_spilled, bytes, metric),
    numbers("Queued", (node) => node.metrics?.queued_s, span, metric),
    numbers("Slot time", (node) => node.metrics?.slot_ms && node.metrics.slot_ms / 1000, span, metric),
    { title: "Advice", optional: true, value: (node) => adviceOf(node)[0], cell: (node) => adviceOf(node).map(tag) },
  ];
  const search = (node) => [searchText(node), ...adviceOf(node)].join(" ");
  const besides = ephemerals.length ? `, and ${counted(ephemerals.length, "ephemeral model")}` : "";
  return [
    heading("Models", note(`${count(assets.length)}, with seeds and snapshots${besides}. Costs cover ${filter.period.costWords}.`)),
    card(null, table("models", columns, byGravity([...assets, ...ephemerals]), { search })),
  ];
}
