// The address holds the view and its filters, as #/models/ID?domain=finance, so each can be linked.

const FILTERS = ["scope", "domain", "job", "period"];

function currentRoute() {
  const url = new URL(location.hash.slice(1), "route:/");
  const [, view, id] = url.pathname.split("/");
  return { view: view || "overview", id: new URLSearchParams(`id=${id ?? ""}`).get("id"), query: url.searchParams };
}

/** A link keeps the filters, and drops what belongs to one view, such as its search. */
function href(view, id, changes = {}) {
  const { query } = currentRoute();
  const kept = { ...Object.fromEntries(FILTERS.map((name) => [name, query.get(name)])), ...changes };
  const text = new URLSearchParams(Object.entries(kept).filter(([, value]) => value)).toString();
  return `#/${view}${id ? `/${encodeURIComponent(id)}` : ""}${text && `?${text}`}`;
}

/** Writes a search or a sort into the address, without drawing the page again. */
function remember(name, value) {
  const { view, id, query } = currentRoute();
  history.replaceState(null, "", href(view, id, { ...Object.fromEntries(query), [name]: value }));
}

const nodeHref = (node) => href(node.isTest || node.type === "source" ? "tests" : "models", node.id);
const nodeLink = (node) => h("a", { href: nodeHref(node), class: "name" }, node.name);
const runLink = (attempt, text) => h("a", { href: href("runs", attempt.id) }, text);
const back = (view, text) => h("a", { class: "back", href: href(view) }, `← ${text}`);
