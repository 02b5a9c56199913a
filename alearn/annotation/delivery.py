"""Puts chips into a project in Label Studio.

Each step first asks what the server has, so an interrupted delivery can simply be repeated.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass

from alearn.errors import WorkspaceError
from alearn.gestures import screen
from alearn.gestures.drawing import Region, to_results
from alearn.gestures.messages import Notice, translated
from alearn.gestures.sent import may_be_helped, sent_in_project
from alearn.imagery.chip import Chip
from alearn.imagery.views import VIEWS, render_task, shown_around, to_png
from alearn.imagery.workspace_chips import Chips
from alearn.labels.patches import Patch
from alearn.parallel import bounded_map
from alearn.progress import track
from alearn.settings import Settings
from alearn.store import OpenWorkspace, Pick, ReviewRequest
from connectors.label_studio import tasks
from connectors.label_studio.client import UPLOAD_CONFIG, Client
from connectors.label_studio.tasks import TaskImage

CHIPS_PER_REQUEST = 25  # each has four views, and the server accepts 100 files at once


@dataclass(frozen=True)
class Assignment:
    """A chip to label, with the outlines `offered` to start from. A review gives a `reason`."""

    chip_id: int
    offered: Sequence[Region]
    reason: str | None = None
    patch: Patch | None = None


@dataclass(frozen=True)
class Delivery:
    """Sends chips to the project of a round, or of a review if `round` is None.

    `key` identifies that round or review.
    """

    _workspace: OpenWorkspace
    chips: Chips
    client: Client
    project: int
    key: str
    round: int | None

    def send(self, assignments: Sequence[Assignment], instructions: str | None) -> int:
        """Create the missing tasks and return how many. `instructions` replace the default ones."""
        present = {task.chip_id for task in self.client.task_states(self.project)}
        missing = [chip for chip in assignments if str(chip.chip_id) not in present]
        settings = self._workspace.settings.annotation
        layout = settings.layout
        urls = self._upload(missing)
        self.client.configure(
            self.project,
            label_config=screen.label_config(layout, has_reasons=self.round is None),
            expert_instruction=instructions or screen.instructions(settings.language, layout, urls),
            show_instruction=True,
            skip_queue="IGNORE_SKIPPED",
        )
        sent = sent_in_project(self._workspace.store, self.key)
        for batch in track(_batches(missing), "Creating tasks"):
            made = [self._task(chip, sent[chip.chip_id], urls) for chip in batch]
            self.client.add_tasks(self.project, made)
        self.client.hide_columns(self.project, screen.HIDDEN_COLUMNS)
        if urls:
            self.client.check_image(next(iter(urls.values())))
        return len(missing)

    def finish(self, annotators: dict[int, int]) -> None:
        """Remove duplicate tasks, set how many people label each, and show the offered outlines.

        `annotators` has that number for each chip id.
        """
        wanted = {str(id): number for id, number in annotators.items()}
        seen = set()
        states = self.client.task_states(self.project)
        # An import that timed out can still arrive after its retry. Only an unused copy is deleted.
        for task in sorted(states, key=lambda task: (-task.annotations - task.skips, task.id)):
            is_duplicate = task.chip_id in wanted and task.chip_id in seen
            if is_duplicate and not task.annotations + task.skips:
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
            a for a in assignments if any(_name(a.chip_id, v, a.patch) not in urls for v in VIEWS)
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
        with ThreadPoolExecutor(2) as pool:  # draws the next batches while the server stores one
            drawn = bounded_map(pool, _pictures, images, ahead=3)
            for pictures in track(drawn, "Uploading images", len(batches)):
                self.client.upload(self.project, pictures)
        return self.client.uploads(self.project)

    def _task(
        self, chip: Assignment, sent: Pick | ReviewRequest, urls: dict[str, str]
    ) -> tasks.Json:
        grid = self.chips.grid(chip.chip_id)
        language = self._workspace.settings.annotation.language
        views = {view: urls[_name(chip.chip_id, view, chip.patch)] for view in VIEWS}
        is_helped = may_be_helped(self._workspace.store, self.chips, sent)
        note = "" if is_helped else Notice.HELD_OUT(language=language)
        data = screen.task_data(chip.chip_id, views, note)
        if chip.reason:
            data["reason"] = Notice.SENT_BACK(translated(chip.reason, language), language=language)
        square = [pixels / grid.size for pixels in chip.patch or (0, 0, grid.size)]
        image = TaskImage(shown_around(chip.patch, grid.size) / grid.size, square)
        outlines = to_results(chip.offered, grid.size, image)
        # All outlines go in one prediction, since the editor shows only one.
        prediction = {"model_version": self._version, "result": outlines}
        return {
            "data": data,
            "meta": {
                "workspace": self._workspace.settings.name,
                "round": self.round,
                "round_key": self.key,
                "crs": grid.crs,
                "transform": list(grid.transform[:6]),
                **asdict(image),
            },
            "predictions": [prediction] if outlines else [],
        }


def create_project(settings: Settings, client: Client, name: str, key: str) -> int:
    """Create the project of a round or a review, and return its id."""
    title = f"{settings.name[:26]} {name} [{key}]"  # 50 characters at most
    return client.create_project(title, f"Field outlines for alearn, round key {key}.")


def own_instructions(workspace: OpenWorkspace) -> str | None:
    """Return the team's own instructions for annotators, if it has any."""
    settings = workspace.settings.annotation
    if settings.instructions is None:
        return None
    path = workspace.root / settings.instructions
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise WorkspaceError(
            f"The instructions file {path} is missing, or is not UTF-8 text. Save it as UTF-8, or "
            "correct `instructions` in alearn.toml."
        ) from error


def _pictures(surroundings: Sequence[tuple[Chip, Patch | None]]) -> dict[str, bytes]:
    return {
        _name(chip.id, view, patch): to_png(render_task(chip, view, patch))
        for chip, patch in surroundings
        for view in VIEWS
    }


def _name(chip_id: int, view: str, patch: Patch | None) -> str:
    """Return a picture's file name, which says what it shows, since an upload may be used again."""
    return f"chip{chip_id}_{view}_{'patch' if patch else 'whole'}.png"


def _batches(assignments: Sequence[Assignment]) -> list[Sequence[Assignment]]:
    starts = range(0, len(assignments), CHIPS_PER_REQUEST)
    return [assignments[start : start + CHIPS_PER_REQUEST] for start in starts]
