// What is broken or overdue now, root causes first.

const CAUSE_TONES = {
  killed: "stop", canceled: "stop", skipped: "held", never_built: "none", schedule_missed: "late",
  stale_source: "late", unchecked_source: "stop", timed_out: "late", held: "held", rolled_back: "held",
};

/** `words` is given the count, as in "3 models". `name` tells the list from others on its page. */
function impact(name, nodes, words) {
  const said = words(counted(nodes.length, "model"));
  return nodes.length > 0 && h("p", { class: "affected" }, muted(`${said}: `), inline(`${name} ${said}`, nodes, 6, nodeLink));
}

function causeItem(cause, place) {
  const name = `cause ${place}`;
  return h("li", null, icon(CAUSE_TONES[cause.kind] ?? "bad"), h("div", null,
    h("h3", null, cause.node ? h("a", { href: nodeHref(cause.node) }, cause.headline) : cause.headline),
    h("p", { class: "meta" },
      mutedTag(cause),
      cause.domains.filter((domain) => domain !== NO_DOMAIN).map(tag),
      cause.owner && muted(cause.owner),
      cause.attempt && runLink(cause.attempt, "See the run")),
    cause.node?.state === "rejected" && h("p", { class: "rejection" }, badge(STATES.rejected), " ", cause.node.left),
    block(cause.error, "error brief"),
    cause.change && whatChanged(cause.change),
    cause.isFailure
      ? [impact(name, cause.blocked, (models) => `Blocks ${models}`), impact(name, cause.atRisk, (models) => `Puts ${models} at risk`)]
      : cause.affected.some((node) => node !== cause.node) && impact(name, cause.affected, (models) => `Affects ${models}`),
    repair(cause)));
}

const causeList = (causes) => firstOf("causes", h("ol", { class: "causes" }), causes, 6, (some) => some.map(causeItem));

function domainRow(domain, models) {
  const parts = tally(models, STATES);
  return h("li", null,
    h("p", null, h("a", { href: href("models", null, { domain }), class: "name" }, domain),
      muted(counted(countAll(models), "model"))),
    h("div", { class: "meter", "aria-hidden": "true" },
      parts.map(({ tone, size }) => h("i", { class: tone, style: { flexGrow: size } }))),
    legend(...parts.map(({ tone, words }) => [tone, words])));
}

function jobRow(job, attempts) {
  const [last] = attempts;
  const mark = (attempt) =>
    [attemptLook(attempt)[0], `${spaced(attempt.status)}, ${moment(attempt.at)}`, href("runs", attempt.id)];
  return h("li", null,
    h("p", null, h("a", { href: href("runs", null, { job }), class: "name" }, job),
      muted(ago(last.at), `, ${spaced(last.status)}`, last.breached && ", over its SLA")),
    strip(attempts.slice(0, 16).map(mark), 16));
}

function overview(scope, filter) {
  const counts = scope.counts(filter);
  const domains = (filter.domain ? [filter.domain] : scope.domains)
    .map((domain) => [domain, scope.counts({ domain, job: filter.job }).models])
    .filter(([, models]) => countAll(models) > 0);
  const causes = scope.causes.filter(filter.cause);
  const attempts = lastTries(scope.attempts.filter(filter.attempt));
  const retried = attempts.filter((attempt) => attempt.tryNumber).length;
  const costs = scope.costs(filter);
  const cost = costs?.total.costText;
  const anomalies = anomaliesCard(scope, filter);
  const succeeded = attempts.filter((attempt) => attempt.status === "success").length;
  const verdict = (causes.length ? counted(causes.length, "problem") : "Nothing is failing or overdue")
    + (!anomalies ? "" : causes.length ? ", and anomalies in the data" : ", but the data has anomalies");
  const rows = (groups, row) =>
    h("ul", { class: "rows" }, [...groups].sort((a, b) => a[0].localeCompare(b[0])).map((group) => row(...group)));

  return [
    heading(verdict, note(`${scope.title}, as of ${moment(DATA.now)} UTC`),
      !DATA.hasArchive && note("The archive could not be read, so incidents, mutes, anomalies and what changed are left out.")),
    facts("tiles", [
      shareTile("Models up to date", counts.models, STATES, "ok"),
      shareTile("Tests passing", counts.tests, TEST_STATES, "passing"),
      ["Runs that succeeded", [count(succeeded), muted(` of ${count(attempts.length)}`)],
        filter.period.words + (retried ? `, ${count(retried)} with a further try` : "")],
      ["Cost", money(cost), cost == null ? "none known" : [filter.period.costWords, costs.change && [", ", costShift(costs)]]],
    ]),
    h("div", { class: "split" },
      h("div", null,
        (causes.length > 0 || !anomalies) && card("Root causes", causes.length ? causeList(causes)
          : empty("There is nothing to repair.", "A failure, a stale source or a missed schedule would show here first.")),
        anomalies,
        otherIncidentsCard(scope, filter)),
      h("div", null,
        mutesCard(scope),
        card("Domains", domains.length ? rows(domains, domainRow)
          : empty("No model matches the filters.")),
        card("Jobs", attempts.length ? rows(groupBy(attempts, (attempt) => attempt.job), jobRow)
          : empty(`No run in ${filter.period.words}.`)))),
    notWatchedCard(scope.nodes.filter(filter.node), true),
  ];
}
