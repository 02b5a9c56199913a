"""Seeded walks over the commands, by two teams on two years of one place.

Every tracing is one rectangle. Its side of the chip tells its year, and its height is its own
serial number, so the walk can tell at any time whose label counts without asking alearn's rules.
Set ALEARN_WALKS for more walks than the usual two.
"""

import os
import re
import shutil
from contextlib import suppress
from functools import partial
from itertools import count

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely

from alearn import AlearnError, Workspace
from alearn.model import checkpoint
from alearn.states import Split
from alearn.store.opening import open_workspace
from alearn.store.workspace import OpenWorkspace
from tests.exports import annotation, pull, region
from tests.helpers import (
    edit,
    ground,
    noise,
    query,
    sets_of,
    tick,
    write_layer,
    write_raster,
)

STEPS = 40
LEFT = {2023: 3, 2024: 18}
TRACINGS = (
    "select label.id, chip_id, fields, label.id is label_id "
    "from label join chip on chip.id = chip_id"
)
PLACES = "select chip.id, year, row, col from chip join scene on scene.id = scene_id"


class Team:
    def __init__(self, workspace):
        self.workspace = workspace
        self.files = []
        """Handouts that have been imported, and may turn up again."""
        self.withdrawn = set()
        self.revisions = {}

    @property
    def places(self):
        return {id: tuple(place) for id, *place in query(self.workspace, PLACES)}

    def waiting(self):
        with open_workspace(self.workspace.root) as opened:
            return [pick.chip_id for pick in opened.store.rounds.waiting()]

    def tracings(self):
        """The chip, the serial number and whether it counts, by the id of each revision."""
        found = {}
        places = self.places
        for id, chip, fields, counts in query(self.workspace, TRACINGS):
            year, row, col = places[chip]
            frame = ground(col, row, col + 32, row + 32)
            (field,) = (f for f in shapely.from_wkb(fields).geoms if (f & frame).area > f.area / 2)
            left, bottom, _, top = field.bounds
            assert left == pytest.approx(frame.bounds[0] + 10 * LEFT[year], abs=0.1)
            found[id] = chip, round((top - bottom - 50) / 2), bool(counts)
        return found

    def counting(self):
        return {chip: serial for chip, serial, counts in self.tracings().values() if counts}


