// Tables that sort, search, and show a page at a time.

const PAGE = 50;
const unknown = () => h("span", { class: "muted unknown" }, UNKNOWN);

/**
 * A column has a `title`, a `value` to sort by and perhaps a `cell` to show. `numeric` aligns it to
 * the right, `wide` gives it the spare room, and `optional` hides it when no row has a value.
 * The table's `name` keeps its sort and its search in the address.
 */
function table(name, allColumns, rows, { search, noun = name, first = PAGE, nothing = "Nothing matches the filters." } = {}) {
  const columns = allColumns.filter((c) => !c.optional || rows.some((row) => c.value(row) != null));
  const { query } = currentRoute();
  let words = (search && query[`${name}-q`]) || "";
  let order = query[`${name}-sort`] ?? "";
  let shown = kept(`${name}-shown`) ?? first;
  const tally = h("span", { class: "muted", "aria-live": "polite", id: `${name}-count` });
  const body = h("div");
  const classes = (column) => ["numeric", "wide"].filter((flag) => column[flag]).join(" ");

  function arranged() {
    const terms = words.toLowerCase().split(/\s+/).filter(Boolean);
    const found = rows.filter((row) => terms.every((term) => search(row).toLowerCase().includes(term)));
    const column = columns.find((c) => order.replace(/^-/, "") === c.title && c.value);
    const sign = order.startsWith("-") ? -1 : 1;
    return !column ? found : found.sort((first, second) => {
      const [a, b] = [column.value(first), column.value(second)];
      // Unknown values sort last in both directions, so that they never look like the smallest.
      if (a == null || b == null) return (a == null) - (b == null);
      return sign * (typeof a === "string" ? a.localeCompare(b) : a - b);
    });
  }

  function header(column, place) {
    const [up, down] = [column.title, `-${column.title}`];
    const sort = () => {
      order = order === down ? up : order === up || column.numeric ? down : up;
      remember(`${name}-sort`, order);
      draw();
      body.querySelectorAll("th")[place].firstChild.focus();
    };
    const sorted = order === up ? "ascending" : order === down ? "descending" : null;
    return h("th", { scope: "col", class: classes(column), "aria-sort": sorted },
      column.value ? h("button", { onclick: sort }, column.title) : column.title);
  }

  function draw() {
    const found = arranged();
    const cell = (column, row) =>
      h("td", { class: classes(column), "data-title": column.title }, (column.cell ?? column.value)(row) ?? unknown());
    const more = () => {
      keep(`${name}-shown`, shown += 4 * PAGE);
      draw();
    };
    replace(tally, found.length < rows.length ? `${count(found.length)} of ${count(rows.length)}` : `${count(rows.length)} in all`);
    replace(body,
      found.length === 0 ? empty(words ? "Nothing matches the search." : nothing)
        : h("div", { class: "scroll" }, h("table", { id: name },
          h("thead", null, h("tr", null, columns.map(header))),
          h("tbody", null, found.slice(0, shown).map((row) =>
            h("tr", null, columns.map((column) => cell(column, row))))))),
      found.length > shown
        && h("button", { class: "more", onclick: more }, `Show more (${count(found.length - shown)} left)`));
  }

  const oninput = (event) => {
    [words, shown] = [event.target.value, first];
    remember(`${name}-q`, words);
    draw();
  };
  draw();
  const label = `Search ${noun}`;
  return [
    search && rows.length > 0
      && h("div", { class: "under" }, h("input", { type: "search", placeholder: label, "aria-label": label, value: words, oninput }), tally),
    body,
  ];
}

/** A column of numbers that `format` writes out. */
function numbers(title, value, format, flags = {}) {
  const cell = (row) => (value(row) == null ? null : format(value(row)));
  return { title, value, cell, numeric: true, ...flags };
}

const nameColumn = (title, nodeOf = (node) => node) =>
  ({ title, value: (row) => nodeOf(row).name, cell: (row) => nodeLink(nodeOf(row)) });
/** The first column of a list of costs, in which tests and removed models are among the models. */
const senderColumn = (title) => ({
  title, value: ({ node, name }) => node?.name ?? name,
  cell: ({ node, name }) => (node ? [nodeLink(node), node.type !== "model" && tag(kindOf(node)), node.gone && tag("removed")] : name),
});
const stateColumn = { title: "Status", value: gravity, cell: (node) => [badge(nodeLook(node)), marksOf(node).map(tag)] };
const domainColumn = {
  title: "Domain", optional: true,
  value: (node) => (node.domain === NO_DOMAIN ? null : node.domain),
};
/** What a search for a node looks through. It has dbt's status words as well as the report's. */
function searchText(node) {
  const status = [nodeLook(node)[1], TEST_STATES[node.testState]?.[1], node.state, node.status, node.outcome,
    node.outcome === "failure" && "failed", node.status === "timed_out" && "timed out", ...marksOf(node)];
  return [node.name, kindOf(node), node.domain, node.job, node.owner, node.materialized, ...status].filter(Boolean).join(" ");
}

const byGravity = (nodes) =>
  [...nodes].sort((a, b) => gravity(a) - gravity(b) || a.name.localeCompare(b.name));

function historyColumn(filter) {
  const mark = (result) => [resultTone(result), `${spaced(result.status)}, ${moment(result.attempt.at)}`,
    href("runs", result.attempt.id)];
  const cell = (node) => {
    const results = node.history.filter(filter.result).slice(0, 12);
    return results.length ? strip(results.map(mark), 12) : null;
  };
  return { title: "History", cell };
}
