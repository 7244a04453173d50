// The frame around the views, and which one the address asks for.

const VIEWS = {
  overview: { title: "Overview", list: overview },
  runs: { title: "Runs", list: runs, one: run },
  models: { title: "Models", list: models, one: nodePage },
  tests: { title: "Tests and sources", list: testsAndSources, one: nodePage },
  cost: { title: "Cost", list: cost },
};
const PERIODS = { 1: "24 hours", 7: "7 days", 30: "30 days", 90: "90 days", all: "All time" };
const unpacked = new Map();

function chooser(name, choices, chosen, route) {
  const onchange = ({ target }) => {
    const kept = Object.fromEntries(route.query);
    location.hash = name === "scope"
      ? href(route.view, null, { scope: target.value, domain: null, job: null })
      : href(route.view, route.id, { ...kept, [name]: target.value });
  };
  return h("label", null, h("span", null, name === "scope" ? "Project" : capital(name)),
    h("select", { id: name, onchange }, choices.map(([value, words]) =>
      h("option", { value, selected: value === chosen }, words))));
}

function frame(route, choosers) {
  const tab = ([name, { title }]) =>
    h("a", { href: href(name), "aria-current": name === route.view && "page" },
      name === "tests" ? ["Tests", h("span", { class: "minor" }, " and sources")] : title);
  const focused = document.activeElement?.id;
  replace(document.querySelector("header"), h("div", null,
    h("a", { class: "brand", href: href("overview") }, "dbt-obs"),
    h("nav", { "aria-label": "Views" }, Object.entries(VIEWS).map(tab)),
    h("div", { class: "filters" }, choosers)));
  document.getElementById(focused)?.focus();
}

function show() {
  const route = currentRoute();
  if (!Object.hasOwn(VIEWS, route.view)) route.view = "overview";
  const main = document.querySelector("main");
  const raw = DATA.scopes.find((known) => known.title === route.query.get("scope")) ?? DATA.scopes[0];
  if (!raw) {
    frame(route, []);
    replace(main, heading("Nothing has been recorded yet"), card(null, empty("Record a first run.",
      "Run ", code("dbt-obs run all"), ", or ", code("dbt-obs ingest target/"),
      " for a run made elsewhere. Then run ", code("dbt-obs report"), " again.")));
    return;
  }
  if (!unpacked.has(raw)) unpacked.set(raw, new Scope(raw));
  const scope = unpacked.get(raw);
  const given = (name, choices) => choices.find((choice) => choice === route.query.get(name));
  // Old artifacts would otherwise open on empty pages.
  const isRecent = scope.attempts[0]?.at >= DATA.now - 30 * DAY;
  const period = given("period", Object.keys(PERIODS)) ?? (isRecent ? "30" : "all");
  const filter = new Filter(scope, {
    domain: given("domain", scope.domains), job: given("job", scope.jobs), days: Number(period) || null,
  });
  const orAll = (names) => [["", "All"], ...names.map((name) => [name, name])];
  frame(route, [
    DATA.scopes.length > 1 && chooser("scope", DATA.scopes.map(({ title }) => [title, title]), raw.title, route),
    chooser("domain", orAll(scope.domains), filter.domain, route),
    chooser("job", orAll(scope.jobs), filter.job, route),
    chooser("period", Object.entries(PERIODS), period, route),
  ]);
  const view = VIEWS[route.view];
  replace(main, route.id && view.one ? view.one(scope, filter, route.id, route.view) : view.list(scope, filter));
  document.title = `${view.title} · ${scope.title} · dbt-obs`;
}

addEventListener("hashchange", (event) => {
  show();
  if (event.oldURL.split("?")[0] !== event.newURL.split("?")[0]) {
    document.querySelector("main").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
});
show();
