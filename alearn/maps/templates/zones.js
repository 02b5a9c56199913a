// The zones or farms: their outlines, their names, and the table that leads to them.

const rows = [...document.querySelectorAll("#zones tbody tr")];
const OUTLINE = { color: "#fff", dashArray: "6", weight: 2, fill: false, interactive: false };
const outlines = data.zones.map((zone) => L.polygon(zone.rings.map((ring) => ring.map(toLatLng)), OUTLINE));
const zoneLayer = L.layerGroup(outlines).addTo(map);
const zoneNames = L.layerGroup().addTo(zoneLayer);

// Returns the middle of the part of a zone that is in view, since a zone may dwarf the imagery.
function middleOf(bounds, view) {
  const between = (low, high) => (Math.max(bounds[low](), view[low]()) + Math.min(bounds[high](), view[high]())) / 2;
  return L.latLng(between("getSouth", "getNorth"), between("getWest", "getEast"));
}

function showZone(index) {
  rows.forEach((row, other) => row.classList.toggle("chosen", other === index));
  const bounds = outlines[index].getBounds();
  if (!bounds.isValid()) return;
  map.fitBounds(bounds, { animate: false, maxZoom: 15, padding: [20, 20] });
  const [, fields, hectares, checked, corrected] = [...rows[index].cells].map((cell) => [...cell.childNodes].map((part) => part.textContent));
  const { reason } = rows[index].dataset;
  const lines = [data.zones[index].name, `${hectares[0]} ha in ${fields[0]} ${fields[0] === "1" ? "field" : "fields"}`];
  lines.push(hectares[1] && `${hectares[1].replace(" ", " ha ")}`, `Area checked by people: ${checked[0]}`);
  if (corrected[1]) lines.push(`Corrected for the map's errors: ${corrected[0]} ha, and with 95% certainty ${corrected[1]} ha`);
  if (reason) lines.push(`There is no corrected figure, because ${reason}.`);
  describe(lines, data.zones[index].rings, bounds.getCenter());
}

// Only a zone that is large enough on the screen gets its name, so that names do not pile up.
function nameZones() {
  zoneNames.clearLayers();
  outlines.forEach((outline, index) => {
    const bounds = outline.getBounds();
    if (!bounds.isValid() || !bounds.intersects(map.getBounds())) return;
    if (map.project(bounds.getNorthEast()).x - map.project(bounds.getSouthWest()).x < 70) return;
    const name = element(data.zones[index].name);
    L.DomEvent.on(name, "click", (event) => tool || (L.DomEvent.stop(event), showZone(index)));
    L.tooltip({ permanent: true, interactive: true, direction: "center", className: "zone" })
      .setLatLng(middleOf(bounds, map.getBounds().pad(-0.1)))
      .setContent(name)
      .addTo(zoneNames);
  });
}

function findZones({ target }) {
  const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
  rows.forEach((row, index) => (row.hidden = !plain(data.zones[index].name).includes(plain(target.value))));
}

if (rows.length) layerBox.addOverlay(zoneLayer, "Boundaries");
rows.forEach((row, index) => (row.onclick = () => showZone(index)));
document.getElementById("search")?.addEventListener("input", findZones);
map.on("moveend", nameZones);
nameZones();
