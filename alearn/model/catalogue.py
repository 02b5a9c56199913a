"""Lists and loads the models that a workspace can start from."""

from dataclasses import replace
from pathlib import Path

import timm
import torch

from alearn.errors import ModelError
from alearn.model import checkpoint
from alearn.model.checkpoint import Checkpoint, weights_of
from alearn.model.network import Architecture
from alearn.model.preprocessing import Preprocessing
from alearn.settings import ModelSettings
from connectors import downloads

IMAGENET = "imagenet:"
FTW_RELEASES = "https://github.com/fieldsoftheworld/ftw-baselines/releases/download"

# Trazo was trained on 10 m pixels, and does far worse upsampled. FTW's pixels are about 6 m.
TRAZO = Preprocessing(upsample=1, boundary_width=2)
UPSAMPLED = Preprocessing(upsample=2)
PIXEL_SIZE = 10
"""The pixel size, in metres, that `TRAZO` and `UPSAMPLED` are meant for."""

PUBLISHED = {
    name.lower(): (f"worldresourcesinstitute/{name}", TRAZO)
    for name in ("Trazo1", "TrazoSA", "Trazo2", "Trazo3")
} | {
    f"prue-b{n}{suffix}": (f"{FTW_RELEASES}/{file.format(n)}_checkpoint.ckpt", UPSAMPLED)
    for suffix, file in (("", "v3/prue_efnet{}"), ("-ccby", "v3.1/prue_efnetb{}_ccby"))
    for n in (3, 5, 7)
}
"""The URL or Hugging Face repository of each published model, and its preprocessing."""


def load_base(name: str) -> Checkpoint:
    """Load a published model by its name, or a checkpoint by its path."""
    if published := PUBLISHED.get(name.lower()):
        location, preprocessing = published
        download = downloads.from_url if "://" in location else downloads.from_hugging_face
        return replace(checkpoint.load(download(location)), preprocessing=preprocessing)
    if not Path(name).exists() and not Path(name).suffix:
        raise ModelError(
            f"{name!r} is neither a file nor a published model. Give a checkpoint's path, "
            f"imagenet:ENCODER, or one of: {', '.join(PUBLISHED)}."
        )
    return checkpoint.load(Path(name))


def imagenet_architecture(name: str) -> Architecture:
    """Return the U-Net for `imagenet:ENCODER`, where ENCODER is a pretrained model of timm."""
    encoder = name.removeprefix(IMAGENET).replace("-", "_")
    architecture = Architecture(f"tu-{encoder}")
    if not architecture.is_known or not timm.is_model_pretrained(encoder):
        raise ModelError(
            f"timm has no pretrained encoder {encoder!r}. Try imagenet:resnet18, "
            "imagenet:resnet50 or imagenet:efficientnet_b3."
        )
    try:
        with torch.device("meta"):
            architecture.build()
    except (RuntimeError, ValueError, TypeError, AssertionError) as error:
        raise ModelError(
            f"timm's {encoder} cannot be a U-Net's encoder. Choose a convolutional one, such as "
            "imagenet:resnet18."
        ) from error
    return architecture


def imagenet_start(settings: ModelSettings, seed: int) -> Checkpoint:
    """Return a pretrained encoder with a random decoder, which must be trained before use."""
    architecture = imagenet_architecture(settings.base)
    preprocessing = Preprocessing(
        upsample=settings.upsample, boundary_width=settings.boundary_width
    )
    torch.manual_seed(seed)
    try:
        network = architecture.build(imagenet=True)
    except (OSError, RuntimeError) as error:
        raise ModelError(
            f"The weights of {settings.base} could not be downloaded from huggingface.co "
            f"({str(error).strip().splitlines()[0]}). Check the connection and run this again."
        ) from error
    return Checkpoint(architecture, weights_of(network), preprocessing)
