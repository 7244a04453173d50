// What lies above and below a node, each with its status.

const BOX = { height: 42, pitch: 54, across: 56, beside: 22, mostAtFirst: 150 };

const stateWords = (node) => (node.type === "source" ? `Source, ${nodeLook(node)[1].toLowerCase()}` : nodeLook(node)[1]);

/** Each node above or below the centre, with the fewest steps to it. Those above count down. */
function stepsFrom(centre) {
  const found = new Map([[centre, 0]]);
  for (const [side, step] of [["parents", -1], ["children", 1]]) {
    const reached = new Set([centre]);
    for (const node of reached) {
      for (const next of node[side].filter((it) => !found.has(it))) {
        found.set(next, found.get(node) + step);
        reached.add(next);
      }
    }
  }
  return found;
}

/** Puts each node to the right of all that it reads, as near to the centre as that allows. */
function layersOf(centre, distances) {
  const layers = new Map([[centre, 0]]);
  const layerOf = (node) => {
    if (!layers.has(node)) {
      const way = Math.sign(distances.get(node));
      const inner = node[way < 0 ? "children" : "parents"].filter((it) => way * distances.get(it) >= 0);
      layers.set(node, way * (1 + greatest(inner.map((it) => Math.abs(layerOf(it))))));
    }
    return layers.get(node);
  };
  return [...groupBy(distances.keys(), layerOf)].sort(([a], [b]) => a - b).map(([, nodes]) => nodes);
}

/** How many times too large a picture is for its window on a laptop. */
const misfitOf = (width, height) => Math.max(width / 1150, height / ZOOM.tallest, 1);

/** A tall layer is folded into several columns, so that the whole is about as wide as a screen. */
function placeBoxes(centre, layers) {
  const widthOf = (nodes) => greatest(nodes.flatMap((node) => [node.name, stateWords(node)]).map(textWidth)) + 44;
  const widths = layers.map(widthOf);
  const tallest = greatest(layers.map((nodes) => nodes.length));
  const wholeWidth = (rows) => sum(layers.map((nodes, at) => Math.ceil(nodes.length / rows) * (widths[at] + BOX.beside) + BOX.across));
  const misfit = (rows) => misfitOf(wholeWidth(rows), rows * BOX.pitch);
  let rows = tallest;
  for (let fewer = tallest - 1; fewer > 0; fewer--) if (misfit(fewer) < misfit(rows)) rows = fewer;

  const heightOf = (nodes) => Math.ceil(nodes.length / Math.ceil(nodes.length / rows));
  const used = greatest(layers.map(heightOf));

  // Working outwards from the centre puts each node near those that it is joined to.
  const rowOf = new Map();
  const middle = layers.findIndex((nodes) => nodes.includes(centre));
  const columnsOf = [];
  for (const at of [...layers.keys()].sort((a, b) => Math.abs(a - middle) - Math.abs(b - middle))) {
    const pulls = new Map(layers[at].map((node) => {
      const joined = [...node.parents, ...node.children].filter((it) => rowOf.has(it));
      return [node, sum(joined.map((it) => rowOf.get(it))) / (joined.length || 1)];
    }));
    const nodes = layers[at].sort((a, b) => pulls.get(a) - pulls.get(b) || a.name.localeCompare(b.name));
    const height = heightOf(nodes);
    nodes.forEach((node, place) => rowOf.set(node, Math.floor((used - height) / 2) + (place % height)));
    columnsOf[at] = [...groupBy(nodes.keys(), (place) => Math.floor(place / height)).values()]
      .map((places) => places.map((place) => nodes[place]));
  }

  const places = new Map();
  let x = 2;
  for (const columns of columnsOf) {
    const layer = {};
    for (const nodes of columns) {
      const width = widthOf(nodes);
      for (const node of nodes) places.set(node, { x, y: 12 + rowOf.get(node) * BOX.pitch, width, layer });
      layer.right = x + width;
      x += width + BOX.beside;
    }
    x = layer.right + BOX.across;
  }
  return { places, width: x - BOX.across + 2, height: used * BOX.pitch + 10 };
}

