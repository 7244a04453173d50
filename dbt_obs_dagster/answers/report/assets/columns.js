// The columns that a node's are made from and made into. A click on one lights its path.

const TABLE = { head: 32, row: 21, foot: 5, across: 56, down: 14, mostTables: 30, mostColumns: 12 };
const ANY_COLUMN = "*";
const columnGraphs = new WeakMap();

/** Links the columns of a project, from data/lineage.py. A column named null stands for the rows. */
function columnsByNode(scope) {
  if (columnGraphs.has(scope)) return columnGraphs.get(scope);
  const names = DATA.lineageNames;
  const nodes = new Map(scope.nodes.map((node) => [node.id, node]));
  const tables = new Map();
  const columnOf = (node, name) => {
    if (!tables.has(node)) tables.set(node, new Map());
    const columns = tables.get(node);
    if (!columns.has(name)) columns.set(name, { node, name, up: [], down: [] });
    return columns.get(name);
  };
  const traced = scope.nodes.filter((node) => node.lineage);
  for (const node of traced) for (const place of node.lineage.columns) columnOf(node, names[place]);
  for (const node of traced) {
    const { edges } = node.lineage;
    for (let at = 0; at < edges.length; at += 3) {
      const parent = nodes.get(names[edges[at + 1]]);
      if (!parent) continue;
      const edge = { from: columnOf(parent, names[edges[at + 2]]), to: columnOf(node, names[edges[at]]) };
      edge.from.down.push(edge);
      edge.to.up.push(edge);
    }
  }
  // Whatever reads any column of a table reads each one, and so for a table that was not analysed.
  for (const [node, columns] of tables) {
    const any = columns.get(ANY_COLUMN);
    for (const column of any ? columns.values() : []) {
      if (column === any || column.name === null) continue;
      column.alsoDown = any;
      if (node.lineage?.unknown) column.alsoUp = any;
    }
  }
  columnGraphs.set(scope, tables);
  return tables;
}

/** The columns and edges above and below the given columns, nearest first. */
function pathThrough(starts) {
  const path = { columns: new Set(starts), edges: new Set() };
  for (const [way, end, also] of [["up", "from", "alsoUp"], ["down", "to", "alsoDown"]]) {
    const reached = new Set(starts);
    for (const column of reached) {
      if (column[also]?.[way].length) reached.add(column[also]);
      for (const edge of column[way]) {
        path.edges.add(edge);
        reached.add(edge[end]);
      }
      path.columns.add(column);
    }
  }
  return path;
}

/** Gives each table a layer to the right of all that it reads, and a place near its neighbours. */
function placeTables(tables, edges) {
  for (const { from, to } of edges) {
    tables.get(to.node).parents.add(tables.get(from.node));
    tables.get(from.node).children.add(tables.get(to.node));
  }
  const layerOf = (table) => {
    // The first value ends a cycle, which tables named without `ref` can make.
    if (table.layer == null) {
      table.layer = 0;
      table.layer = Math.max(0, greatest([...table.parents].map(layerOf)) + 1);
    }
    return table.layer;
  };
  const all = [...tables.values()].sort((a, b) => layerOf(b) - layerOf(a));
  for (const table of all) {
    if (table.children.size) table.layer = Math.max(table.layer, least([...table.children].map((child) => child.layer)) - 1);
  }
  const layers = [...groupBy(all, (table) => table.layer)].sort(([a], [b]) => a - b).map(([, layer]) => layer);
  const heightOf = (layer) => sum(layer.map((table) => table.height + TABLE.down)) - TABLE.down;
  const height = greatest(layers.map(heightOf));
  let x = 2;
  for (const layer of layers) {
    const names = layer.flatMap((table) => [table.node.name, ...table.columns.map(columnWords)]);
    const width = Math.max(greatest(names.map(textWidth)) + 44, 130);
    const pull = (table) => sum([...table.parents].map((parent) => parent.y ?? 0)) / (table.parents.size || 1);
    let y = 2 + Math.min((height - heightOf(layer)) / 2, 120);
    for (const table of layer.sort((a, b) => pull(a) - pull(b) || a.node.name.localeCompare(b.node.name))) {
      Object.assign(table, { x, y, width });
      y += table.height + TABLE.down;
    }
    x += width + TABLE.across;
  }
  return { width: x - TABLE.across + 2, height: height + 4 };
}

/** Chooses the tables and columns to draw. The lit path is always whole. */
function tablesToDraw(all, centre, around, lit) {
  const { mostTables, mostColumns } = kept("all columns") ? { mostTables: Infinity, mostColumns: Infinity } : TABLE;
  const nodes = new Set([...new Set([centre, ...[...around.columns].map(({ node }) => node)])].slice(0, mostTables));
  for (const { node } of lit.columns) nodes.add(node);
  return new Map([...nodes].map((node) => {
    const near = [...all.get(node).values()].filter((column) => around.columns.has(column) || lit.columns.has(column));
    near.sort((a, b) => (a.name === null) - (b.name === null));
    const columns = near.filter((column, at) => node === centre || at < mostColumns || lit.columns.has(column));
    const more = near.length - columns.length;
    const height = TABLE.head + (columns.length + (more > 0)) * TABLE.row + TABLE.foot;
    return [node, { node, columns, more, height, parents: new Set(), children: new Set() }];
  }));
}

const columnWords = ({ name }) => (name === null ? "its rows" : name === ANY_COLUMN ? "any column" : name);
const columnKey = ({ node, name }) => `${node.id} ${name ?? ""}`;

