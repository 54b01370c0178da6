const search = document.getElementById("search");
const TABS = [["#", "Lineage"], ["#build", "Last build"], ...(site.live ? [["#console", "SQL console"]] : [])];

function currentNode() {
  return location.hash.startsWith("#node/") ? nodes.get(decodeURIComponent(location.hash.slice(6))) : undefined;
}

function showList() {
  const words = search.value.toLowerCase().split(/\s+/), current = currentNode();
  const textOf = (node) =>
    [node.name, node.description, node.tags, node.columns.map((c) => [c.name, c.description])].flat(3).join(" ").toLowerCase();
  const found = [...nodes.values()].filter((node) => words.every((word) => textOf(node).includes(word)));
  found.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  const groups = ["source", "seed", "model", "snapshot", "export"].map((kind) => {
    const links = found.filter((node) => node.kind === kind).map((node) =>
      html("a", { href: address(node.key), title: node.name, class: node === current ? "current" : "" }, node.name));
    return links.length > 0 && [html("h3", {}, counted(links.length, kind)), links];
  });
  document.getElementById("list").replaceChildren(html("div", {}, groups, !found.length && html("h3", {}, "No match")));
}

function route() {
  const node = currentNode();
  const tab = TABS.find(([hash]) => hash === location.hash)?.[0] ?? "#";
  const views = {
    "#": () => [graphView(node), ...(node ? [detailsView(node)] : [])],
    "#build": () => [timelineView()],
    "#console": () => [consoleView()],
  };
  document.getElementById("main").replaceChildren(...views[tab]());
  document.getElementById("tabs").replaceChildren(
    ...TABS.map(([href, title]) => html("a", { href, class: href === tab ? "current" : "" }, title)));
  showList();
}

document.title = `${site.project} · duckflow`;
document.getElementById("project").append(site.project);
document.getElementById("target").append(site.target);
search.oninput = showList;
search.onkeydown = (event) => {
  if (event.key === "Enter") document.querySelector("#list a")?.click();
};
window.onhashchange = route;
route();
