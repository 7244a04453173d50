// What is broken or overdue now, root causes first.

const CAUSE_TONES = {
  killed: "stop", canceled: "stop", skipped: "held", never_built: "none", schedule_missed: "late",
  stale_source: "late", unchecked_source: "stop", timed_out: "late", held: "held", rolled_back: "held",
};

function repair(reason) {
  return h("p", { class: "repair" }, muted(reason.remedy ? `${reason.remedy}, then run ` : "Run "), code(reason.command));
}

/** `words` is given the count, as in "3 models". */
function impact(nodes, words) {
  return nodes.length > 0 && h("p", { class: "affected" }, muted(`${words(counted(nodes.length, "model"))}: `),
    nodes.slice(0, 6).map((node, place) => [place > 0 && ", ", nodeLink(node)]), nodes.length > 6 && ", …");
}

function causeItem(cause) {
  return h("li", null, icon(CAUSE_TONES[cause.kind] ?? "bad"), h("div", null,
    h("h3", null, cause.node ? h("a", { href: nodeHref(cause.node) }, cause.headline) : cause.headline),
    h("p", { class: "meta" },
      cause.domains.filter((name) => name !== NO_DOMAIN).map(tag),
      cause.owner && muted(cause.owner),
      cause.attempt && runLink(cause.attempt, "See the run")),
    block(cause.error, "error brief"),
    cause.isFailure
      ? [impact(cause.blocked, (models) => `Blocks ${models}`), impact(cause.atRisk, (models) => `Puts ${models} at risk`)]
      : impact(cause.affected, (models) => `Affects ${models}`),
    repair(cause)));
}

function causeList(causes) {
  const list = h("ol", { class: "causes" });
  const show = (most) => replace(list, causes.slice(0, most).map(causeItem),
    causes.length > most && h("button", { class: "more", onclick: () => show(Infinity) },
      `Show all ${count(causes.length)}`));
  return show(6);
}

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
    [attemptLook(attempt)[0], `${attempt.status}, ${moment(attempt.at)}`, href("runs", attempt.id)];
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
  const cost = scope.costs(filter)?.total.costText;
  const succeeded = attempts.filter((attempt) => attempt.status === "success").length;
  const verdict = causes.length ? counted(causes.length, "problem") : "Nothing is failing or overdue";
  const rows = (groups, row) =>
    h("ul", { class: "rows" }, [...groups].sort((a, b) => a[0].localeCompare(b[0])).map((group) => row(...group)));

  return [
    heading(verdict, note(`${scope.title}, as of ${moment(DATA.now)} UTC`)),
    facts("tiles", [
      shareTile("Models up to date", counts.models, STATES, "ok"),
      shareTile("Tests passing", counts.tests, TEST_STATES, "passing"),
      ["Runs that succeeded", [count(succeeded), muted(` of ${count(attempts.length)}`)],
        filter.period.words + (retried ? `, ${count(retried)} with a further try` : "")],
      ["Cost", money(cost), cost == null ? "none known" : filter.period.costWords],
    ]),
    anomaliesCard(scope, filter),
    h("div", { class: "split" },
      card("Root causes", causes.length ? causeList(causes)
        : empty("There is nothing to repair.", "A failure, a stale source or a missed schedule would show here first.")),
      h("div", null,
        mutesCard(scope),
        card("Domains", domains.length ? rows(domains, domainRow)
          : empty("No model matches the filters.")),
        card("Jobs", attempts.length ? rows(groupBy(attempts, (attempt) => attempt.job), jobRow)
          : empty(`No run in ${filter.period.words}.`)))),
    notWatchedCard(scope.nodes.filter(filter.node), true),
  ];
}
