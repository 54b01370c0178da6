const BOX = { width: 168, height: 26, across: 224, down: 34 };
const MANY_NODES = 60;
let graphDepth = nodes.size > MANY_NODES ? 2 : Infinity;

function around(start, depth) {
  const found = new Set([start.key]);
  for (const side of ["inputs", "readers"]) {
    let edge = [start.key];
    for (let step = 0; step < depth && edge.length; step++) {
      edge = [...new Set(edge.flatMap((key) => nodes.get(key)[side]))].filter((key) => !found.has(key));
      edge.forEach((key) => found.add(key));
    }
  }
  return [...found].map((key) => nodes.get(key));
}

// The whole graph's layers and order, closed up around the nodes that are shown.
function positions(shown) {
  const layers = new Map();
  for (const node of [...shown].sort((a, b) => a.place[0] - b.place[0] || a.place[1] - b.place[1])) {
    layers.set(node.place[0], [...(layers.get(node.place[0]) ?? []), node]);
  }
  const tallest = Math.max(0, ...[...layers.values()].map((layer) => layer.length));
  const at = new Map();
  [...layers.values()].forEach((layer, column) =>
    layer.forEach((node, row) =>
      at.set(node.key, [column * BOX.across, (row + (tallest - layer.length) / 2) * BOX.down])));
  return { at, width: (layers.size - 1) * BOX.across + BOX.width, height: tallest * BOX.down };
}

function drawn(shown, at, current) {
  const edges = shown.flatMap((node) =>
    node.inputs.filter((key) => at.has(key)).map((key) => {
      const [[x1, y1], [x2, y2]] = [at.get(key), at.get(node.key)];
      const [from, middle, half] = [x1 + BOX.width, (x1 + BOX.width + x2) / 2, BOX.height / 2];
      const d = `M${from} ${y1 + half}C${middle} ${y1 + half} ${middle} ${y2 + half} ${x2} ${y2 + half}`;
      return { ends: [key, node.key], path: svg("path", { d }) };
    }));
  const light = (key) => edges.forEach(({ ends, path }) => path.classList.toggle("lit", ends.includes(key)));
  light(current?.key);
  const boxes = shown.map((node) =>
    svg("a", {
      href: address(node.key),
      class: `${node.kind} ${node.status} ${node === current ? "current" : ""}`,
      onpointerenter: () => light(node.key),
      onpointerleave: () => light(current?.key),
    }, svg("g", { transform: `translate(${at.get(node.key)})` },
      svg("title", {}, node.name),
      svg("rect", { width: BOX.width, height: BOX.height, rx: 5 }),
      svg("text", { x: 8, y: 17 }, shortened(node.name.split(" -> ").at(-1), 22)))));
  return svg("g", { class: shown.length > MANY_NODES ? "dense" : "" }, edges.map(({ path }) => path), boxes);
}

function graphView(current) {
  const shown = current ? around(current, graphDepth) : [...nodes.values()];
  const { at, width, height } = positions(shown);
  const layer = drawn(shown, at, current);
  const canvas = svg("svg", { role: "img", "aria-label": "Lineage graph" }, layer);
  let x = 0, y = 0, scale = 1;
  const move = () => layer.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  function fit(smallest) {
    const box = canvas.getBoundingClientRect();
    const whole = Math.min(1.1, (box.width - 40) / width, (box.height - 40) / height);
    scale = Math.max(whole, smallest);
    const [left, top] = current && scale > whole ? at.get(current.key) : [(width - BOX.width) / 2, height / 2];
    [x, y] = [box.width / 2 - (left + BOX.width / 2) * scale, box.height / 2 - top * scale];
    move();
  }
  canvas.onpointermove = (event) => {
    if (event.buttons) [x, y] = [x + event.movementX, y + event.movementY];
    move();
  };
  canvas.ondragstart = () => false;
  canvas.onwheel = (event) => {
    event.preventDefault();
    const box = canvas.getBoundingClientRect(), factor = Math.exp(-event.deltaY / 500);
    const [left, top] = [event.clientX - box.left, event.clientY - box.top];
    [x, y, scale] = [left - (left - x) * factor, top - (top - y) * factor, scale * factor];
    move();
  };
  requestAnimationFrame(() => fit(current ? 0.75 : 0));
  const depth = html("select", {
    "aria-label": "Depth",
    onchange: () => { graphDepth = Number(depth.value); route(); },
  }, [1, 2, 3, Infinity].map((value) => html("option", { value }, value === Infinity ? "all steps" : counted(value, "step"))));
  depth.value = graphDepth;
  const tools = html("div", { class: "tools" }, current && depth, html("button", { onclick: () => fit(0) }, "Fit"));
  return html("div", { class: current ? "graph beside" : "graph" }, canvas, tools);
}
