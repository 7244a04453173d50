// The page of one node: a model, a test or a source.

function historyCard(node, filter) {
  const results = node.history.filter(filter.result);
  if (results.length === 0) return card("History", empty(`No charted run in ${filter.period.words} reached it.`));
  const isSource = node.type === "source";
  const points = results.map((result) => {
    const seconds = isSource ? result.age : finishedIn(result);
    const words = `${moment(result.attempt.at)}: ${spaced(result.status)}${seconds == null ? "" : `, ${span(seconds)}`}`;
    return { at: result.attempt.at, tone: resultTone(result), seconds, words, href: href("runs", result.attempt.id) };
  });
  const level = isSource ? node.limits?.error ?? node.limits?.warn : node.usual?.seconds;
  const statuses = [...groupBy(results, (result) => result.status).values()];
  return card([isSource ? "Age of its data" : "History", muted(`its last ${counted(results.length, "run")}`)],
    durationChart(`History of ${node.name}`, points, level != null && { seconds: level, words: isSource ? "limit" : "usual" }),
    legend(...statuses.map((same) =>
      [same[0].outcome === "success" ? "point" : resultTone(same[0]), `${count(same.length)} ${spaced(same[0].status)}`])));
}

function metricFacts(node) {
  const { metrics } = node;
  const known = (value, format) => (value == null ? null : format(value));
  return card(["Queries", muted("the average of its last builds")], facts("list", [
    ["Executing", known(metrics.execution_s, span)],
    ["Queued", known(metrics.queued_s, span)],
    ["Scanned", known(metrics.bytes_scanned, bytes)],
    ["Partitions scanned", known(scannedShare(node), (share) => `${percent(share)} of ${count(Math.round(metrics.partitions_total))}`)],
    ["Spilled", known(metrics.bytes_spilled, bytes)],
    ["Sent over the network", known(metrics.bytes_sent_over_network, bytes)],
    ["Slot time", known(metrics.slot_ms, (ms) => span(ms / 1000))],
  ]));
}

function sqlCard(node) {
  const { text, firstLine, errorLine, linesAdded, linesLeftOut } = node.sql;
  // The numbers are drawn by the style sheet, so that a copy of the SQL does not include them.
  const lines = text.split("\n").map((line, place) =>
    h(firstLine + place === errorLine ? "mark" : "span", { "data-line": firstLine + place }, `${line}\n`));
  const listing = h("pre", { class: "sql", tabindex: 0 }, h("div", null, lines));
  whenAttached.push(() => {
    listing.scrollTop = (listing.querySelector("mark")?.offsetTop ?? 0) - listing.clientHeight / 2;
  });
  const mayBeOff = node.status === "error" && !errorLine;
  return card(["Compiled SQL", muted(`as of ${moment(node.sqlAt)} UTC`)],
    listing,
    linesAdded && note(`Numbered as in the error, which also counts ${counted(linesAdded, "line")} that dbt sent before this SQL.`),
    mayBeOff && note("A line number in the database's error also counts what dbt sent before this SQL."),
    linesLeftOut && note(`${counted(linesLeftOut, "line")} did not fit. `, code(`dbt-obs why ${node.name}`), " saves the whole SQL."));
}

const momentTile = (label, at) => [label, ago(at), at && `${moment(at)} UTC`];

/** Returns a node's summary tiles. For a removed node, only a model's last success is known. */
function tilesOf(node) {
  if (node.removedAt) return [momentTile("Removed", node.removedAt), momentTile("Last success", node.successAt)];
  if (node.gone) return [];
  return [
    momentTile("Last success", node.successAt),
    ["That took", span(node.successS), node.usual && `usually ${span(node.usual.seconds)}, over ${counted(node.usual.builds, "build")}`],
    node.isTest ? ["Failing rows", node.failures == null ? UNKNOWN : count(node.failures), node.flaky && "flaky"]
      : ["Due", node.dueAt ? ago(node.dueAt) : UNKNOWN, [node.job, node.isOverdue && ", overdue"]],
  ];
}

