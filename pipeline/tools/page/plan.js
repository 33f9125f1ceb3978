const ROW = 26; // pixels, as in the style sheet
const LANE = 12;
const { inputs, layers, outputs } = plan.graph;
const blocks = new Set(plan.graph.blocks);
const opened = new Set();
const tableRows = [...document.getElementById("operators").children];
let chosen = new Set(); // of operators

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

function inBytes(count) {
  const power = Math.min(3, Math.floor(Math.log2(count || 1) / 10));
  return `${+(count / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

function blocksAround(path) {
  const parts = path.split(".");
  return parts.slice(1).map((_, end) => parts.slice(0, end + 1).join(".")).filter((name) => blocks.has(name));
}

// A row for each input, output, layer and folded block, and a heading for each open block.
function visibleRows() {
  const rows = [];
  const rowOf = new Map(); // value → the row that makes it
  const rowOfBlock = new Map();
  const push = (row) => rows.push({ depth: 0, layers: [], reads: [], ...row }) - 1;
  for (const port of inputs) rowOf.set(port.name, push({ ...port, kind: "input" }));
  for (const layer of layers) {
    const around = blocksAround(layer.name);
    let index, depth = 0;
    for (const name of around) {
      if (!rowOfBlock.has(name)) rowOfBlock.set(name, push({ name, depth, isBlock: true }));
      rows[rowOfBlock.get(name)].layers.push(layer.name);
      if (!opened.has(name)) {
        index = rowOfBlock.get(name);
        break;
      }
      depth += 1;
    }
    index ??= push({ name: layer.name, kind: layer.kind, depth, layers: [layer.name] });
    rows[index].shape = layer.shape;
    rows[index].reads.push(...layer.inputs.map((name) => rowOf.get(name)).filter((row) => row !== index));
    rowOf.set(layer.name, index);
  }
  for (const port of outputs) push({ ...port, kind: "output", reads: [rowOf.get(port.from)] });
  return rows;
}

// An edge that passes other nodes takes the nearest lane that is free; edges from one node share theirs.
function drawEdges(rows) {
  const svg = document.getElementById("edges");
  const readers = rows.map(() => new Set());
  rows.forEach((row, index) => row.reads.forEach((source) => readers[source].add(index)));
  const busyUntil = [];
  const edges = [];
  readers.forEach((targets, from) => {
    const far = [...targets].filter((to) => rows.slice(from + 1, to).some((row) => row.shape));
    let lane = busyUntil.findIndex((end) => end <= from);
    if (lane < 0) lane = busyUntil.length;
    if (far.length) busyUntil[lane] = Math.max(...far);
    for (const to of targets) edges.push({ from, to, lane: far.includes(to) ? lane + 1 : 0 });
  });
  const x = LANE * (busyUntil.length + 0.7);
  const y = (row) => ROW * (row + 0.5);
  svg.replaceChildren();
  svg.setAttribute("width", x + LANE);
  svg.setAttribute("height", ROW * rows.length);
  for (const { from, to, lane } of edges) {
    const side = x - LANE * lane;
    const down = `Q${side} ${y(from)} ${side} ${y(from) + ROW / 2}V${y(to) - ROW / 2}Q${side} ${y(to)} ${x} ${y(to)}`;
    add(svg, "path", { d: `M${x} ${y(from)}${down}` });
  }
  rows.forEach((row, index) => row.shape && add(svg, "circle", { cx: x, cy: y(index), r: row.isBlock ? 6 : 3.5 }));
}

function drawGraph() {
  const rows = visibleRows();
  const list = document.getElementById("nodes");
  const lit = new Set([...chosen].flatMap((index) => plan.operators[index].layers));
  list.replaceChildren();
  for (const row of rows) {
    const item = add(list, "li", { style: `padding-left: ${row.depth}rem` });
    item.classList.toggle("block", Boolean(row.isBlock));
    item.classList.toggle("chosen", Boolean(row.shape) && row.layers.some((name) => lit.has(name)));
    if (row.isBlock) {
      const isOpen = opened.has(row.name);
      const about = { class: "toggle", "aria-label": `Layers of ${row.name}`, "aria-expanded": isOpen };
      add(item, "button", about, isOpen ? "▾" : "▸").onclick = () => {
        opened.delete(row.name) || opened.add(row.name);
        drawGraph();
      };
    } else add(item, "span", { class: "toggle" });
    const own = new Set(row.layers);
    add(item, "button", { class: "name" }, row.name).onclick = () =>
      choose(plan.operators.filter((each) => each.layers.some((name) => own.has(name))).map((each) => each.index));
    const kind = row.isBlock ? `${row.layers.length} layers` : row.kind;
    add(item, "span", { class: "detail" }, row.shape ? `${kind}, ${row.shape.join("×")}` : kind);
  }
  drawEdges(rows);
}

// Where the arena spans several buffers, they are stacked.
function drawArena() {
  const svg = document.getElementById("arena");
  const [left, right, top, bottom] = [70, 890, 18, 262];
  const base = (buffer) => plan.arena_buffers.slice(0, buffer).reduce((sum, size) => sum + size, 0);
  const { arena_bytes: size, live_bytes: live, operators: count } = plan.totals;
  const x = (time) => left + ((right - left) * time) / count;
  const y = (offset) => bottom - ((bottom - top) * offset) / (size || 1);
  svg.replaceChildren();
  for (const offset of size ? [0, size / 4, size / 2, (3 * size) / 4, size] : [0]) {
    add(svg, "line", { x1: left, x2: right, y1: y(offset), y2: y(offset) });
    add(svg, "text", { x: left - 6, y: y(offset) + 4, "text-anchor": "end" }, inBytes(offset));
  }
  for (let time = 0; time < count; time += Math.ceil(count / 15)) {
    add(svg, "text", { x: x(time + 0.5), y: bottom + 16, "text-anchor": "middle" }, time);
  }
  add(svg, "text", { x: (left + right) / 2, y: bottom + 34, "text-anchor": "middle" }, "operator");
  for (const place of plan.arena) {
    const start = base(place.buffer) + place.offset;
    const height = Math.max(1.5, y(0) - y(place.size));
    const width = x(place.last + 1) - x(place.first);
    const box = add(svg, "rect", { x: x(place.first), y: y(start) - height, width, height });
    box.classList.toggle("chosen", chosen.has(place.first));
    box.onclick = () => choose([place.first]);
    const when = `operators ${place.first} to ${place.last}`;
    add(box, "title", {}, `${place.name}: ${inBytes(place.size)} at ${place.offset.toLocaleString("en")}, ${when}`);
  }
  add(svg, "line", { class: "bound", x1: left, x2: right, y1: y(live), y2: y(live) });
  add(svg, "text", { x: right, y: y(live) - 5, "text-anchor": "end" }, `most alive at once: ${inBytes(live)}`);
}

function choose(indexes) {
  chosen = new Set(indexes);
  tableRows.forEach((row, index) => row.classList.toggle("chosen", chosen.has(index)));
  tableRows[indexes[0]]?.scrollIntoView({ block: "nearest" });
  drawGraph();
  drawArena();
}

tableRows.forEach((row, index) => (row.onclick = () => choose([index])));
document.getElementById("unfold").onclick = () => {
  blocks.forEach((name) => opened.add(name));
  drawGraph();
};
document.getElementById("fold").onclick = () => {
  opened.clear();
  drawGraph();
};
choose([]);
