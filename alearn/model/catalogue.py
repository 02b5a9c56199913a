"""The models that a workspace can start from."""

from dataclasses import dataclass, replace
from pathlib import Path

import timm
import torch

from alearn.errors import ModelError
from alearn.model import checkpoint
from alearn.model.checkpoint import Checkpoint, weights_of
from alearn.model.network import Architecture
from alearn.model.preprocessing import Preprocessing
from connectors import downloads

IMAGENET = "imagenet:"
FTW_RELEASES = "https://github.com/fieldsoftheworld/ftw-baselines/releases/download"

# Trazo learned from 10 m imagery, and does far worse upsampled. FTW's chips are about 6 m a pixel.
TRAZO = Preprocessing(upsample=1, boundary_width=2)
UPSAMPLED = Preprocessing(upsample=2)
PIXEL_SIZE = 10
"""In metres: the imagery for which those two are meant."""


@dataclass(frozen=True)
class Published:
    """`location` is a URL, or else a Hugging Face repository."""

    location: str
    preprocessing: Preprocessing

    def download(self) -> Path:
        is_url = "://" in self.location
        return (downloads.from_url if is_url else downloads.from_hugging_face)(self.location)


PUBLISHED = {
    **{
        name.lower(): Published(f"worldresourcesinstitute/{name}", TRAZO)
        for name in ("Trazo1", "TrazoSA", "Trazo2", "Trazo3")
    },
    **{
        f"prue-b{n}": Published(f"{FTW_RELEASES}/v3/prue_efnet{n}_checkpoint.ckpt", UPSAMPLED)
        for n in (3, 5, 7)
    },
    **{
        f"prue-b{n}-ccby": Published(
            f"{FTW_RELEASES}/v3.1/prue_efnetb{n}_ccby_checkpoint.ckpt", UPSAMPLED
        )
        for n in (3, 5, 7)
    },
}


def load_base(name: str) -> Checkpoint:
    """A published model by name, or a checkpoint by path."""
    if published := PUBLISHED.get(name.lower()):
        found = checkpoint.load(published.download())
        return replace(found, preprocessing=published.preprocessing)
    if not Path(name).exists() and not Path(name).suffix:
        raise ModelError(
            f"{name!r} is neither a file nor a published model. Give a checkpoint's path, "
            f"imagenet:ENCODER, or one of: {', '.join(PUBLISHED)}."
        )
    return checkpoint.load(Path(name))


def imagenet_architecture(name: str) -> Architecture:
    """The U-Net that `imagenet:ENCODER` stands for, with timm's weights and timm's names."""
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


def imagenet_start(name: str, preprocessing: Preprocessing, seed: int) -> Checkpoint:
    """A pretrained encoder under a random decoder: a start for training, not yet a model."""
    architecture = imagenet_architecture(name)
    torch.manual_seed(seed)
    try:
        network = architecture.build(imagenet=True)
    except (OSError, RuntimeError) as error:
        raise ModelError(
            f"The weights of {name} could not be downloaded from huggingface.co "
            f"({str(error).strip().splitlines()[0]}). Check the connection and run this again."
        ) from error
    return Checkpoint(architecture, weights_of(network), preprocessing)
