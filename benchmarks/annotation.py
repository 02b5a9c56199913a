"""Pushes 400 chips of 256 px to a real Label Studio, has a script accept them, and pulls them.

python benchmarks/annotation.py DIR [MODEL]    MODEL stands in for the B3 of `material.py`
"""

import json
import shutil
import socket
import sys
from pathlib import Path

import httpx
import material
import numpy as np
import shapely
from harness import against, alearn

from alearn import Workspace
from alearn.gestures.editing import resolve, to_regions
from alearn.gestures.sent import offered_regions
from alearn.imagery.chip import Grid
from alearn.labels.masks import to_mask
from alearn.labels.tracing import trace_for_editor
from alearn.store.opening import open_workspace


def three_trips(root):
    """Each of 100 predictions is accepted, made a mask and offered again."""
    grid = Grid(material.CRS, material.PLACE, material.CHIP)
    chips = []
    kept = []
    with open_workspace(root) as opened:
        predictions = [offered_regions(pick) for pick, _ in opened.store.rounds.picks()[:100]]
    for offered in predictions:
        first = last = resolve(offered, offered, grid, 40)
        counts = [len(first.fields)]
        for _ in range(3):
            offered = to_regions(trace_for_editor(to_mask(last, grid, 1), 40), grid.size)
            last = resolve(offered, offered, grid, 40)
            counts.append(len(last.fields))
        kept.append(counts[0] == counts[1])
        chips.append([(len(each.fields), sum(shapely.area(each.fields))) for each in (first, last)])
    (count, area), (last_count, last_area) = np.moveaxis(chips, 0, -1)
    print(f"Three trips: {count.sum():.0f} fields become {last_count.sum():.0f}")
    against("share of chips that keep their count on the first", np.mean(kept), 1)
    against("share of chips that keep their count", np.mean(count == last_count), 1)
    against("largest change of area, %", 100 * abs(last_area / area - 1).max(), 2, most=True)


def clicks(server, project, tasks):
    """Through the server, as the editor asks. Each chip's first click runs the field model."""
    (backend,) = server.get("/ml/", params={"project": project}).json()
    seconds = np.zeros((5, 7))
    for chip, click in np.ndindex(seconds.shape):
        mark = {"id": "c", "from_name": "click", "value": {"x": 20 + 10 * click, "y": 50}}
        body = {"task": tasks[chip]["id"], "context": {"result": [mark]}}
        answer = server.post(f"/ml/{backend['id']}/interactive-annotating", json=body)
        assert "result" in answer.json()["data"]
        seconds[chip, click] = answer.elapsed.total_seconds()
    print(f"First clicks: {seconds[:, 0].round(2)} s; later ones {np.median(seconds[:, 1:]):.2f} s")
    against("the slowest later click, seconds", seconds[:, 1:].max(), 0.5, most=True)


def main(folder, model=None):
    if model:
        shutil.copy(model, folder / "b3.ckpt")
    root, _ = material.workspace(folder, "annotation", material.scene(folder, 20 * 256))
    alearn(root, "select", "--strategy", "random", "--n", 400, "--holdout", 0, "--no-push")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with Workspace(root).studio(port=port) as studio:
        token = {"Authorization": f"Token {json.loads(studio.login_file.read_bytes())['token']}"}
        server = httpx.Client(base_url=f"{studio.url}/api", headers=token, timeout=120)
        first = alearn(root, "push")
        print(f"push, with the model's time: {first.seconds:.0f} s")
        server.delete("/projects/1/").raise_for_status()
        push = alearn(root, "push")  # the outlines are stored, so the model does not run again
        against("push, seconds", push.seconds, 90, most=True)
        against("push, GB", max(first.gigabytes, push.gigabytes), 2, most=True)
        (project,) = server.get("/projects/").json()["results"]
        query = {"project": project["id"], "fields": "all", "page_size": 400}
        polygons = 0
        tasks = server.get("/tasks/", params=query).json()["tasks"]
        clicks(server, project["id"], tasks)
        for task in tasks:
            result = [region for each in task["predictions"] for region in each["result"]]
            body = {"result": result, "lead_time": 60}
            polygons = polygons + len(result)
            server.post(f"/tasks/{task['id']}/annotations/", json=body).raise_for_status()
        pull = alearn(root, "pull")
        print(f"{polygons / 400:.0f} polygons a chip. {pull.output.splitlines()[0]}")
        against("pull, seconds", pull.seconds, 20, most=True)
        against("pull, GB", pull.gigabytes, 2, most=True)
    three_trips(root)


if __name__ == "__main__":
    main(*(Path(path).resolve() for path in sys.argv[1:]))
