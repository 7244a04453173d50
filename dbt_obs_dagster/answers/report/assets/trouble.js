// What is told of a problem, on the overview and on a node's page: the edit or the data behind it,
// who was told, and the repair.

const mutedTag = ({ mutedUntil }) =>
  mutedUntil && h("span", { class: "tag muted-problem" }, `Muted until ${moment(mutedUntil)} UTC`);

function repair(reason) {
  return h("p", { class: "repair" }, muted(reason.remedy ? `${reason.remedy}, then run ` : "Run "), code(reason.command));
}

/** The words are those of `why`, from alerts/rules/changes.py. */
function whatChanged({ summary, commit, diff, data = [] }) {
  const kind = (line) => ({ "+": "added", "-": "removed" })[line[0]];
  return h("div", { class: "change" },
    h("p", null, summary),
    diff && block(diff.split("\n").map((line) => h("span", { class: kind(line) }, `${line}\n`)), "diff"),
    commit && h("p", null, muted("Commit: "), commit),
    data.length > 0 && h("ul", { class: "data" }, data.map((line) => h("li", null, line))));
}

/** The anomalies above a node that nothing further up explains. */
function anomaliesAbove(node) {
  return [...stepsFrom(node)].filter(([, steps]) => steps < 0)
    .flatMap(([above]) => anomaliesOf(above).filter(({ cause }) => !cause));
}

const anomalyLink = ({ node, words }) => h("a", { href: nodeHref(node, "monitors") }, `${node.name} ${words}`);

/** Shows what is wrong with a node. The error may be another node's, such as a blocking ancestor's. */
function troubleCards(scope, node) {
  const { reason, change } = node;
  const error = reason ? reason.error : node.message;
  const culprit = reason?.culprit !== node && reason?.culprit;
  const lines = (items, draw = (item) => item) => (items?.length ? items.map((item) => h("div", null, draw(item))) : null);
  const troubled = [node, ...node.tests].filter((test) => test.type === "test" && ["fail", "warn"].includes(test.status));
  const others = facts("list", [
    ["Also", node.also && [lines(node.also, (clause) => `${capital(clause)}.`),
      node.moreReasons && muted(`And ${count(node.moreReasons)} more, which `, code(`dbt-obs why ${node.name} --json`), " lists.")]],
    ["Failing rows", lines(troubled, (test) => code(`dbt-obs show ${test.name} --rows`))],
    ["Anomaly", lines(anomaliesOf(node), (anomaly) => [anomalyLink(anomaly), " ", mutedTag(anomaly)])],
    ["Anomaly above", lines(anomaliesAbove(node), anomalyLink)],
    ["Retries", node.retries],
    ["Hold", node.hold],
    ["Incident", lines(node.incidents?.map((id) => scope.incidents[id]), ({ summary, told }) => [summary, h("small", null, told)])],
  ]);
  return [
    (error || reason) && card(error && culprit && ["The error of", nodeLink(culprit)],
      block(error, "error"), reason && repair(reason)),
    change && card("What changed", whatChanged(change)),
    others.childElementCount > 0 && card(null, others),
  ];
}

/** A mute silences alerts and nothing else, so the problems that it covers are still listed. */
function mutesCard({ mutes }) {
  return mutes.length > 0 && card("Muted", h("ul", { class: "rows", id: "mutes" }, mutes.map((mute, place) =>
    h("li", null, h("div", null, mute.sentence), mute.problems.length > 0 && note("Open: ", inline(`mute ${place}`, mute.problems, 5))))));
}

/** The open incidents that are no failure of a node, such as a missed freshness check or a slow model. */
function otherIncidentsCard(scope, { domain }) {
  const others = Object.values(scope.incidents)
    .filter(({ standsAlone, domains }) => standsAlone && (!domain || (domains.length ? domains : [NO_DOMAIN]).includes(domain)));
  const item = (incident) => h("li", null, icon("warn"), h("div", null, h("h3", null, incident.summary),
    h("p", { class: "meta" }, mutedTag(incident), incident.domains.map(tag), muted(incident.told))));
  return others.length > 0 && card("Other open incidents",
    firstOf("other incidents", h("ol", { class: "causes", id: "other-incidents" }), others, 4, (some) => some.map(item)));
}