function summaryCards(scope, filter, node) {
  const cost = scope.nodeCosts(filter).get(node);
  const ran = node.isBuilt || node.isTest;
  return [
    troubleCards(scope, node),
    node.sample && sampleCard(node),
    ran && facts("tiles", [
      ...tilesOf(node),
      ["Cost", money(cost?.costText), cost?.method && [`${methodWords(cost.method)}, ${filter.period.costWords}`,
        cost.percent != null && [", ", percentShift(cost.percent)]]],
    ]),
    node.advice && card("Advice", h("ul", { class: "rows" }, node.advice.map(({ suggestion, evidence, slowSince }) =>
      h("li", null, h("strong", null, suggestion), note(evidence, slowSince && ` Slow since ${moment(slowSince)} UTC.`))))),
    h("div", { class: "split" },
      (ran || node.history.length > 0) && historyCard(node, filter),
      card("About", node.description && h("p", { class: "description" }, node.description), facts("list", [
        ["Kind", [kindOf(node), node.type === "model" && node.materialized && `, ${node.materialized}`]],
        ["Tests", node.isTest ? node.parents.map((parent) => h("div", null, nodeLink(parent))) : null],
        ["Renamed to", node.renamedTo && nodeLink(node.renamedTo)],
        ["Left behind", node.leftBehind && code(node.leftBehind)],
        ["Last backfill", node.backfillAt && `${moment(node.backfillAt)} UTC`],
        ["Reuse", node.reuse && withCode(node.reuse)],
        ["Audit", cost?.auditText && ["It adds ", money(cost.auditText), " of the cost."]],
        ["Domain", domainColumn.value(node)], ["Owner", node.owner], ["File", node.file && code(node.file)],
      ]))),
  ];
}

/** The tabs that a node has something for. A tab's `tone` marks trouble behind it. */
function tabsOf(scope, filter, node) {
  const worstTest = ["bad", "warn"].find((tone) => node.tests.some((test) => toneOf(test.outcome) === tone));
  return [
    { name: "summary", title: "Summary", draw: () => summaryCards(scope, filter, node) },
    node.tests.length > 0 && { name: "tests", title: ["Tests", muted(count(node.tests.length))], tone: worstTest, draw: () =>
      card(null, table("own-tests", testColumns(filter).filter((c) => !c.general), byGravity(node.tests), { search: searchText, noun: "tests" })) },
    (node.monitors || node.values || node.notWatched) && { name: "monitors", title: "Monitors", tone: anomaliesOf(node).length > 0 && "warn",
      draw: () => [node.monitors && monitorsCard(node, filter), node.values && valuesCard(node), notWatchedCard([node])] },
    !node.isTest && !node.gone && { name: "lineage", title: "Lineage", draw: () => lineageCards(node) },
    (node.lineage || (DATA.lineageNames === null && node.isAsset)) && { name: "columns", title: "Columns", draw: () => columnsCard(scope, node) },
    (node.sql || node.metrics) && { name: "sql", title: "SQL", draw: () => [node.sql && sqlCard(node), node.metrics && metricFacts(node)] },
  ].filter(Boolean);
}

function tabbed(node, tabs) {
  const { tab, column } = currentRoute().query;
  const chosen = tabs.find(({ name }) => name === (tab ?? (column && "columns"))) ?? tabs[0];
  const link = (own, place) => h("a", {
    href: nodeHref(node, place > 0 && own.name), id: `tab-${own.name}`, role: "tab",
    "aria-selected": String(own === chosen), tabindex: own === chosen ? 0 : -1,
    onkeydown: (event) => {
      const step = !event.altKey && !event.metaKey && { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      const next = step && event.target.parentElement.children[(place + step + tabs.length) % tabs.length];
      if (!next) return;
      next.focus();
      next.click();
    },
  }, own.title, own.tone && icon(own.tone));
  return [tabs.length > 1 && h("div", { class: "tabs", role: "tablist" }, tabs.map(link)),
    h("div", { class: "panel", role: "tabpanel", "aria-labelledby": `tab-${chosen.name}` }, chosen.draw())];
}

function nodePage(scope, filter, id, view) {
  const node = scope.nodes.find((known) => known.id === id);
  const up = back(view, VIEWS[view].title);
  if (!node) return [up, empty("This report has no such node.")];
  const attempt = node.reason?.attempt ?? node.lastAttempt;
  return [
    up,
    heading([node.name, badge(nodeLook(node)), mutedTag(node)], node.sentence && h("p", { class: "lead" }, node.sentence),
      attempt && h("p", { class: "meta" }, runLink(attempt, "See the run"), dagsterLink(attempt))),
    tabbed(node, tabsOf(scope, filter, node)),
  ];
}
