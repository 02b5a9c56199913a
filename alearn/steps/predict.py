"""Maps whole scenes."""

import logging

from alearn.campaign.campaign import Campaign
from alearn.campaign.mapper import MapOptions, Mapper, input_rasters
from alearn.campaign.sources import scene_of
from alearn.chips.scenes import Imagery, Scene
from alearn.errors import ImageryError, OutputError
from alearn.files import scratch_beside
from alearn.mapping import outputs
from alearn.mapping.mosaic import mosaics
from alearn.results import Mapped
from connectors.rasters import small_cache

log = logging.getLogger(__name__)

CLASSES = {"background": (242, 242, 242), "interior": (86, 180, 233), "boundary": (20, 33, 61)}


def predict(campaign: Campaign, imagery: Imagery, options: MapOptions) -> Mapped:
    parts = mosaics(imagery.scenes() if imagery else _region_scenes(campaign))
    outputs.check_output(options.out, options.overwrite, input_rasters(campaign, parts))
    if outputs.is_raster(options.out) and len(parts) > 1:
        raise OutputError(
            f"The imagery lies in {len(parts)} separate pieces or grids, which make no one raster. "
            "Name one scene, or write the fields of all as .gpkg or .parquet."
        )
    with scratch_beside(options.out, "work") as scratch, small_cache():
        mapper = Mapper(campaign, parts, options, scratch)
        draft = scratch / "classes.tif"
        if outputs.is_raster(options.out):
            mapper.require_data(mapper.write_draft(parts[0], draft, confidence=False), parts)
            outputs.write_cog(draft, options.out, CLASSES)
            return Mapped(options.out.resolve(), None)
        layers = []
        has_data = False
        for mosaic in parts:
            has_data |= mapper.write_draft(mosaic, draft, confidence=True)
            layers.append(mapper.fields(mosaic, draft))
        mapper.require_data(has_data, parts)
        count = mapper.write(outputs.combine(layers), options.out)
    if not count:
        log.warning("The model finds no field in this imagery, so the layer is empty.")
    return Mapped(options.out.resolve(), count)


def _region_scenes(campaign: Campaign) -> list[Scene]:
    sources = campaign.store.sources.all()
    scenes = [scene_of(source, campaign.root) for source in sources if not source.retain]
    if not scenes:
        raise ImageryError("The workspace has no imagery. Name some, or `alearn add` it first.")
    return scenes