/** An edge that has to pass other boxes runs in the gap above a row, and never through a box. */
function edgePath(from, to) {
  const [middle, gap] = [(box) => box.y + BOX.height / 2, (box) => box.y - (BOX.pitch - BOX.height) / 2];
  let [x, y] = [from.x + from.width, middle(from)];
  let path = `M${x} ${y}`;
  const curve = (toX, toY) => {
    path += `C${(x + toX) / 2} ${y} ${(x + toX) / 2} ${toY} ${toX} ${toY}`;
    [x, y] = [toX, toY];
  };
  if (x < from.layer.right) {
    curve(x + BOX.beside, gap(from));
    curve(from.layer.right, y);
  }
  if (to.x > x + BOX.across) {
    curve(x + BOX.across, gap(to));
    curve(to.x - BOX.beside, y);
  }
  curve(to.x, middle(to));
  return path;
}

function drawLineage(centre, distances) {
  const { places, width, height } = placeBoxes(centre, layersOf(centre, distances));
  const edgesOf = new Map([...places.keys()].map((node) => [node, []]));
  const edges = [...places].flatMap(([node, to]) => node.parents.filter((it) => places.get(it)?.layer.right < to.x).map((parent) => {
    const edge = s("path", { class: "edge", d: edgePath(places.get(parent), to) });
    for (const end of [node, parent]) edgesOf.get(end).push(edge);
    return edge;
  }));
  const boxes = [...places].map(([node, { x, y, width }]) => {
    const [tone, word] = nodeLook(node);
    const light = (isLit) => () => edgesOf.get(node).forEach((edge) => edge.classList.toggle("lit", isLit));
    return s("a", {
      href: nodeHref(node, "lineage"), class: `box ${tone}${node === centre ? " centre" : ""}`,
      onpointerenter: light(true), onfocusin: light(true), onpointerleave: light(false), onfocusout: light(false),
    },
    s("title", null, `${node.name}: ${word}`),
    s("rect", { x, y, width, height: BOX.height, rx: 7 }),
    glyph(tone, x + 17, y + BOX.height / 2),
    s("text", { class: "strong", x: x + 32, y: y + 18 }, node.name),
    s("text", { x: x + 32, y: y + 33 }, stateWords(node)));
  });
  return s("svg", { width, height }, edges, boxes);
}

/** The most steps at which names can still be read on a laptop, or little worse than at one step. */
function legibleReach(centre, reaches) {
  const misfits = reaches.filter((nodes, at) => at === 0 || nodes.size <= BOX.mostAtFirst).map((nodes) => {
    const { width, height } = placeBoxes(centre, layersOf(centre, nodes));
    return misfitOf(width, height);
  });
  return 1 + misfits.findLastIndex((misfit) => misfit <= Math.max(1.5, 1.4 * misfits[0]));
}

function lineageCards(centre) {
  const all = stepsFrom(centre);
  if (all.size === 1) return card("Lineage", empty("Nothing is recorded above or below it."));
  const within = (most) => new Map([...all].filter(([, steps]) => Math.abs(steps) <= most));
  const depths = steps(1, greatest([...all.values()].map(Math.abs)), 1);
  const depth = depths.find((most) => String(most) === currentRoute().query.steps)
    ?? legibleReach(centre, depths.map(within));
  const [drawn, view] = [within(depth), zoomable("lineage", "Lineage")];
  view.show(drawLineage(centre, drawn));
  const columns = [
    nameColumn("Node"), stateColumn,
    { title: "Where", value: (node) => all.get(node), cell: (node) =>
      `${counted(Math.abs(all.get(node)), "step")} ${all.get(node) < 0 ? "above" : "below"}` },
    { title: "Type", value: kindOf }, domainColumn,
  ];
  const others = byGravity([...all.keys()].filter((node) => node !== centre))
    .sort((a, b) => gravity(a) - gravity(b) || Math.abs(all.get(a)) - Math.abs(all.get(b)));
  const choices = depths.map((most) => [String(most), most === depths.length ? "All" : counted(most, "step")]);
  const centreButton = h("button", { class: "more", onclick: () => view.centreOn(view.frame.querySelector(".centre"), 1) }, "Centre");
  return [
    card(["Lineage", muted(drawn.size < all.size ? `${count(drawn.size)} of ${counted(all.size, "node")}` : counted(all.size, "node"))],
      h("div", { class: "under" }, chooser("steps", "Reach", choices, String(depth)), fill(view.buttons, null, [centreButton])),
      view.frame),
    card("Above and below it", table("relatives", columns, others,
      { noun: "nodes", first: 15, search: (node) => `${searchText(node)} ${all.get(node) < 0 ? "above upstream" : "below downstream"}` })),
  ];
}
