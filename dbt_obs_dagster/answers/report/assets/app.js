// Draws the frame around the views, and shows the view that the URL asks for.

const VIEWS = {
  overview: { title: "Overview", list: overview },
  runs: { title: "Runs", list: runs, one: run },
  models: { title: "Models", list: models, one: nodePage },
  tests: { title: "Tests and sources", list: testsAndSources, one: nodePage },
  cost: { title: "Cost", list: cost },
  reliability: { title: "Reliability", list: reliability },
};
const unpacked = new Map();

function scopeChooser(view, chosen) {
  const linkTo = (title) => {
    const { project, target } = DATA.scopes.find((known) => known.title === title);
    return href(view, null, { project, target, domain: null, job: null });
  };
  return chooser("scope", "Project", DATA.scopes.map(({ title }) => [title, title]), chosen, linkTo);
}

function frame(route, choosers) {
  const tab = ([name, { title }]) =>
    h("a", { href: href(name), "aria-current": name === route.view && "page" },
      name === "tests" ? ["Tests", h("span", { class: "minor" }, " and sources")] : title);
  replace(document.querySelector("header"), h("div", null,
    h("a", { class: "brand", href: href("overview") }, "dbt-obs"),
    h("nav", { "aria-label": "Views" }, Object.entries(VIEWS).map(tab))));
  replace(document.querySelector(".filters"), choosers);
}

/** Returns the first project and target that match the URL. Older links give a title, as `scope`. */
function findScope({ project, target, scope: title }) {
  const asked = Object.entries({ project, target, title }).filter(([, value]) => value != null);
  return DATA.scopes.find((known) => asked.every(([name, value]) => known[name] === value));
}

function nothingRecorded() {
  return [heading("Nothing has been recorded yet"), card(null, empty("Record a first run.",
    "Run ", code("dbt-obs run all"), ", or ", code("dbt-obs ingest target/"),
    " for a run made elsewhere. Then run ", code("dbt-obs report"), " again."))];
}

function unknownScope({ view, query }) {
  const asked = query.scope ?? [query.project, query.target && `target ${query.target}`].filter(Boolean).join(", ");
  const link = ({ project, target, title }) =>
    h("li", null, h("a", { href: address({ view, query: { project, target } }) }, title));
  return [heading(`This report has nothing on ${asked || "that project"}`),
    card("It has", h("ul", { class: "rows" }, DATA.scopes.map(link)))];
}

function show() {
  const route = currentRoute();
  if (!Object.hasOwn(VIEWS, route.view)) route.view = "overview";
  const main = document.querySelector("main");
  const raw = findScope(route.query);
  if (!raw) {
    frame(route, []);
    replace(main, DATA.scopes.length ? unknownScope(route) : nothingRecorded());
    return;
  }
  // Which target comes first changes with later runs, so the address always says which is shown.
  const query = { ...route.query, project: raw.project, target: raw.target, scope: null };
  rewriteAddress(address({ ...route, query }));
  if (!unpacked.has(raw)) unpacked.set(raw, new TargetData(raw));
  const scope = unpacked.get(raw);
  const given = (name, choices) => choices.find((choice) => choice === query[name]) ?? null;
  const periodCalled = (name) => DATA.periods.find((period) => period.name === name);
  // The default period depends on the last attempt, or old artifacts would open on empty pages.
  const usual = ["7", "30"].map(periodCalled).find(({ since }) => scope.attempts[0]?.at >= since);
  const filter = new Filter(scope, {
    domain: given("domain", scope.domains),
    job: given("job", scope.jobs),
    period: periodCalled(query.period) ?? usual ?? periodCalled("all"),
  });
  const orAll = (names) => [["", "All"], ...names.map((name) => [name, name])];
  frame(route, [
    DATA.scopes.length > 1 && scopeChooser(route.view, scope.title),
    chooser("domain", "Domain", orAll(scope.domains), filter.domain),
    chooser("job", "Job", orAll(scope.jobs), filter.job),
    chooser("period", "Period", DATA.periods.map(({ name, label }) => [name, label]), filter.period.name),
  ]);
  const view = VIEWS[route.view];
  replace(main, route.id && view.one ? view.one(scope, filter, route.id, route.view) : view.list(scope, filter));
  document.title = `${view.title} · ${scope.title} · dbt-obs`;
}

addEventListener("hashchange", (event) => {
  const [focused, y] = [document.activeElement?.id, scrollY];
  const isSamePage = event.oldURL.split("?")[0] === event.newURL.split("?")[0];
  show();
  const focus = isSamePage ? document.getElementById(focused) : document.querySelector("main");
  focus?.focus({ preventScroll: true });
  settle(isSamePage ? y : 0);
});
show();
settle(0);
