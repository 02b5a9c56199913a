// Positions are metres of Web Mercator, around the map's own meridian.
const data = JSON.parse(document.getElementById("data").textContent);
const columns = new Map(data.columns);
const toLatLng = ([x, y]) => L.CRS.EPSG3857.unproject(L.point(x, y));
const toMetres = (latLng) => L.CRS.EPSG3857.project(latLng);

function unpack(pieces) {
  const text = pieces.map(atob).join("");
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Int32Array(bytes.buffer);
}

// Leaflet treats a string as HTML, so a user's text is passed as an element.
function element(text) {
  return Object.assign(document.createElement("div"), { textContent: text });
}

// The fields. They are drawn tile by tile from flat arrays, since an object for each would be slow.

const xy = unpack(data.fields.xy);
const ringStarts = unpack(data.fields.rings);
const fieldStarts = unpack(data.fields.fields);
const boxes = Array.from(fieldStarts.subarray(1), (_, field) => boxOf(field));
const colours = data.levels.map((level) => `rgb(${level.colour})`);
const levelOf = columns
  .get("probability")
  .map((probability) => data.levels.findIndex((level) => probability >= level.least));

function boxOf(field) {
  const box = { west: Infinity, south: Infinity, east: -Infinity, north: -Infinity };
  for (let i = ringStarts[fieldStarts[field]]; i < ringStarts[fieldStarts[field + 1]]; i++) {
    box.west = Math.min(box.west, xy[2 * i]);
    box.east = Math.max(box.east, xy[2 * i]);
    box.south = Math.min(box.south, xy[2 * i + 1]);
    box.north = Math.max(box.north, xy[2 * i + 1]);
  }
  return box;
}

function* fieldsIn(west, south, east, north) {
  for (let field = 0; field < boxes.length; field++) {
    const box = boxes[field];
    if (box.west <= east && box.east >= west && box.south <= north && box.north >= south) yield field;
  }
}

function pathOf(field, west, north, scale) {
  const path = new Path2D();
  for (let ring = fieldStarts[field]; ring < fieldStarts[field + 1]; ring++) {
    for (let i = ringStarts[ring]; i < ringStarts[ring + 1]; i++) {
      const step = i === ringStarts[ring] ? "moveTo" : "lineTo";
      path[step]((xy[2 * i] - west) * scale, (north - xy[2 * i + 1]) * scale);
    }
  }
  return path;
}

const Fields = L.GridLayer.extend({
  createTile(coords) {
    const size = this.getTileSize();
    const corner = (x, y) => toMetres(map.unproject([x * size.x, y * size.y], coords.z));
    const { x: west, y: north } = corner(coords.x, coords.y);
    const { x: east, y: south } = corner(coords.x + 1, coords.y + 1);
    const scale = size.x / (east - west);
    const canvas = Object.assign(document.createElement("canvas"), { width: size.x, height: size.y });
    const pen = canvas.getContext("2d");
    for (const field of fieldsIn(west, south, east, north)) {
      const box = boxes[field];
      const width = (box.east - box.west) * scale;
      const height = (box.north - box.south) * scale;
      pen.fillStyle = pen.strokeStyle = colours[levelOf[field]];
      if (width + height < 12) {
        pen.fillRect((box.west - west) * scale, (north - box.north) * scale, width * 0.7, height * 0.7);
      } else {
        pen.lineWidth = width + height < 60 ? 0.8 : 1.5;
        pen.stroke(pathOf(field, west, north, scale));
      }
    }
    return canvas;
  },
});

function describeFieldAt(latLng) {
  const { x, y } = toMetres(latLng);
  const pen = document.createElement("canvas").getContext("2d");
  for (const field of fieldsIn(x, y, x, y)) {
    if (!pen.isPointInPath(pathOf(field, x, y, 1), 0, 0, "evenodd")) continue;
    const known = data.columns.filter(([, values]) => values[field] !== null);
    const content = element(`Field ${field + 1}`);
    content.append(...known.map(([name, values]) => element(`${name}: ${values[field]}`)));
    map.openPopup(content, latLng);
  }
}

// The map and its layers.

