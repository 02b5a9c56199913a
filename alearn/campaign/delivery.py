"""Puts chips into a project in Label Studio.

Each stage first asks the server what it holds, so a delivery that broke off anywhere is finished by
making it again.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.chips.chip import Chip
from alearn.errors import WorkspaceError
from alearn.labels.patches import Patch
from alearn.labels.views import MARGIN, VIEWS, render_with_margin, to_png
from alearn.parallel import in_order
from alearn.progress import track
from connectors.label_studio import screen, tasks
from connectors.label_studio.client import UPLOAD_CONFIG, Client
from connectors.label_studio.tasks import Picture, Region

CHIPS_PER_REQUEST = 25
"""Four views each make the 100 files that the server takes at once."""


@dataclass(frozen=True)
class Assignment:
    """A chip to work on. `reason` says why its label is sent back, if it is."""

    chip_id: int
    offered: Sequence[Region]
    annotators: int = 1
    reason: str | None = None
    patch: Patch | None = None


@dataclass(frozen=True)
class Delivery:
    """To the project of a round, or with no `round` to a review's. `key` marks it as ours."""

    chips: Chips
    client: Client
    project: int
    key: str
    round: int | None

    def absent(self, ids: Sequence[int]) -> set[int]:
        """The chips that have no task yet."""
        present = {task.chip_id for task in self.client.task_states(self.project)}
        return {id for id in ids if str(id) not in present}

    def send(self, assignments: Sequence[Assignment], instructions: str | None) -> None:
        """`instructions` are the team's own, if it has any."""
        settings = self.chips.campaign.settings.annotation
        layout = settings.layout
        urls = self._upload(assignments)
        self.client.configure(
            self.project,
            label_config=screen.label_config(layout, has_reasons=self.round is None),
            expert_instruction=instructions or screen.instructions(settings.language, layout, urls),
            show_instruction=True,
            skip_queue="IGNORE_SKIPPED",
        )
        for batch in track(_batches(assignments), "Creating tasks"):
            self.client.add_tasks(self.project, [self._task(chip, urls) for chip in batch])
        self.client.hide_columns(self.project, screen.HIDDEN_COLUMNS)
        if urls:
            self.client.check_image(next(iter(urls.values())))

    def settle(self, annotators: dict[int, int]) -> None:
        """Leave one task to a chip, with its number of `annotators`, and the outlines showing."""
        wanted = {str(id): number for id, number in annotators.items()}
        seen = set()
        states = self.client.task_states(self.project)
        # An import that timed out can land after its repeat. The twin that nobody worked on goes.
        for task in sorted(states, key=lambda task: (-task.annotations - task.skips, task.id)):
            is_twin = task.chip_id in wanted and task.chip_id in seen
            if is_twin and not task.annotations + task.skips:
                self.client.delete_task(task.id)
            elif task.overlap < wanted.get(task.chip_id, 0):
                self.client.set_overlap(task.id, wanted[task.chip_id])
            seen.add(task.chip_id)
        self.client.show_predictions(self.project, self._version)

    @property
    def _version(self) -> str:
        return f"round-{self.round}" if self.round else "review"

    def _upload(self, assignments: Sequence[Assignment]) -> dict[str, str]:
        """Upload the views that the server lacks, and return the URLs of all by name."""
        urls = self.client.uploads(self.project)
        lacking = [
            chip
            for chip in assignments
            if any(_name(chip.chip_id, view) not in urls for view in VIEWS)
        ]
        if not lacking:
            return urls
        self.client.configure(self.project, label_config=UPLOAD_CONFIG)
        if unsent := {k: v for k, v in screen.gesture_pictures().items() if k not in urls}:
            self.client.upload(self.project, unsent)
        batches = _batches(lacking)
        images = (
            [(self.chips.surroundings(chip.chip_id), chip.patch) for chip in batch]
            for batch in batches
        )
        with ThreadPoolExecutor(2) as pool:  # draws the next batches while the server stores this
            drawn = in_order(pool, _pictures, images, ahead=3)
            for pictures in track(drawn, "Uploading images", len(batches)):
                self.client.upload(self.project, pictures)
        return self.client.uploads(self.project)

    def _task(self, chip: Assignment, urls: dict[str, str]) -> tasks.Json:
        grid = self.chips.grid(chip.chip_id)
        views = {view: urls[_name(chip.chip_id, view)] for view in VIEWS}
        reason = {"reason": chip.reason} if chip.reason else {}
        outlines = tasks.to_results(chip.offered, grid.size, Picture(MARGIN))
        # All outlines go in one prediction, since the editor shows only one.
        prediction = {"model_version": self._version, "result": outlines}
        return {
            "data": screen.task_data(chip.chip_id, views) | reason,
            "meta": {
                "workspace": self.chips.campaign.settings.name,
                "round": self.round,
                "round_key": self.key,
                "crs": grid.crs,
                "transform": list(grid.transform[:6]),
                "margin": MARGIN,
            },
            "predictions": [prediction] if outlines else [],
        }


def create_project(campaign: Campaign, client: Client, name: str, key: str) -> int:
    title = f"{campaign.settings.name[:26]} {name} [{key}]"  # 50 characters at most
    return client.create_project(title, f"Field outlines for alearn, round key {key}.")


def own_instructions(campaign: Campaign) -> str | None:
    settings = campaign.settings.annotation
    if settings.instructions is None:
        return None
    path = campaign.root / settings.instructions
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise WorkspaceError(
            f"The instructions {path} are missing, or not text in UTF-8. Save them so, or correct "
            "`instructions` in alearn.toml."
        ) from error


def _pictures(surroundings: Sequence[tuple[Chip, Patch | None]]) -> dict[str, bytes]:
    return {
        _name(chip.id, view): to_png(render_with_margin(chip, view, patch))
        for chip, patch in surroundings
        for view in VIEWS
    }


def _name(chip_id: int, view: str) -> str:
    """It says `wide`, so that a picture which an earlier version uploaded is not taken for it."""
    return f"chip{chip_id}_{view}_wide.png"


def _batches(assignments: Sequence[Assignment]) -> list[Sequence[Assignment]]:
    starts = range(0, len(assignments), CHIPS_PER_REQUEST)
    return [assignments[start : start + CHIPS_PER_REQUEST] for start in starts]
