// A node's neighbours, two steps up and two down, each with its status.

const BOX = { width: 184, height: 44, across: 44, down: 10, most: 8 };

function lineage(centre) {
  const seen = new Set([centre]);
  let hidden = 0;
  const step = (nodes, side) => {
    const next = byGravity(new Set(nodes.flatMap((node) => node[side]))).filter((node) => !seen.has(node));
    hidden += next.splice(BOX.most).length;
    for (const node of next) seen.add(node);
    return next;
  };
  const [parents, children] = [step([centre], "parents"), step([centre], "children")];
  const columns = [step(parents, "parents"), parents, [centre], children, step(children, "children")]
    .filter((column) => column.length);
  if (columns.length === 1) return empty("Nothing is recorded above or below it.");

  const pitch = BOX.height + BOX.down;
  const height = greatest(columns.map((column) => column.length)) * pitch;
  const places = new Map(columns.flatMap((column, across) => column.map((node, down) => [node, {
    x: 2 + across * (BOX.width + BOX.across),
    y: (height - column.length * pitch + BOX.down) / 2 + down * pitch,
  }])));
  const edges = [...places].flatMap(([node, to]) => node.parents.map((parent) => {
    const from = places.get(parent);
    if (!from || from.x >= to.x) return null;
    const [x, y1, y2] = [from.x + BOX.width, from.y + BOX.height / 2, to.y + BOX.height / 2];
    return s("path", { class: "edge", d: `M${x} ${y1}C${x + 22} ${y1} ${to.x - 22} ${y2} ${to.x} ${y2}` });
  }));
  const boxes = [...places].map(([node, { x, y }]) => {
    const [tone, word] = nodeLook(node);
    return s("a", { href: nodeHref(node), class: `box ${tone}${node === centre ? " centre" : ""}` },
      s("title", null, `${node.name}: ${word}`),
      s("rect", { x, y, width: BOX.width, height: BOX.height, rx: 7 }),
      glyph(tone, x + 17, y + BOX.height / 2),
      s("text", { class: "strong", x: x + 32, y: y + 19 }, cut(node.name, 21)),
      s("text", { x: x + 32, y: y + 34 }, node.type === "source" ? `Source, ${word.toLowerCase()}` : word));
  });
  const width = columns.length * (BOX.width + BOX.across) - BOX.across + 4;
  const frame = h("div", { class: "scroll lineage" }, s("svg", { width, height, "aria-label": "Lineage" }, edges, boxes));
  requestAnimationFrame(() => {
    frame.scrollLeft = places.get(centre).x - (frame.clientWidth - BOX.width) / 2;
  });
  return [frame, hidden > 0 && note(`Not shown: ${counted(hidden, "neighbour")} in the same or better health.`)];
}