function drawColumns(all, centre, around, chosen, choose) {
  const lit = pathThrough(chosen ? [chosen] : []);
  const tables = tablesToDraw(all, centre, around, lit);
  const rowOf = new Map([...tables.values()].flatMap((table) => table.columns.map((column, row) => [column, row])));
  const edges = [...new Set([...around.edges, ...lit.edges])].filter(({ from, to }) => rowOf.has(from) && rowOf.has(to));
  const size = placeTables(tables, edges);
  const top = (column) => tables.get(column.node).y + TABLE.head + rowOf.get(column) * TABLE.row;
  const line = (edge) => {
    const [x1, x2] = [tables.get(edge.from.node).x + tables.get(edge.from.node).width, tables.get(edge.to.node).x];
    const [y1, y2] = [edge.from, edge.to].map((column) => top(column) + TABLE.row / 2);
    const bend = TABLE.across / 2;
    const kinds = ["edge", edge.to.name === null && "of-rows", lit.edges.has(edge) && "lit"];
    return s("path", { class: kinds.filter(Boolean).join(" "), d: `M${x1} ${y1}C${x1 + bend} ${y1} ${x2 - bend} ${y2} ${x2} ${y2}` });
  };
  const cell = (column) => {
    const [{ x, width }, y] = [tables.get(column.node), top(column)];
    const onclick = () => choose(column === chosen ? null : column, column);
    const onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== " ") return;
      event.preventDefault();
      onclick();
    };
    const kinds = ["column", columnWords(column) !== column.name && "stand-in", lit.columns.has(column) && "lit"];
    const label = `${column.node.name}: ${columnWords(column)}`;
    return s("g", {
      class: kinds.filter(Boolean).join(" "), role: "button", tabindex: 0, onclick, onkeydown,
      "aria-label": label, "aria-pressed": String(column === chosen), "data-key": columnKey(column),
    }, s("title", null, label), s("rect", { x: x + 1, y, width: width - 2, height: TABLE.row }),
    s("text", { x: x + 12, y: y + 15 }, columnWords(column)));
  };
  const box = ({ node, columns, more, x, y, width, height }) => {
    const [tone, word] = nodeLook(node);
    return s("g", { class: `table ${tone}${node === centre ? " centre" : ""}` },
      s("rect", { x, y, width, height, rx: 7 }),
      s("a", { href: nodeHref(node, "columns") }, s("title", null, `${node.name}: ${word}`), glyph(tone, x + 17, y + 16),
        s("text", { class: "strong", x: x + 31, y: y + 20 }, node.name)),
      columns.map(cell),
      more > 0 && s("text", { x: x + 12, y: y + height - TABLE.foot - 6 }, `and ${count(more)} more`));
  };
  const [bright, faint] = [true, false].map((isLit) => edges.filter((edge) => lit.edges.has(edge) === isLit).map(line));
  const hidden = new Set([...around.columns].map(({ node }) => node).filter((node) => !tables.has(node))).size;
  const picture = s("svg", { ...size, class: chosen && "chosen" }, faint, bright, [...tables.values()].map(box));
  return { picture, hidden, lit, isCut: hidden > 0 || [...tables.values()].some(({ more }) => more > 0) };
}

function columnsCard(scope, centre) {
  if (DATA.lineageNames === null) {
    return card("Columns", empty("There are too many column edges for a report.", "Run ", code(`dbt-obs lineage ${centre.name}`), "."));
  }
  const all = centre.lineage && columnsByNode(scope);
  if (!all?.has(centre)) return card("Columns", empty("No column lineage is recorded for it."));
  const around = pathThrough([...all.get(centre).values()]);
  const [view, caption] = [zoomable("columns", "Column lineage"), h("p", { class: "note inline", "aria-live": "polite" })];
  const { frame } = view;
  const cellOf = (column) => [...frame.querySelectorAll(".column")].find((cell) => cell.dataset.key === columnKey(column));
  const draw = (chosen, keepsZoom) => {
    const { picture, hidden, lit, isCut } = drawColumns(all, centre, around, chosen, choose);
    const others = [...lit.columns].filter((column) => column !== chosen);
    const onclick = () => {
      keep("all columns", true);
      draw(chosen);
    };
    view.show(picture, { keepsZoom });
    replace(caption,
      chosen ? `The path of ${chosen.node.name}: ${columnWords(chosen)} goes through ${counted(new Set(others.map(({ node }) => node)).size, "other table")}.`
        : "Click a column to light its path.",
      " A dashed line is a column that filters, joins, groups or orders.",
      hidden > 0 && ` Not shown: ${counted(hidden, "table")} further away.`,
      isCut && h("button", { class: "more", onclick }, "Show all tables and columns"));
  };
  function choose(chosen, clicked) {
    // The picture may grow, so it is scrolled to keep the clicked column where it was.
    const was = cellOf(clicked).getBoundingClientRect();
    const [left, top] = [frame.scrollLeft, frame.scrollTop];
    remember("column", chosen && columnKey(chosen));
    draw(chosen, true);
    frame.scrollTo(left, top);
    const now = cellOf(clicked)?.getBoundingClientRect() ?? was;
    frame.scrollBy(now.left - was.left, now.top - was.top);
    cellOf(clicked)?.focus({ preventScroll: true });
  }
  const linked = currentRoute().query.column;
  draw(linked && [...around.columns].find((column) => columnKey(column) === linked));
  // Columns are there to be clicked, so a large picture opens at a size at which they can be.
  whenAttached.push(() => view.centreOn(frame.querySelector(".centre"), 0.8));
  const { unknown } = centre.lineage;
  return card("Columns", unknown && note(`It counts as reading every column of its parents, since ${unknown}.`), view.buttons, frame, caption);
}
