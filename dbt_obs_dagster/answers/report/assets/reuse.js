// The cost page's cards about reuse. Every figure comes finished from data/reuse.py.

function reuseTable(name, rows, ...more) {
  return table(name, [
    { ...nameColumn("Model or test", (row) => row.node),
      cell: ({ node }) => [nodeLink(node), node.type !== "model" && tag(kindOf(node)), node.gone && tag("removed")] },
    numbers("Runs", (row) => row.runs, count),
    numbers("Time", (row) => row.seconds, span),
    { ...numbers(DATA.currency, (row) => row.cost, null, { optional: true }), cell: (row) => row.costText },
    ...more,
  ], rows);
}

function reuseCards(scope, filter) {
  const summary = scope.reuse[filter.period.name];
  if (!summary) return [];
  const rowsOf = (part) => scope.nodes.filter(filter.node)
    .flatMap((node) => {
      const figures = node.reuse?.[filter.period.name];
      return figures?.[part] ? [{ node, obstacle: figures.obstacle, ...figures[part] }] : [];
    })
    .sort((a, b) => (b.cost ?? 0) - (a.cost ?? 0) || b.seconds - a.seconds);
  const [saved, needless] = ["saved", "needless"].map(rowsOf);
  const needed = rowsOf("needed").filter(({ node }) => !node.isTest);
  const words = summary.split("`").map((piece, place) => (place % 2 ? code(piece) : piece));
  return [
    card(["Reuse", muted("of all domains and jobs")], h("p", null, words)),
    saved.length > 0 && card(["Reused", muted("what the runs that were left out would have taken")], reuseTable("reused", saved)),
    needless.length > 0 && card(["Could be reused", muted("runs that could change nothing")], reuseTable("needless", needless)),
    needed.length > 0 && card(["Had to be built", muted("the dearest models")],
      reuseTable("needed", needed, { title: "Mostly because", value: (row) => row.obstacle })),
  ];
}