class Walk:
    def __init__(self, folder, base, seed, monkeypatch):
        self.folder = folder
        self.rng = np.random.default_rng(seed)
        self.monkeypatch = monkeypatch
        self.serials = count(1)
        self.teams = []
        self.lineages = {}
        scenes = {y: write_raster(folder / f"{y}.tif", noise(8, 96, 128, seed=y)) for y in LEFT}
        for number, years in enumerate(((2023, 2024), (2024, 2023))):
            workspace = Workspace.init(folder / f"team {number}", base=base, chip_size=32)
            held_out = [ground(32 * x, 64, 32 * x + 32, 96) for x in (number, number + 2)]
            splits = write_layer(folder / "splits.gpkg", held_out, split=["val", "test"])
            for year in years:
                workspace.add(scenes[year], year=year, splits=splits)
            self.teams.append(Team(workspace))

    def some(self, items, most=3):
        items = sorted(items)
        return [
            items[n] for n in self.rng.permutation(len(items))[: self.rng.integers(1, most + 1)]
        ]

    def field(self, team, chip, serial):
        year, row, col = team.places[chip]
        return ground(col + LEFT[year], row + 3, col + LEFT[year] + 10, row + 8 + serial / 5)

    def draw(self, team, path, chips, serial):
        for chip in chips:
            drawn = gpd.GeoDataFrame(
                {"chip_id": [chip]}, geometry=[self.field(team, chip, serial)], crs=32721
            )
            edit(path, lambda table, c=chip, d=drawn: pd.concat([table[table["chip_id"] != c], d]))

    def run(self, command):
        """One time in four, the command is stopped just before or after it saves, and run again."""
        if self.rng.random() < 0.25:
            save = OpenWorkspace.save
            is_after = self.rng.random() < 0.5

            def stop(opened):
                if is_after:
                    save(opened)
                raise KeyboardInterrupt

            with self.monkeypatch.context() as patch, suppress(KeyboardInterrupt):
                patch.setattr(OpenWorkspace, "save", stop)
                command()
        return command()

    def expect(self, team, command, changes):
        before = team.counting()
        self.run(command)
        assert team.counting() == before | changes

    def select(self, team):
        with suppress(AlearnError):
            team.workspace.cancel()
        with suppress(AlearnError):
            team.workspace.select("random", 5, holdout=4, seed=int(self.rng.integers(99)))

    def annotate(self, team):
        last = query(
            team.workspace, "select chip_id from pick where round = (select max(number) from round)"
        )
        serial = next(self.serials)
        answers = {}
        for chip in self.some(set(team.waiting()).intersection(id for (id,) in last)):
            x, y = LEFT[team.places[chip][0]] / 0.32, (8 + serial / 5) / 0.32
            points = [[x, 3 / 0.32], [x + 10 / 0.32, 3 / 0.32], [x + 10 / 0.32, y], [x, y]]
            made = annotation(serial, region(points), minute=1, by=int(self.rng.integers(1, 3)))
            answers[chip] = [made]
        if answers:
            changes = dict.fromkeys(answers, serial)
            self.expect(team, lambda: pull(team.workspace, answers, updated_at=None), changes)

    def survey(self, team):
        year = self.some(LEFT, 1)[0]
        chips = [chip for chip in team.waiting() if team.places[chip][0] == year]
        serial = next(self.serials)
        if chips:
            fields = [self.field(team, chip, serial) for chip in chips]
            path = write_layer(self.folder / f"survey {serial}.gpkg", fields)
            changes = dict.fromkeys(chips, serial)
            self.expect(team, lambda: team.workspace.import_(path, year=year), changes)

    def package(self, team):
        if chips := self.some(team.waiting()):
            serial = next(self.serials)
            folder = (
                team.workspace.qgis(self.folder / f"package {serial}", annotators=["Ana"]) / "Ana"
            )
            self.draw(team, folder / "fields.gpkg", chips, serial)
            tick(folder, chips)
            team.files.append(shutil.make_archive(folder, "zip", folder))
            self.expect(team, lambda: team.workspace.import_(folder), dict.fromkeys(chips, serial))

    def review(self, team):
        files = [
            f
            for f in team.workspace.root.glob("rounds/*/labels.gpkg")
            if len(gpd.read_file(f, layer="chips"))
        ]
        for file in self.some(files, 1):
            serial = next(self.serials)
            copy = shutil.copy(file, self.folder / f"review {serial}.gpkg")
            chips = self.some(gpd.read_file(copy, layer="chips")["chip_id"].tolist(), 1)
            self.draw(team, copy, chips, serial)
            team.files.append(copy)
            self.expect(team, partial(team.workspace.import_, copy), dict.fromkeys(chips, serial))

    def import_again(self, team):
        for file in self.some(map(str, team.files)):
            self.expect(team, partial(team.workspace.import_, file), {})

    def withdraw(self, team):
        for chip in self.some(team.counting(), 1):
            team.withdrawn |= {
                (c, serial) for c, serial, _ in team.tracings().values() if c == chip
            }
            self.run(partial(team.workspace.withdraw_labels, chip=chip))

    def pool(self, team):
        (other,) = set(self.teams) - {team}
        self.run(lambda: team.workspace.add(other.workspace.root))
        ours = {place: chip for chip, place in team.places.items()}
        brought = [label.id for label in team.workspace.labels().labels if label.brought_from]
        tracings = team.tracings()
        from_them = {tracings[id][:2] for id in brought}
        team.withdrawn |= {
            (ours[other.places[c]], serial) for c, serial in other.withdrawn
        } & from_them

    def add_again(self, team):
        with pytest.raises(AlearnError, match="was added before"):
            team.workspace.add(*self.folder.glob("20*.tif"), year=2024)

    def recover(self, team):
        before = team.workspace.status().model
        self.expect(team, team.workspace.recover, {})
        assert team.workspace.status().model == before

    def finetune(self, team):
        try:
            result = self.run(lambda: team.workspace.finetune(epochs=1))
        except AlearnError as error:
            if not re.search("no (new )?labels", str(error)):
                raise
            return
        with sets_of(team.workspace) as sets:
            chips = len(sets.of(Split.TRAIN))
        assert f"for a total of {chips}." in result.report.read_text("utf-8")
        assert result.model == team.workspace.status().model
        tracings = team.tracings()
        for model in team.workspace.models().models:
            if model.in_use:
                for name in (*model.parents, model.name):
                    assert (
                        not {tracings[id][:2] for id in self.learned(team, name)} & team.withdrawn
                    )

    def learned(self, team, name):
        """The ids of the revisions that a model was trained on."""
        number, kind = name.split(":")
        ((path,),) = query(
            team.workspace, "select path from model where round = ? and kind = ?", number, kind
        )
        if (key := (team, name)) not in self.lineages:
            labels = checkpoint.load(team.workspace.root / path).lineage.get("labels", {})
            self.lineages[key] = [label["revision"] for label in labels.get("train", ())]
        return self.lineages[key]

    def check(self, team):
        tracings = team.tracings()
        said = {id: (team.places[chip], serial) for id, (chip, serial, _) in tracings.items()}
        assert team.revisions.items() <= said.items(), "a label was lost, or changed its place"
        team.revisions = said
        counting = team.counting()
        assert not team.withdrawn & counting.items(), "a withdrawn label counts"
        standing = {
            chip for chip, serial, _ in tracings.values() if (chip, serial) not in team.withdrawn
        }
        assert standing == counting.keys(), "a chip has lost its label"

        names = [
            f"{n}:finetuned"
            for (n,) in query(team.workspace, "select round from model where kind = 'finetuned'")
        ]
        learned = {said[id][0][1:] for name in names for id in self.learned(team, name)}
        with sets_of(team.workspace) as sets:
            held_out = [
                label for split in (Split.VAL, Split.TEST) for label in sets.of(split).labels
            ]
        assert not learned & {team.places[label.chip_id][1:] for label in held_out}

        for round in team.workspace.status().rounds:
            path = team.workspace.root / f"rounds/{round.round:03}/labels.gpkg"
            fields = gpd.read_file(path, layer="fields") if path.exists() else []
            assert len(fields) == round.labelled
            for field in fields.itertuples() if len(fields) else ():
                expected = self.field(team, field.chip_id, counting[field.chip_id])
                assert shapely.hausdorff_distance(field.geometry, expected) < 0.1
                assert field.year == team.places[field.chip_id][0]

    def step(self):
        team = self.teams[int(self.rng.random() < 0.3)]
        odds = {
            self.select: 2 if team.waiting() else 12,
            self.annotate: 3,
            self.survey: 2,
            self.package: 3,
            self.review: 3,
            self.import_again: 3,
            self.withdraw: 3,
            self.pool: 2,
            self.add_again: 0.5,
            self.recover: 0.5,
            self.finetune: 1.5,
        }
        chances = np.array(list(odds.values()))
        list(odds)[self.rng.choice(len(odds), p=chances / chances.sum())](team)
        self.check(team)


@pytest.mark.parametrize("seed", range(int(os.environ.get("ALEARN_WALKS", 2))))
def test_no_label_is_lost_revived_or_moved_and_no_held_out_area_is_trained_on(
    base, tmp_path, monkeypatch, seed
):
    walk = Walk(tmp_path, base, seed, monkeypatch)
    for _ in range(STEPS):
        walk.step()
    walk.finetune(walk.teams[0])
    walk.check(walk.teams[0])
    assert len(walk.teams[0].revisions) > 5
