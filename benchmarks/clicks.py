"""Counts the clicks of a scripted annotator, who brings each true field of France to IoU 0.75.

python benchmarks/clicks.py MODEL --set val --chips 12

The script knows the truth and never misses. It clicks each corner and closes on the first, and
uses the fewest corners that will do. A drag is two clicks, to delete is one, and keys are free.
`--faithful` has it trace as people do, within 1.2 px. It takes a proposal at IoU 0.75 either way.
"""

import argparse
from pathlib import Path

import numpy as np
import shapely
import sustainbench
from scipy import stats
from shapely.ops import polylabel

from alearn.annotation.click_model import segment
from alearn.annotation.proposing import Canvas, Seed
from alearn.gestures.cutting import cut
from alearn.labels.outlines import polygons_of
from alearn.labels.tracing import TOLERANCE, trace, trace_for_editor
from alearn.selection.effort import ACCEPTABLE_IOU

TRIES = 3
"""Clicks on one field, after which its proposal is undone and it is traced."""


def iou(one, other):
    return (one & other).area / (one | other).area if one and one.intersects(other) else 0


def is_met(field, outlines):
    return any(iou(outline, field) >= ACCEPTABLE_IOU for outline in outlines)


class Annotator:
    """Each method labels the whole chip in one way, and returns its clicks."""

    def __init__(self, chip, probabilities, truth, faithful):
        self.fields = trace(truth, sustainbench.MIN_PIXELS)
        self.offered = trace_for_editor(
            probabilities.argmax(0).astype("u1"), sustainbench.MIN_PIXELS
        )
        self.canvas = Canvas.of(chip, probabilities)
        self.faithful = faithful
        self.traced = {field: self._traced(field) for field in self.fields}

    def tracing(self):
        return sum(map(self._clicks_to_trace, self.fields))

    def correcting(self):
        _, left, deletions = self._weeded()
        return deletions + sum(map(self._clicks_to_trace, left))

    def cutting(self):
        """Each block of neighbours in the cheapest way: field by field, or as one and then cut."""
        clicks = 0
        for block in polygons_of([shapely.union_all(self.fields)]):
            fields = [field for field in self.fields if block.contains(field.point_on_surface())]
            tolerances = [TOLERANCE] if self.faithful else [TOLERANCE, 2, 3, 5]
            ways = [self._clicks_to_cut(block, fields, tolerance) for tolerance in tolerances]
            clicks += min(sum(map(self._clicks_to_trace, fields)), *ways)
        return clicks

    def clicking(self):
        return self._prompted(self.fields, [], boxes=False)

    def boxing(self):
        return self._prompted(self.fields, [], boxes=True)

    def correcting_by_clicks(self):
        kept, left, deletions = self._weeded()
        return deletions + self._prompted(left, kept, boxes=False)

    def _weeded(self):
        kept = [outline for outline in self.offered if is_met(outline, self.fields)]
        left = [field for field in self.fields if not is_met(field, kept)]
        return kept, left, len(self.offered) - len(kept)

    def _traced(self, field):
        corners = shapely.get_coordinates(field.exterior.simplify(TOLERANCE))[:-1]
        while len(corners) > 3 and not self.faithful:
            without = [np.delete(corners, index, axis=0) for index in range(len(corners))]
            rings = shapely.make_valid(shapely.polygons(without), method="structure")
            ious = shapely.area(rings & field) / shapely.area(rings | field)
            if ious.max() < ACCEPTABLE_IOU:
                break
            corners = without[ious.argmax()]
        return shapely.Polygon(corners)

    def _clicks_to_trace(self, field):
        return len(self.traced[field].exterior.coords)

    def _clicks_to_cut(self, block, fields, tolerance):
        outline = block.simplify(tolerance)
        edges = shapely.union_all([field.boundary for field in fields]) - block.boundary
        strokes = [line.simplify(tolerance) for line in joined_where_straight(edges)]
        pieces = cut([outline], strokes, shapely.box(0, 0, sustainbench.SIZE, sustainbench.SIZE))
        clicks = shapely.get_num_coordinates(outline)
        clicks += sum(max(len(stroke.coords), 3) + 1 for stroke in strokes)
        return clicks + sum(self._clicks_to_trace(f) for f in fields if not is_met(f, pieces))

    def _prompted(self, fields, outlines, boxes):
        """Largest first, each against the outlines so far, whether proposed or traced."""
        outlines = list(outlines)
        clicks = 0
        for field in fields:
            box = shapely.box(*field.bounds) if boxes else None
            seeds = [] if boxes else [Seed(*polylabel(field, 0.5).coords[0])]
            proposal = None
            while True:
                if proposal:
                    proposal = self.canvas.correct(segment, proposal, seeds, box, outlines)
                else:
                    proposal = self.canvas.propose(segment, seeds, box, outlines)
                spent = len(seeds) + 2 * boxes
                if iou(proposal, field) >= ACCEPTABLE_IOU or spent == TRIES:
                    break
                seeds.append(correction(proposal or shapely.Polygon(), field))
            is_good = iou(proposal, field) >= ACCEPTABLE_IOU
            clicks += spent + (0 if is_good else self._clicks_to_trace(field))
            outlines += [proposal] if is_good else polygons_of([self.traced[field]])
        return clicks


