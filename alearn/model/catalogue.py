"""Loads the models that a workspace can start from."""

import logging
from pathlib import Path

import timm
import torch

from alearn.errors import ModelError
from alearn.model import checkpoint
from alearn.model.checkpoint import Checkpoint, weights_of
from alearn.model.network import Architecture
from alearn.model.preprocessing import Preprocessing
from alearn.model.published import PUBLISHED, Published, published_as
from alearn.settings import ModelSettings
from connectors import downloads

log = logging.getLogger(__name__)

IMAGENET = "imagenet:"
UPSAMPLED = Preprocessing(upsample=2)


def load_base(name: str) -> Checkpoint:
    """Load a published model by its name, or a checkpoint by its path."""
    path = Path(name)
    if listed := PUBLISHED.get(name.lower()):
        path = _download(listed)
    elif not path.exists() and not path.suffix:
        raise ModelError(
            f"{name!r} is neither a file nor a published model. Give a checkpoint's path, "
            f"imagenet:ENCODER, or one of: {', '.join(PUBLISHED)}."
        )
    loaded = checkpoint.load(path)
    says_nothing = not loaded.lineage and loaded.preprocessing == Preprocessing()
    if says_nothing and (published := published_as(name)):
        if not listed:
            log.info("%s is run as the published model %s is.", path.name, published.file)
        return loaded.with_preprocessing(published.upsample, float(published.boundary_width))
    return loaded


def _download(model: Published) -> Path:
    if model.revision:
        return downloads.from_hugging_face(model.source, model.file, model.revision, model.sha256)
    return downloads.from_url(f"{model.source}/{model.file}", model.sha256)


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
    except Exception as error:  # huggingface_hub raises the errors of whichever HTTP library it has
        raise ModelError(
            f"The weights of {settings.base} could not be downloaded from huggingface.co "
            f"({downloads.cause_of(error)}). Check the connection and run this again."
        ) from error
    return Checkpoint(architecture, weights_of(network), preprocessing)