const map = L.map("map", { maxZoom: 18, zoomSnap: 1, doubleClickZoom: false, fadeAnimation: false });
const boundsOf = ({ bounds }) => L.latLngBounds(toLatLng(bounds.slice(0, 2)), toLatLng(bounds.slice(2)));
map.createPane("imagery").style.zIndex = 100;
map.on("zoomend", () => map.getContainer().classList.toggle("close", map.getZoom() > 14));
map.fitBounds(data.overlays.map(boundsOf).reduce((all, more) => all.extend(more)));

function pictures(name, zIndex) {
  const overlay = (piece) =>
    L.imageOverlay(`data:image/webp;base64,${piece.images[name]}`, boundsOf(piece), { pane: "imagery", zIndex });
  return L.layerGroup(data.overlays.map(overlay));
}

const windows = { "Window A": pictures("Window A", 1), "Window B": pictures("Window B", 1).addTo(map) };
const layers = { Fields: new Fields({ noWrap: true }).addTo(map), Uncertainty: pictures("Uncertainty", 2) };
if (data.zones.length) {
  const outline = (zone) =>
    L.polygon(zone.rings.map((ring) => ring.map(toLatLng)), { color: "#fff", dashArray: "6", weight: 2, fill: false, interactive: false })
      .bindTooltip(element(zone.name), { permanent: true, direction: "center", className: "zone" });
  layers.Zones = L.layerGroup(data.zones.map(outline)).addTo(map);
}

// A scene that is too small to see at the current zoom is marked with a circle.
const ring = (piece) => L.circleMarker(boundsOf(piece).getCenter(), { radius: 5, color: "#fff", weight: 1, className: "speck", interactive: false });
const rings = L.layerGroup().addTo(map);

function isSpeck(piece) {
  const bounds = boundsOf(piece);
  return map.project(bounds.getSouthWest()).distanceTo(map.project(bounds.getNorthEast())) < 12;
}

function ringSpecks() {
  rings.clearLayers();
  for (const piece of data.overlays.filter(isSpeck)) rings.addLayer(ring(piece));
}

map.on("zoomend", ringSpecks);
ringSpecks();

L.control.layers(windows, layers, { collapsed: false }).addTo(map);
L.control.scale({ imperial: false }).addTo(map);

// The marks: points, and areas whose corners are clicked in turn.

const MARK = { color: "#fff", fillColor: "#0072b2", fillOpacity: 0.45, weight: 3, interactive: false };
const HINTS = {
  points: "Click where the map is wrong.",
  area: "Click each corner. Press Area again when it is done.",
};
const marks = [];
let tool = null;
let unfinished = null;

function choose(name) {
  tool = tool === name ? null : name;
  unfinished = null;
  for (const id in HINTS) document.getElementById(id).setAttribute("aria-pressed", id === tool);
  document.getElementById("hint").textContent = HINTS[tool] ?? "";
  map.getContainer().classList.toggle("marking", tool !== null);
}

function mark(latLng) {
  if (unfinished) return unfinished.addLatLng(latLng);
  const shape = tool === "area" ? L.polygon([latLng], MARK) : L.circleMarker(latLng, { ...MARK, radius: 8 });
  marks.push(shape.addTo(map));
  unfinished = tool === "area" ? shape : null;
}

function geometryOf(shape) {
  const inDegrees = ({ lng, lat }) => [L.Util.wrapNum(lng + data.meridian, [-180, 180], true), lat];
  const points = (shape.getLatLngs?.()[0] ?? [shape.getLatLng()]).map(inDegrees);
  if (points.length < 3) return { type: "MultiPoint", coordinates: points };
  return { type: "Polygon", coordinates: [[...points, points[0]]] };
}

function save() {
  if (!marks.length) {
    document.getElementById("hint").textContent = "Nothing is marked yet. Press Points or Area first.";
    return;
  }
  const features = marks.map((shape) => ({ type: "Feature", properties: {}, geometry: geometryOf(shape) }));
  const file = new Blob([JSON.stringify({ type: "FeatureCollection", features })], { type: "application/geo+json" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "marks.geojson" }).click();
}

map.on("click", ({ latlng }) => (tool ? mark(latlng) : describeFieldAt(latlng)));
for (const id in HINTS) document.getElementById(id).onclick = () => choose(id);
document.getElementById("save").onclick = save;
document.getElementById("undo").onclick = () => {
  marks.pop()?.remove();
  unfinished = null;
};