def correction(proposal, field):
    """A click in the middle of the largest error."""
    error = max(polygons_of([field - proposal, proposal - field]), key=lambda part: part.area)
    middle = polylabel(error, 0.5)
    return Seed(middle.x, middle.y, field.contains(middle))


def joined_where_straight(edges):
    """One stroke goes on through a junction if it turns by less than 30 degrees there."""
    lines = [np.array(line.coords) for line in shapely.get_parts(shapely.line_merge(edges))]
    strokes = []
    while lines:
        stroke = lines.pop()
        for _ in range(2):
            stroke = stroke[::-1]
            while onward := _going_on(stroke, lines):
                index, line = onward
                del lines[index]
                stroke = np.concatenate([stroke, line[1:]])
        strokes.append(shapely.LineString(stroke))
    return strokes


def _going_on(stroke, lines):
    for index, line in enumerate(lines):
        for turned in (line, line[::-1]):
            before, after = stroke[-1] - stroke[-2], turned[1] - turned[0]
            cosine = before @ after / np.linalg.norm(before) / np.linalg.norm(after)
            if (turned[0] == stroke[-1]).all() and cosine > 0.87:
                return index, turned
    return None


WAYS = ["correcting", "cutting", "clicking", "boxing", "correcting_by_clicks"]


def main(model, set, chips, faithful, ways):
    table = sustainbench.index()
    rows = table[table["split"] == set][-chips:]
    annotators = [Annotator(*chip, faithful) for chip in sustainbench.predicted(rows, model)]
    fields = sum(len(annotator.fields) for annotator in annotators)
    clicks = {
        way: np.array([getattr(chip, way)() for chip in annotators]) for way in ["tracing", *ways]
    }
    print(f"A scripted annotator, on {fields} fields of {chips} {set} chips. Target: 50%")
    for way, spent in clicks.items():
        pairs = spent, clicks["tracing"]
        options = {"paired": True, "method": "percentile", "rng": 0}
        low, high = stats.bootstrap(pairs, _ratio, **options).confidence_interval
        share = f"{_ratio(*pairs):.0%} of tracing ({low:.0%} to {high:.0%})"
        print(f"  {way:22}{spent.sum() / fields:.2f} clicks a field, {share}")


def _ratio(spent, tracing, axis=-1):
    return spent.sum(axis) / tracing.sum(axis)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--set", choices=["val", "test"], default="val")
    parser.add_argument("--chips", type=int, default=12)
    parser.add_argument("--faithful", action="store_true")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    main(**vars(parser.parse_args()))
