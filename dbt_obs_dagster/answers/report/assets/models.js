// The list of models.

const ADVICE_WORDS = {
  regression: "Slower than usual", make_incremental: "Make incremental",
  cluster_or_partition: "Cluster or partition", larger_warehouse: "Larger warehouse",
  reduce_queueing: "Reduce queueing",
};
const scannedShare = ({ metrics }) =>
  (metrics?.partitions_total ? metrics.partitions_scanned / metrics.partitions_total : null);

function removedCard(removed) {
  const columns = [
    nameColumn("Model"), domainColumn,
    { title: "Renamed to", optional: true, value: (node) => node.renamedTo?.name, cell: (node) => node.renamedTo && nodeLink(node.renamedTo) },
    { title: "Left behind", value: (node) => node.leftBehind, cell: (node) => node.leftBehind && code(node.leftBehind) },
    numbers("Removed", (node) => node.removedAt, ago),
    { ...numbers("Last built", (node) => node.successAt), cell: (node) => ago(node.successAt) },
  ];
  return card(["Removed models", muted("dbt does not drop their tables")],
    table("removed", columns, removed, { search: removed.length > 12 ? searchText : null }));
}

function models(scope, filter) {
  const listed = byGravity(scope.models.filter(filter.node));
  const removed = scope.removed.filter(filter.node);
  const costs = scope.nodeCosts(filter);
  const unit = moneyUnit(listed.map((node) => costs.get(node)?.cost));
  const adviceOf = (node) => (node.advice ?? []).map(({ kind }) => ADVICE_WORDS[kind]);
  const metric = { optional: true };
  const columns = [
    { ...nameColumn("Model"), cell: (node) => [nodeLink(node),
      h("small", null, [node.domain !== NO_DOMAIN && node.domain, node.job, node.materialized].filter(Boolean).join(" · "))] },
    stateColumn,
    { ...numbers("Last built", (node) => node.successAt), cell: (node) => (node.isBuilt ? ago(node.successAt) : null) },
    numbers("Took", (node) => (node.outcome === "success" ? node.successS : null), span),
    numbers("Usually", (node) => node.usual?.seconds, span),
    moneyColumn(unit, (node) => costs.get(node), `Cost, ${unit.words}`),
    numbers("Scanned", (node) => node.metrics?.bytes_scanned, bytes, metric),
    numbers("Partitions", scannedShare, percent, metric),
    numbers("Spilled", (node) => node.metrics?.bytes_spilled, bytes, metric),
    numbers("Queued", (node) => node.metrics?.queued_s, span, metric),
    numbers("Slot time", (node) => node.metrics?.slot_ms && node.metrics.slot_ms / 1000, span, metric),
    { title: "Advice", optional: true, value: (node) => adviceOf(node)[0], cell: (node) => adviceOf(node).map(tag) },
  ];
  const search = (node) => [searchText(node), ...adviceOf(node)].join(" ");
  const unbuilt = listed.filter((node) => !node.isBuilt).length;
  const besides = unbuilt ? `, and ${count(unbuilt)} more that dbt does not build, such as ephemeral ones` : "";
  return [
    heading("Models", note(`${count(countAll(scope.counts(filter).models))}, with seeds and snapshots${besides}. `,
      `Costs cover ${filter.period.costWords}.`)),
    card(null, table("models", columns, listed, { search })),
    removed.length > 0 && removedCard(removed),
  ];
}
