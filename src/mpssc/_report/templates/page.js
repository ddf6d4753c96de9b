const selectOne = (selector) => document.querySelector(selector);
const selectAll = (selector) => [...document.querySelectorAll(selector)];

/** Decode base64 text of deflated bytes into a typed array. */
async function decodeArray(text, ArrayType) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new ArrayType(await new Response(stream).arrayBuffer());
}

// The cell map. Code 0 is an unlabeled cell, and code c + 1 is cluster c.
const UNLABELED_COLOR = "#9aa4af40";
const MAX_CLICK_DISTANCE = 40;
const GENE_COLORS = Array.from({ length: 15 }, (_, level) => `hsl(${48 - 6 * level} 88% ${66 - 1.7 * level}%)`);
const cells = JSON.parse(selectOne("#cells").textContent);
const canvas = selectOne("canvas");
const colorMenu = selectOne("select");
const canvasSize = canvas.width;
const positions = Float32Array.from(
  await decodeArray(cells.points, Uint16Array),
  (value) => (canvasSize * value) / 65535,
);
const clusterCodes = await decodeArray(cells.layers[0].codes, Uint16Array);
const pointRadius = Math.min(Math.max(240 / Math.sqrt(clusterCodes.length), 2), 11);
let selectedCluster = null;
let coloring = { colors: cells.layers[0].colors, codes: clusterCodes, isGene: false };

function drawMap() {
  const context = canvas.getContext("2d");
  const { colors, codes, isGene } = coloring;
  const drawPoint = (cell, color, radius) => {
    context.fillStyle = color;
    context.beginPath();
    context.arc(positions[2 * cell], positions[2 * cell + 1], radius, 0, 2 * Math.PI);
    context.fill();
  };
  const drawOrder = Array.from(clusterCodes.keys());
  const selectedCells = drawOrder.filter((cell) => selectedCluster !== null && clusterCodes[cell] === selectedCluster + 1);
  if (isGene) drawOrder.sort((a, b) => codes[a] - codes[b]);
  context.clearRect(0, 0, canvasSize, canvasSize);
  context.globalAlpha = selectedCluster === null || codes !== clusterCodes ? 1 : 0.35;
  for (const cell of drawOrder) drawPoint(cell, colors[codes[cell] - 1] ?? UNLABELED_COLOR, pointRadius);
  // The outline keeps selected cells visible when their fill color has low contrast.
  context.globalAlpha = 1;
  const { color, backgroundColor } = getComputedStyle(selectOne("#explorer"));
  for (const cell of selectedCells) drawPoint(cell, color, pointRadius + 3.5);
  for (const cell of selectedCells) drawPoint(cell, colors[codes[cell] - 1] ?? backgroundColor, pointRadius + 1);
}

/** Color the map by a value of the color menu: a kind and an index, such as "gene 3". */
async function setColoring(menuValue) {
  const [kind, index] = menuValue.split(" ");
  const isGene = kind === "gene";
  const layerIndex = isGene ? 0 : Number(index);
  if (isGene) {
    coloring = { colors: GENE_COLORS, codes: await decodeArray(cells.genes[index][1], Uint8Array), isGene };
  } else {
    const layer = cells.layers[layerIndex];
    const codes = layerIndex === 0 ? clusterCodes : await decodeArray(layer.codes, Uint16Array);
    coloring = { colors: layer.colors, codes, isGene };
  }
  colorMenu.value = menuValue;
  selectAll(".names").forEach((labels, position) => (labels.hidden = position !== layerIndex));
  selectAll(".legend").forEach((legend, position) => (legend.hidden = position !== layerIndex));
  selectOne(".scale").hidden = !isGene;
  drawMap();
}

/** Highlight a cluster in the list, the map and the cards. `null` clears the selection. */
function selectCluster(cluster) {
  selectedCluster = cluster;
  for (const link of selectAll("[data-cluster]")) {
    link.classList.toggle("chosen", link.dataset.cluster === String(cluster));
  }
  for (const card of selectAll(".card")) card.classList.toggle("chosen", card.id === `cluster-${cluster}`);
  selectOne(".map").classList.toggle("selecting", cluster !== null);
  drawMap();
  if (cluster === null) return;
  selectOne("nav .chosen").scrollIntoView({ block: "nearest" });
  // On a narrow viewport the list is above the map, and the card is below it.
  const isStacked = selectOne("nav").offsetTop < selectOne("figure").offsetTop;
  selectOne(isStacked ? "figure" : "#explorer").scrollIntoView({ block: isStacked ? "start" : "nearest" });
}

