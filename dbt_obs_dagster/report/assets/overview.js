// What is broken or overdue now, root causes first.

const CAUSE_TONES = {
  killed: "stop", canceled: "stop", skipped: "held", never_built: "none", schedule_missed: "late",
  stale_source: "late",
};

function repair(reason) {
  return h("p", { class: "repair" }, muted(reason.remedy ? `${reason.remedy}, then run ` : "Run "), code(reason.command));
}

function causeItem(cause) {
  const others = cause.affected.filter((node) => node !== cause.node);
  return h("li", null, icon(CAUSE_TONES[cause.kind] ?? "bad"), h("div", null,
    h("h3", null, cause.node ? h("a", { href: nodeHref(cause.node) }, cause.headline) : cause.headline),
    h("p", { class: "meta" },
      cause.domains.filter((name) => name !== NO_DOMAIN).map(tag),
      cause.node?.owner && muted(cause.node.owner),
      cause.attempt && runLink(cause.attempt, "See the run")),
    block(cause.error, "error brief"),
    others.length > 0 && h("p", { class: "affected" }, muted(`Affects ${counted(others.length, "other model")}: `),
      others.slice(0, 6).map((node, place) => [place > 0 && ", ", nodeLink(node)]), others.length > 6 && ", …"),
    repair(cause)));
}

function causeList(causes) {
  const list = h("ol", { class: "causes" });
  const show = (most) => replace(list, causes.slice(0, most).map(causeItem),
    causes.length > most && h("button", { class: "more", onclick: () => show(Infinity) },
      `Show all ${count(causes.length)}`));
  return show(6);
}

function domainRow(domain, assets) {
  const states = groupBy(assets, (node) => node.state);
  const present = Object.keys(STATES).filter((state) => states.has(state));
  return h("li", null,
    h("p", null, h("a", { href: href("models", null, { domain }), class: "name" }, domain),
      muted(counted(assets.length, "model"))),
    h("div", { class: "meter", "aria-hidden": "true" }, present.map((state) =>
      h("i", { class: STATES[state][0], style: { flexGrow: states.get(state).length } }))),
    legend(...present.map((state) =>
      [STATES[state][0], `${count(states.get(state).length)} ${STATES[state][1].toLowerCase()}`])));
}

function jobRow(job, attempts) {
  const [last] = attempts;
  const mark = (attempt) =>
    [attemptLook(attempt)[0], `${attempt.status}, ${moment(attempt.at)}`, href("runs", attempt.id)];
  return h("li", null,
    h("p", null, h("a", { href: href("runs", null, { job }), class: "name" }, job),
      muted(ago(last.at), `, ${last.status}`, last.breached && ", over its SLA")),
    strip(attempts.slice(0, 16).map(mark), 16));
}

function overview(scope, filter) {
  const assets = scope.assets.filter(filter.node);
  const causes = scope.causes.filter(filter.cause);
  const tests = scope.tests.filter((test) => test.outcome && filter.node(test));
  const attempts = scope.attempts.filter(filter.attempt);
  const cost = scope.costs(filter)?.total.costText;
  const share = (items, isWell) => [count(items.filter(isWell).length), muted(` of ${count(items.length)}`)];
  const touched = assets.filter((node) => node.state !== "ok").length;
  const verdict = causes.length === 0 ? "Nothing is failing or overdue"
    : `${counted(causes.length, "problem")}${touched ? `, affecting ${counted(touched, "model")}` : ""}`;
  const rows = (groups, row) =>
    h("ul", { class: "rows" }, [...groups].sort((a, b) => a[0].localeCompare(b[0])).map((group) => row(...group)));

  return [
    heading(verdict, note(`${scope.title}, as of ${moment(DATA.now)} UTC`)),
    facts("tiles", [
      ["Models up to date", share(assets, (node) => node.state === "ok")],
      ["Tests passing", share(tests, (test) => test.outcome === "success")],
      ["Runs that succeeded", share(attempts, (attempt) => attempt.status === "success"), filter.period.words],
      ["Cost", money(cost), cost == null ? "none known" : filter.period.costWords],
    ]),
    h("div", { class: "split" },
      card("Root causes", causes.length ? causeList(causes)
        : empty("There is nothing to repair.", "A failure, a stale source or a missed schedule would show here first.")),
      h("div", null,
        card("Domains", assets.length ? rows(groupBy(assets, (node) => node.domain), domainRow)
          : empty("No model matches the filters.")),
        card("Jobs", attempts.length ? rows(groupBy(attempts, (attempt) => attempt.job), jobRow)
          : empty(`No run in ${filter.period.words}.`)))),
  ];
}
