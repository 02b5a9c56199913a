// The marks: points, and areas whose corners are clicked in turn. Each is a list of its corners in
// degrees. The browser keeps them for this page, so that they survive a reload.

const MARK = { color: "#fff", fillColor: "#0072b2", fillOpacity: 0.45, weight: 3, interactive: false };
const HINTS = {
  points: "Click where the map is wrong.",
  area: "Click each corner, and double-click the last one.",
};
const STORED_AS = `alearn-marks:${location.pathname}`;
const markLayer = L.layerGroup().addTo(map);
const marks = [];
let tool = null;
let isUnfinished = false;

try {
  marks.push(...JSON.parse(localStorage.getItem(STORED_AS) ?? "[]"));
} catch {
  // Some viewers allow no storage. Marks then last until the page is closed.
}

function drawMarks() {
  markLayer.clearLayers();
  marks.forEach((corners, index) => {
    const places = corners.map(([lng, lat]) => [lat, L.Util.wrapNum(lng - data.meridian, [-180, 180], true)]);
    const shape = places.length > 1 ? L.polygon(places, MARK) : L.circleMarker(places[0], { ...MARK, radius: 8 });
    shape.bindTooltip(`${index + 1}`, { permanent: true, className: "mark-number", offset: [8, 0] }).addTo(markLayer);
  });
  try {
    localStorage.setItem(STORED_AS, JSON.stringify(marks));
  } catch {}
}

function choose(name) {
  tool = tool === name ? null : name;
  isUnfinished = false;
  for (const id in HINTS) document.getElementById(id).setAttribute("aria-pressed", id === tool);
  document.getElementById("hint").textContent = HINTS[tool] ?? "";
  map.getContainer().classList.toggle("marking", tool !== null);
}

function mark({ latlng, originalEvent }) {
  if (originalEvent.detail > 1) return; // the second click of a double click
  if (!isUnfinished) marks.push([]);
  marks.at(-1).push([L.Util.wrapNum(latlng.lng + data.meridian, [-180, 180], true), latlng.lat]);
  isUnfinished = tool === "area";
  drawMarks();
}

function undo() {
  // It takes back one corner of the area that is being drawn, and otherwise a whole mark.
  if (isUnfinished && marks.at(-1).length > 1) {
    marks.at(-1).pop();
  } else {
    marks.pop();
    isUnfinished = false;
  }
  drawMarks();
}

// RFC 7946 has an outer ring run counterclockwise.
function geometryOf(corners) {
  if (corners.length < 3) return { type: "MultiPoint", coordinates: corners };
  const ring = [...corners, corners[0]];
  const turn = corners.reduce((sum, [x, y], i) => sum + x * ring[i + 1][1] - y * ring[i + 1][0], 0);
  return { type: "Polygon", coordinates: [turn < 0 ? ring.reverse() : ring] };
}

function save() {
  if (!marks.length) {
    document.getElementById("hint").textContent = "Nothing is marked yet. Press Points or Area first.";
    return;
  }
  const features = marks.map((corners, index) => ({ type: "Feature", properties: { mark: index + 1 }, geometry: geometryOf(corners) }));
  const file = new Blob([JSON.stringify({ type: "FeatureCollection", features })], { type: "application/geo+json" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "marks.geojson" }).click();
  document.getElementById("hint").textContent = "The marks are in your downloads, as marks.geojson.";
}

map.on("click", (event) => (tool ? mark(event) : describeFieldAt(event.latlng)));
map.on("dblclick", () => (isUnfinished = false));
for (const id in HINTS) document.getElementById(id).onclick = () => choose(id);
document.getElementById("save").onclick = save;
document.getElementById("undo").onclick = undo;
drawMarks();