/** Select a cluster, and record it in the URL so that the selection can be linked to. */
function navigateToCluster(cluster) {
  const hadFocus = document.activeElement;
  selectCluster(cluster);
  history.replaceState(null, "", cluster === null ? "#" : `#cluster-${cluster}`);
  // A link in the previous card is hidden with that card.
  if (!hadFocus.checkVisibility()) selectOne(".card.chosen")?.focus({ preventScroll: true });
}

function selectClusterFromUrl() {
  const card = selectAll(".card").find((candidate) => `#${candidate.id}` === location.hash);
  if (card) selectCluster(Number(card.id.replace("cluster-", "")));
}

/** Return the cluster of the nearest cell within MAX_CLICK_DISTANCE of a canvas position, or null. */
function findClusterAt(x, y) {
  let minDistance = MAX_CLICK_DISTANCE;
  let nearestCode = 0;
  clusterCodes.forEach((code, cell) => {
    const distance = Math.hypot(positions[2 * cell] - x, positions[2 * cell + 1] - y);
    if (distance < minDistance) {
      minDistance = distance;
      nearestCode = code;
    }
  });
  return nearestCode ? nearestCode - 1 : null;
}

document.addEventListener("click", (event) => {
  const { cluster, gene } = event.target.closest("[data-cluster], [data-gene]")?.dataset ?? {};
  if (gene) setColoring(`gene ${gene}`);
  if (cluster) {
    event.preventDefault();
    navigateToCluster(Number(cluster));
  }
});
document.addEventListener("keydown", (event) => {
  const links = selectAll("nav li:not([hidden]) a");
  const focusedIndex = links.indexOf(event.target);
  const nextLink = focusedIndex >= 0 && links[focusedIndex + { ArrowDown: 1, ArrowUp: -1 }[event.key]];
  if (nextLink) {
    event.preventDefault();
    nextLink.focus();
    nextLink.click();
  }
  if (event.key === "Escape") navigateToCluster(null);
});
canvas.addEventListener("click", (event) => {
  const scale = canvasSize / canvas.clientWidth;
  navigateToCluster(findClusterAt(event.offsetX * scale, event.offsetY * scale));
});
colorMenu.addEventListener("change", () => setColoring(colorMenu.value));
addEventListener("hashchange", selectClusterFromUrl);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawMap);

// The search box.
const searchInput = selectOne("input");
const searchIndex = JSON.parse(selectOne("#search-index").textContent);

/** Return the codes of the clusters that match, best first: by exact name, exact marker, name, marker and call. */
function findMatches(query) {
  const rankEntry = ({ name, call, all_markers }) => {
    const markers = all_markers.map((gene) => gene.toLowerCase());
    const tests = [
      name.toLowerCase() === query,
      markers.includes(query),
      name.toLowerCase().includes(query),
      markers.some((gene) => gene.startsWith(query)),
      call.startsWith(query),
    ];
    // Among the clusters that have a marker, the first is the one in which it ranks highest.
    return tests.indexOf(true) + Math.max(markers.indexOf(query), 0) / (markers.length + 1);
  };
  const ranked = searchIndex.map((entry) => ({ code: entry.code, rank: rankEntry(entry) }));
  return ranked.filter(({ rank }) => rank >= 0).sort((a, b) => a.rank - b.rank).map(({ code }) => code);
}

function filterClusters(text) {
  const query = text.trim().toLowerCase();
  const matches = findMatches(query);
  for (const item of selectAll("[data-code]")) item.hidden = !matches.includes(Number(item.dataset.code));
  selectOne("nav").classList.toggle("searching", query !== "");
  const status = matches.length ? `${matches.length} of ${searchIndex.length} clusters shown.` : "No cluster or marker matches.";
  selectOne("#matches").textContent = query ? status : "";
  return matches;
}

searchInput.addEventListener("input", () => filterClusters(searchInput.value));
searchInput.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  const [bestMatch] = filterClusters(searchInput.value);
  if (bestMatch !== undefined) navigateToCluster(bestMatch);
});

// The sortable cluster table.
function compareTableCells(a, b) {
  if ("value" in a.dataset) return a.dataset.value - b.dataset.value || 0;
  return a.textContent.localeCompare(b.textContent, "en", { numeric: true });
}

selectAll("#clusters th").forEach((heading, column, headings) => {
  heading.addEventListener("click", () => {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    headings.forEach((other) => (other.ariaSort = null));
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const rows = selectAll("#clusters tbody tr");
    rows.sort((a, b) => sign * compareTableCells(a.cells[column], b.cells[column]));
    selectOne("#clusters tbody").append(...rows);
  });
});

addEventListener("beforeprint", () => {
  selectAll("#summary details").forEach((details) => (details.open = true));
  filterClusters("");
});
addEventListener("afterprint", () => filterClusters(searchInput.value));
canvas.hidden = false;
document.body.classList.add("live");
drawMap();
selectClusterFromUrl();
