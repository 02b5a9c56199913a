// Positions are metres of Web Mercator, around the map's own meridian.
const data = JSON.parse(document.getElementById("data").textContent);
const { columns } = data;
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
const fills = data.levels.map(fillOf);
const levelOf = columns.probability.map((share) => data.levels.findIndex((level) => (share ?? -1) >= level.least));

function fillOf({ colour, fill }) {
  if (fill !== "hatched") return `rgba(${colour}, ${fill === "solid" ? 0.45 : 0})`;
  const pen = Object.assign(document.createElement("canvas"), { width: 8, height: 8 }).getContext("2d");
  pen.fillStyle = `rgba(${colour}, 0.2)`;
  pen.fillRect(0, 0, 8, 8);
  pen.fillStyle = `rgb(${colour})`;
  for (let i = 0; i < 8; i++) pen.fillRect(i, 7 - i, 2, 1);
  return pen.createPattern(pen.canvas, "repeat");
}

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
        const path = pathOf(field, west, north, scale);
        pen.lineWidth = width + height < 60 ? 0.8 : 1.5;
        pen.fillStyle = fills[levelOf[field]];
        pen.fill(path, "evenodd");
        pen.stroke(path);
      }
    }
    return canvas;
  },
});

function ringsOf(field) {
  const rings = [];
  for (let ring = fieldStarts[field]; ring < fieldStarts[field + 1]; ring++) {
    const points = Array.from({ length: ringStarts[ring + 1] - ringStarts[ring] }, (_, i) => ringStarts[ring] + i);
    rings.push(points.map((i) => [xy[2 * i], xy[2 * i + 1]]));
  }
  return rings;
}

// Opens a popup with some lines of text, and highlights the shape that they describe until it closes.
function describe(lines, rings, latLng) {
  const content = element("");
  content.append(...lines.filter(Boolean).map(element));
  const style = { color: "#fff", weight: 4, fillOpacity: 0.15, interactive: false, className: "highlight" };
  const highlight = L.polygon(rings.map((ring) => ring.map(toLatLng)), style);
  L.popup({ maxWidth: Math.min(300, map.getSize().x - 110), autoPanPaddingTopLeft: [50, 10] })
    .setLatLng(latLng)
    .setContent(content)
    .on({ add: () => highlight.addTo(map), remove: () => highlight.remove() })
    .openOn(map);
}

function describeFieldAt(latLng) {
  const { x, y } = toMetres(latLng);
  const pen = document.createElement("canvas").getContext("2d");
  for (const field of fieldsIn(x, y, x, y)) {
    if (!pen.isPointInPath(pathOf(field, x, y, 1), 0, 0, "evenodd")) continue;
    const value = (name) => columns[name]?.[field] ?? null;
    const titled = (title, name) => value(name) !== null && `${title}: ${value(name)}`;
    let trust = "Drawn by the model, and not checked.";
    if (value("checked_on")) trust = `Checked by people on ${value("checked_on")}.`;
    else if (value("probability") !== null) trust += ` Its chance of being right is ${Math.round(100 * value("probability"))}%.`;
    const lines = [`Field ${field + 1}: ${value("hectares").toFixed(1)} ha`, trust];
    lines.push(titled("Farm", "farm"), titled("Zone", "zone"), titled("Year", "year"), titled("Land cover", "landcover"));
    return describe(lines, ringsOf(field), latLng);
  }
}

// The map and its layers.

const map = L.map("map", { maxZoom: 18, zoomSnap: 0.5, doubleClickZoom: false, fadeAnimation: false });
const boundsOf = ({ bounds }) => L.latLngBounds(toLatLng(bounds.slice(0, 2)), toLatLng(bounds.slice(2)));
map.createPane("imagery").style.zIndex = 100;
map.on("zoomend", () => map.getContainer().classList.toggle("close", map.getZoom() > 14));
map.fitBounds(data.overlays.map(boundsOf).reduce((all, more) => all.extend(more)));

function pictures(name, zIndex) {
  const overlay = (piece) =>
    L.imageOverlay(`data:image/webp;base64,${piece.images[name]}`, boundsOf(piece), { pane: "imagery", zIndex });
  return L.layerGroup(data.overlays.map(overlay));
}

const [early, late, unsure] = Object.keys(data.overlays[0].images);
const windows = { [early]: pictures(early, 1), [late]: pictures(late, 1).addTo(map) };
const layers = { Fields: new Fields({ noWrap: true }).addTo(map), [unsure]: pictures(unsure, 2) };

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

const layerBox = L.control.layers(windows, layers, { collapsed: map.getSize().x < 600 }).addTo(map);
L.control.scale({ imperial: false }).addTo(map);
map.on("popupopen popupclose", ({ type }) => map.getContainer().classList.toggle("has-popup", type === "popupopen"));
