// The URL holds everything that a page shows, so every page can be linked to:
// #/models/ID?project=shop&target=prod&domain=finance&models-q=fct

const FILTERS = ["domain", "job", "period"];
// The tables of each view's list, whose search and sort last while one of its pages is open.
const LIST_TABLES = { runs: ["runs"], models: ["models", "removed"], tests: ["flaky", "sources", "tests"] };

function parseRoute(hash) {
  const url = new URL(hash.slice(1), "route:/");
  const [, view, id] = url.pathname.split("/");
  return {
    view: view || "overview",
    id: new URLSearchParams(`id=${id ?? ""}`).get("id"),
    query: Object.fromEntries(url.searchParams),
  };
}

const currentRoute = () => parseRoute(location.hash);

function address({ view, id, query }) {
  // An empty project or target is kept, because it means one with no name and not any one.
  const isKept = ([name, value]) => value || (value === "" && ["project", "target"].includes(name));
  const text = new URLSearchParams(Object.entries(query).filter(isKept)).toString();
  return `#/${view}${id ? `/${encodeURIComponent(id)}` : ""}${text && `?${text}`}`;
}

const listState = (view) => (LIST_TABLES[view] ?? []).flatMap((table) => [`${table}-q`, `${table}-sort`]);

/** A link keeps the project, the target and the filters; within a view, also its search and sort. */
function href(view, id, changes = {}) {
  const here = currentRoute();
  const kept = ["project", "target", ...FILTERS, ...(view === here.view ? listState(view) : [])];
  return address({ view, id, query: { ...Object.fromEntries(kept.map((name) => [name, here.query[name]])), ...changes } });
}

/** The current address with some of its values changed. */
function changed(changes) {
  const here = currentRoute();
  return address({ ...here, query: { ...here.query, ...changes } });
}

/** Writes a search or a sort into the address and the links, without drawing the page again. */
function remember(name, value) {
  rewriteAddress(changed({ [name]: value }));
  const { view } = currentRoute();
  if (!listState(view).includes(name)) return;
  for (const link of document.querySelectorAll(`a[href^="#/${view}"]`)) {
    const to = parseRoute(link.getAttribute("href"));
    link.setAttribute("href", address({ ...to, query: { ...to.query, [name]: value } }));
  }
}

const nodeHref = (node, tab) => href(node.isTest || node.type === "source" ? "tests" : "models", node.id, { tab });
const nodeLink = (node) => h("a", { href: nodeHref(node), class: "name" }, node.name);
const runLink = (attempt, text) => h("a", { href: href("runs", attempt.id) }, text);
const dagsterLink = (attempt) =>
  attempt.runId && h("a", { href: DATA.runUrl + encodeURIComponent(attempt.runId) }, "Open in Dagster ↗");
const back = (view, text) => h("a", { class: "back", href: href(view) }, `← ${text}`);

/** A drop-down of [value, label] choices. `linkTo` runs on a change, so it sees the latest search. */
function chooser(name, label, choices, chosen, linkTo = (value) => changed({ [name]: value })) {
  const onchange = ({ target }) => {
    location.hash = linkTo(target.value);
  };
  return h("label", null, h("span", null, label),
    h("select", { id: name, onchange }, choices.map(([value, words]) =>
      h("option", { value, selected: value === chosen }, words))));
}
