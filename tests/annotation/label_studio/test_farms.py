"""Farm tasks on the real server."""

import shapely

from alearn.gestures.drawing import Region, to_results
from connectors.label_studio.tasks import TaskImage
from tests.helpers import grid, ground, layer_of, pixel_bounds, write_layer


def test_a_field_across_four_tasks_is_one_and_neighbours_at_an_edge_stay_two(
    painted_with, server, tmp_path
):
    across = shapely.Polygon([(22, 20), (44, 22), (42, 44), (20, 42)])
    neighbours = [shapely.box(20, 50, 32, 58), shapely.box(32, 50, 44, 58)]
    workspace = painted_with()
    farms = write_layer(tmp_path / "farms.gpkg", [ground(10, 10, 54, 60)], name=["A"])
    workspace.select(farms=farms)
    for task in server.tasks(workspace):
        row, col = divmod(task["data"]["chip_id"] - 1, 4)
        frame = shapely.box(32 * col, 32 * row, 32 * col + 32, 32 * row + 32)
        shown = [
            f & frame.buffer(4, join_style="mitre")
            for f in (across, *neighbours)
            if (f & frame).area
        ]
        rings = [(shapely.get_coordinates(f)[:-1] - frame.bounds[:2]) / 32 * 100 for f in shown]
        regions = [Region(f"drawn{n}", "field", ring.tolist()) for n, ring in enumerate(rings)]
        server.annotate(task, to_results(regions, 32, TaskImage.of(task["meta"])))
    assert workspace.pull().waiting == 0

    layer = layer_of(workspace)
    assert set(layer["source"]) == {"checked"}
    assert pixel_bounds(layer.geometry) == [(20, 20, 44, 44), (20, 50, 32, 58), (32, 50, 44, 58)]
    largest = layer.geometry[layer.area.idxmax()]
    assert (
        len(largest.exterior.coords),
        largest.hausdorff_distance(grid().to_crs(across)) < 0.01,
    ) == (5, True)
    assert workspace.status().farms[0].checked == 1
    assert not layer.astype(str).stack().str.contains(server.login["email"], regex=False).any()
