"""Sends a round to Label Studio.

Each stage first asks the server what it holds, so a push that broke off anywhere is finished by
running it again.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import numpy as np

from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.offer import offered_regions, pre_annotations
from alearn.campaign.server import connect
from alearn.chips.chip import Chip
from alearn.errors import RoundError, WorkspaceError
from alearn.labels.editing import to_regions
from alearn.labels.views import VIEWS, render, to_png
from alearn.parallel import in_order
from alearn.progress import track
from alearn.results import Pushed
from alearn.states import RoundState
from alearn.store.tables import Pick, Round
from connectors.label_studio import screen, tasks
from connectors.label_studio.address import project_link
from connectors.label_studio.client import UPLOAD_CONFIG, Client
from strategies import shuffled

log = logging.getLogger(__name__)

CHIPS_PER_REQUEST = 25
"""Four views each make the 100 files that the server takes at once."""


def push(campaign: Campaign) -> Pushed:
    """Push the open round; with none, the latest that has chips waiting."""
    store = campaign.store
    waiting = {pick.round for pick in store.rounds.waiting()}
    rounds = [
        round
        for round in store.rounds.all()
        if round.state is RoundState.OPEN or round.number in waiting
    ]
    if not rounds:
        raise RoundError("No chips are waiting for labels. Open a round with `alearn select`.")
    round = rounds[-1]
    chips = Chips(campaign)
    instructions = _instructions(campaign)
    client = campaign.resources.enter_context(connect(campaign))
    project = client.find_project(round.key, round.project_id) or _create(campaign, client, round)
    round.server = client.url
    round.project_id = project
    campaign.save()

    present = {task.chip_id for task in client.task_states(project)}
    picks = [
        pick for pick in store.rounds.waiting(round.number) if str(pick.chip_id) not in present
    ]
    _prepare(chips, picks)
    urls = _upload(chips, client, project, picks)
    client.configure(
        project,
        label_config=screen.label_config(campaign.settings.annotation.layout),
        expert_instruction=instructions,
        show_instruction=True,
        skip_queue="IGNORE_SKIPPED",
    )
    for batch in track(_batches(picks), "Creating tasks"):
        client.add_tasks(project, [_task(chips, round, pick, urls) for pick in batch])
    _settle(campaign, client, round, project)
    if urls:
        client.check_image(next(iter(urls.values())))
    return Pushed(round.number, len(picks), project_link(client.url, project))


def _instructions(campaign: Campaign) -> str:
    settings = campaign.settings.annotation
    if settings.instructions is None:
        return screen.instructions(settings.language, settings.layout)
    path = campaign.root / settings.instructions
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise WorkspaceError(
            f"The instructions {path} are missing, or not text in UTF-8. Save them so, or correct "
            "`instructions` in alearn.toml."
        ) from error


def _create(campaign: Campaign, client: Client, round: Round) -> int:
    if round.project_id is not None:
        log.warning("The project of round %d is gone. Making a new one.", round.number)
    title = (
        f"{campaign.settings.name[:26]} round {round.number} [{round.key}]"  # 50 characters at most
    )
    return client.create_project(title, f"Field outlines for alearn, round key {round.key}.")


def _prepare(chips: Chips, picks: Sequence[Pick]) -> None:
    """Fix, before anything is sent, what each chip is offered with and to how many people."""
    fresh = [pick for pick in picks if pick.offered is None]
    fields = dict(pre_annotations(chips, fresh))
    settings = chips.campaign.settings
    order = shuffled(np.array([pick.chip_id for pick in fresh], np.int64), settings.seed + 1)
    for index in order[: round(len(fresh) * settings.annotation.double_share)]:
        fresh[index].annotators = 2
    for pick in fresh:
        regions = to_regions(fields.get(pick.chip_id, []), chips.size)
        pick.offered = [asdict(region) for region in regions]
    chips.campaign.save()


def _upload(chips: Chips, client: Client, project: int, picks: Sequence[Pick]) -> dict[str, str]:
    """Upload the views that the server lacks, and return the URLs of all by name."""
    urls = client.uploads(project)
    lacking = [pick for pick in picks if any(_name(pick, view) not in urls for view in VIEWS)]
    if not lacking:
        return urls
    client.configure(project, label_config=UPLOAD_CONFIG)
    batches = _batches(lacking)
    images = ([(pick, chips.read(pick.chip_id)) for pick in batch] for batch in batches)
    with ThreadPoolExecutor(2) as pool:  # draws the next batches while the server stores this one
        drawn = in_order(pool, _pictures, images, ahead=3)
        for pictures in track(drawn, "Uploading images", len(batches)):
            client.upload(project, pictures)
    return client.uploads(project)


def _pictures(images: Sequence[tuple[Pick, Chip]]) -> dict[str, bytes]:
    return {
        _name(pick, view): to_png(render(chip, view)) for pick, chip in images for view in VIEWS
    }


def _task(chips: Chips, round: Round, pick: Pick, urls: dict[str, str]) -> tasks.Json:
    grid = chips.grid(pick.chip_id)
    regions = offered_regions(pick)
    return {
        "data": screen.task_data(pick.chip_id, {view: urls[_name(pick, view)] for view in VIEWS}),
        "meta": {
            "workspace": chips.campaign.settings.name,
            "round": round.number,
            "round_key": round.key,
            "crs": grid.crs,
            "transform": list(grid.transform[:6]),
        },
        "predictions": [tasks.prediction(regions, grid.size, _version(round))] if regions else [],
    }


def _settle(campaign: Campaign, client: Client, round: Round, project: int) -> None:
    """Leave one task to a chip, each with its number of annotators, and the outlines showing."""
    picks = {str(pick.chip_id): pick for pick, _ in campaign.store.rounds.picks(round.number)}
    seen = set()
    # An import that timed out can land after its repeat. The twin that nobody has worked on goes.
    for task in sorted(client.task_states(project), key=lambda t: (-t.annotations - t.skips, t.id)):
        pick = picks.get(task.chip_id)
        if pick and task.chip_id in seen and not task.annotations + task.skips:
            client.delete_task(task.id)
        elif pick and task.overlap < pick.annotators:
            client.set_overlap(task.id, pick.annotators)
        seen.add(task.chip_id)
    client.show_predictions(project, _version(round))


def _version(round: Round) -> str:
    return f"round-{round.number}"


def _name(pick: Pick, view: str) -> str:
    return f"chip{pick.chip_id}_{view}.png"


def _batches(picks: Sequence[Pick]) -> list[Sequence[Pick]]:
    return [picks[i : i + CHIPS_PER_REQUEST] for i in range(0, len(picks), CHIPS_PER_REQUEST)]
