"""Reads and writes checkpoints in the format of Fields of The World (FTW)."""

import hashlib
import io
import pickle
import re
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor, nn

from alearn.errors import ModelError
from alearn.files import atomic
from alearn.imagery.chip import UNKNOWN
from alearn.model.network import CLASSES, IN_CHANNELS, Architecture
from alearn.model.preprocessing import Preprocessing
from alearn.model.unpickling import load_safely
from merging import MergeError, check_compatible

FTW_CLASS_WEIGHTS = [0.05, 0.2, 0.75]
LOSS_TENSORS = ("criterion.", "ce_loss.")
PUBLISHED_ARCHITECTURES = [Architecture(f"efficientnet-b{size}") for size in range(3, 8)]


@dataclass(frozen=True)
class Checkpoint:
    """A model's weights and how to run them. `lineage` is its history, in plain values."""

    architecture: Architecture
    weights: Mapping[str, Tensor]
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    lineage: Mapping[str, Any] = field(default_factory=dict)

    def network(self) -> nn.Module:
        """Return a network with a copy of the weights, in evaluation mode."""
        network = deepcopy(_template(self.architecture))
        network.load_state_dict(dict(self.weights))
        return network.eval()

    def with_preprocessing(self, upsample: int, boundary_width: float) -> "Checkpoint":
        """Return the same weights with another upsampling factor and boundary width."""
        chosen = {"upsample": upsample, "boundary_width": boundary_width}
        return replace(self, preprocessing=self.preprocessing.model_copy(update=chosen))

    @property
    def digest(self) -> str:
        """A hash of the weights and the preprocessing, which ignores the lineage."""
        digest = hashlib.sha256(self.preprocessing.model_dump_json().encode())
        for name in sorted(self.weights):
            digest.update(self.weights[name].numpy().tobytes())
        return digest.hexdigest()[:16]

    @property
    def is_trained(self) -> bool:
        """Whether the decoder was trained. Until then, its BatchNorm variances are all 1."""
        return any(
            name.startswith("decoder.") and name.endswith("running_var") and (tensor != 1).any()
            for name, tensor in self.weights.items()
        )

    def save(self, path: Path) -> None:
        """Write a file that both of `ftw`'s loaders accept. They ignore the key `alearn`."""
        state = {f"model.{name}": tensor for name, tensor in self.weights.items()}
        content = {
            "pytorch-lightning_version": "2.0.0",
            "state_dict": state | {"criterion.weight": torch.tensor(FTW_CLASS_WEIGHTS)},
            "hyper_parameters": {
                "model": self.architecture.model,
                "backbone": self.architecture.backbone,
                "in_channels": IN_CHANNELS,
                "num_classes": CLASSES,
                "loss": "ce",  # ftw-tools 1.4.3 refuses most others; the lineage has the real one
                "class_weights": FTW_CLASS_WEIGHTS,
                "ignore_index": UNKNOWN,
                "patch_weights": False,
            },
            "alearn": {
                "preprocessing": self.preprocessing.model_dump(),
                "lineage": dict(self.lineage),
            },
        }
        save_tensors(content, path)


def save_tensors(content: object, path: Path) -> None:
    """Save through memory, since torch's own writer reports a full disk as a broken archive."""
    buffer = io.BytesIO()
    torch.save(content, buffer)
    with atomic(path) as scratch:
        scratch.write_bytes(buffer.getbuffer())


def weights_of(network: nn.Module) -> dict[str, Tensor]:
    """Return a copy of a network's weights, on the CPU and in the default memory layout."""
    return {
        name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in network.state_dict().items()
    }


def load(path: Path) -> Checkpoint:
    """Read a checkpoint of FTW, Trazo or alearn, without running any code from it."""
    content = _unpickle(path)
    weights = _weights(content, path)
    _require_bands_and_classes(weights, path)
    architecture = _architecture(content.get("hyper_parameters"), weights, path)
    ours = content.get("alearn", {})
    try:
        preprocessing = Preprocessing(**ours.get("preprocessing", {}))
    except ValidationError as error:
        raise ModelError(
            f"{path} asks for preprocessing that this version does not support. Upgrade alearn."
        ) from error
    return Checkpoint(architecture, weights, preprocessing, ours.get("lineage", {}))


