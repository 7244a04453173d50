// The cost page's cards about reuse. Every figure comes finished from data/reuse.py.

function reuseCards(scope, filter, unit) {
  const view = scope.reuse.find(({ periods }) => periods.includes(filter.period.name));
  if (!view) return [];
  const list = (name, title, remark, ...more) => {
    const rows = objects(view[name]).map((row) => ({ ...row, node: scope.nodes[row.node] })).filter(({ node }) => filter.node(node));
    return rows.length > 0 && card([title, muted(remark)], table(name, [
      senderColumn("Model or test"),
      numbers("Runs", (row) => row.runs, count),
      numbers("Time", (row) => row.seconds, span),
      moneyColumn(unit ?? moneyUnit(rows.map((row) => row.cost))),
      ...more,
    ], rows, { search: ({ node }) => `${node.name} ${kindOf(node)}`, noun: "models and tests", first: 10 }));
  };
  return [
    card(["Reuse", muted("of all domains and jobs")], h("p", null, withCode(view.summary))),
    list("saved", "Reused", "what the runs that were left out would have taken"),
    list("needless", "Could be reused", "runs that could change nothing"),
    list("needed", "Had to be built", "the most expensive first", { title: "Mostly because", value: (row) => textAt(row.obstacle) }),
  ];
}
