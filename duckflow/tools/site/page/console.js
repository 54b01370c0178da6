const CHART = { width: 800, height: 220, bars: 60 };
let consoleElement;

async function ask(path, body) {
  const token = new URLSearchParams(location.search).get("token");
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const reply = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  if (!reply.ok) throw new Error((await reply.json()).detail);
  return reply;
}

// Bars for the last column of numbers, named by the first other column.
function chart({ columns, rows }) {
  const measure = columns.findLastIndex((column) => column.is_number);
  if (measure < 0 || columns.length < 2 || rows.length < 2) return null;
  const label = measure === 0 ? 1 : 0, shown = rows.slice(0, CHART.bars);
  const values = shown.map((row) => (Number.isFinite(Number(row[measure])) ? Number(row[measure]) : 0));
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const y = (value) => 20 + ((high - value) / (high - low || 1)) * (CHART.height - 44);
  const step = CHART.width / shown.length, every = Math.ceil(90 / step);
  return svg("svg", { class: "chart", viewBox: `0 0 ${CHART.width} ${CHART.height}`, role: "img" },
    svg("text", { y: 12 }, `${columns[measure].name} by ${columns[label].name}, up to ${high.toLocaleString("en")}`),
    svg("line", { x2: CHART.width, y1: y(0), y2: y(0) }),
    values.map((value, index) => [
      svg("rect", { x: index * step + 1, width: step - 2, y: y(Math.max(value, 0)), height: Math.abs(y(value) - y(0)) },
        svg("title", {}, `${shown[index][label]}: ${shown[index][measure]}`)),
      index % every === 0 && svg("text", { x: index * step + 1, y: CHART.height - 6 }, shortened(String(shown[index][label]), 12)),
    ]));
}

function consoleView() {
  if (consoleElement) return consoleElement;
  const editor = html("textarea", { "aria-label": "SQL", spellcheck: "false", placeholder: "select * from ..." });
  const result = html("div", { id: "result" });
  const trying = (work) => () => {
    const request = { sql: editor.value };
    work(request).catch((error) => result.replaceChildren(html("pre", { class: "failed" }, error.message)));
  };
  const run = trying(async (request) => {
    result.replaceChildren(quiet("Running…"));
    const answer = await (await ask("api/query", request)).json();
    const size = (answer.truncated ? "the first " : "") + counted(answer.rows.length, "row");
    result.replaceChildren(html("div", {}, html("p", { class: "quiet" }, size), chart(answer), grid(answer)));
  });
  const download = trying(async (request) => {
    const href = URL.createObjectURL(await (await ask("api/query.csv", request)).blob());
    html("a", { href, download: "query.csv" }).click();
  });
  editor.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) run();
  };
  const tools = [html("button", { onclick: run }, "Run"), html("button", { onclick: download }, "Download CSV")];
  return (consoleElement = html("section", {}, editor, html("div", { class: "tools" }, tools, quiet("Ctrl-Enter runs it")), result));
}