def _unpickle(path: Path) -> Mapping[str, Any]:
    if not path.is_file():
        raise ModelError(f"The checkpoint {path} does not exist. Check the path.")
    try:
        content = load_safely(path)
    except Exception as error:  # what unpickling raises depends on the bytes that it is given
        wanted = re.search(r"GLOBAL ([\w.]+)", str(error))
        if isinstance(error, pickle.UnpicklingError) and wanted:
            raise ModelError(
                f"{path} was not loaded, because it would run code ({wanted[1]}). Ask its author "
                "for a checkpoint that holds only tensors and plain values."
            ) from error
        raise ModelError(f"{path} {_why_unreadable(path)}") from error
    return content if isinstance(content, Mapping) else {}


def _why_unreadable(path: Path) -> str:
    """Return the rest of a sentence that says why torch cannot read a file, and what to do."""
    with path.open("rb") as file:
        start = file.read(64).lstrip()
    if start.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the checkpoint. Run `git lfs pull`, or download it."
    if start.startswith(b"<"):
        return "is a web page, not a checkpoint. Download it again, from the file's own link."
    return "is damaged, cut short, or not a PyTorch checkpoint. Download or copy it again."


def _weights(content: Mapping[str, Any], path: Path) -> dict[str, Tensor]:
    state = content.get("state_dict", content)
    weights = {
        str(name).removeprefix("model."): tensor.float() if tensor.is_floating_point() else tensor
        for name, tensor in (state.items() if isinstance(state, Mapping) else ())
        if isinstance(tensor, Tensor) and not str(name).startswith(LOSS_TENSORS)
    }
    if not weights:
        raise ModelError(f"{path} holds no model weights. Give an FTW or Trazo checkpoint.")
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise ModelError(f"{path} has weights that are NaN or infinite. Use another checkpoint.")
    return {name: tensor.detach() for name, tensor in weights.items()}


def _architecture(stated: object, weights: dict[str, Tensor], path: Path) -> Architecture:
    """Return the architecture that the file states, or else a published one that fits it."""
    candidates = PUBLISHED_ARCHITECTURES
    if isinstance(stated, Mapping) and isinstance(stated.get("backbone"), str):
        named = Architecture(str(stated["backbone"]), str(stated.get("model", "unet")))
        if not named.is_known:
            raise ModelError(f"{path} is a {named}, which alearn cannot build. Use a U-Net.")
        candidates = [named]
    mismatches = []
    for candidate in candidates:
        try:
            check_compatible(_empty_network(candidate).state_dict(), weights)
            return candidate
        except MergeError as error:
            mismatches.append(error)
    raise ModelError(
        f"The weights in {path} do not fit a {candidates[0]} for 8 bands and 3 classes: "
        f"{mismatches[0]}. Give a two-window, three-class checkpoint in FTW's format."
    )


def _require_bands_and_classes(weights: dict[str, Tensor], path: Path) -> None:
    """Check the first and last convolution, since many files do not state their architecture."""
    advice = (
        "Use a two-window, three-class one, which reads 8 bands and predicts background, interior "
        "and boundary."
    )
    kernels = [tensor for tensor in weights.values() if tensor.ndim == 4]
    if kernels and kernels[0].shape[1] == IN_CHANNELS // 2:
        raise ModelError(f"{path} is a single-window model. {advice}")
    if len(weights.get("segmentation_head.0.weight", ())) == 2:
        raise ModelError(f"{path} is a two-class model. {advice}")


@lru_cache(1)
def _template(architecture: Architecture) -> nn.Module:
    """Return a network to copy. A round loads dozens, and drawing random weights is slow."""
    return architecture.build()


@cache
def _empty_network(architecture: Architecture) -> nn.Module:
    """Return the network with tensors that take no memory, which is quick to build."""
    with torch.device("meta"):
        return architecture.build()
