"""Checkpoints in the format of Fields of The World, read without running code from them."""

import hashlib
import io
import pickle
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor, nn

from alearn.chips.chip import UNKNOWN
from alearn.errors import ModelError
from alearn.files import atomic
from alearn.model.network import CLASSES, IN_CHANNELS, Architecture
from alearn.model.preprocessing import Preprocessing
from alearn.model.unpickling import load_inertly
from merging import MergeError, check_compatible

FTW_CLASS_WEIGHTS = [0.05, 0.2, 0.75]
LOSS_TENSORS = ("criterion.", "ce_loss.")
PUBLISHED_ARCHITECTURES = [Architecture(f"efficientnet-b{size}") for size in range(3, 8)]


@dataclass(frozen=True)
class Checkpoint:
    """Weights, and all that is needed to use them. `lineage` is their history, in primitives."""

    architecture: Architecture
    weights: Mapping[str, Tensor]
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    lineage: Mapping[str, Any] = field(default_factory=dict)

    def network(self) -> nn.Module:
        """A network with a copy of the weights, in evaluation mode."""
        network = self.architecture.build()
        network.load_state_dict(dict(self.weights))
        return network.eval()

    def fed(self, upsample: int, boundary_width: float) -> "Checkpoint":
        """The same weights, for imagery of another scale and masks of another width."""
        chosen = {"upsample": upsample, "boundary_width": boundary_width}
        return replace(self, preprocessing=self.preprocessing.model_copy(update=chosen))

    @property
    def digest(self) -> str:
        """Equal for checkpoints that predict alike, whatever their history."""
        digest = hashlib.sha256(self.preprocessing.model_dump_json().encode())
        for name in sorted(self.weights):
            digest.update(self.weights[name].numpy().tobytes())
        return digest.hexdigest()[:16]

    @property
    def is_trained(self) -> bool:
        """False while the decoder has seen no image: its BatchNorm variances are all still 1."""
        return any(
            name.startswith("decoder.") and name.endswith("running_var") and (tensor != 1).any()
            for name, tensor in self.weights.items()
        )

    def save(self, path: Path) -> None:
        """Write what both of `ftw`'s loaders accept, with our own facts under a key they ignore."""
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
    """Through memory, since torch's own writer reports a full disk as a broken archive."""
    buffer = io.BytesIO()
    torch.save(content, buffer)
    with atomic(path) as scratch:
        scratch.write_bytes(buffer.getbuffer())


def weights_of(network: nn.Module) -> dict[str, Tensor]:
    """A copy of a network's state, on the CPU and in the plain memory layout."""
    return {
        name: tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in network.state_dict().items()
    }


def load(path: Path) -> Checkpoint:
    """Read a checkpoint of FTW's, Trazo's or ours."""
    content = _unpickle(path)
    weights = _weights(content, path)
    stated = content.get("hyper_parameters")
    architecture = _architecture(stated if isinstance(stated, Mapping) else {}, weights, path)
    ours = content.get("alearn", {})
    try:
        preprocessing = Preprocessing(**ours.get("preprocessing", {}))
    except ValidationError as error:
        raise ModelError(
            f"{path} asks for preprocessing that this version does not know. Upgrade alearn."
        ) from error
    return Checkpoint(architecture, weights, preprocessing, ours.get("lineage", {}))


def _unpickle(path: Path) -> Mapping[str, Any]:
    if not path.is_file():
        raise ModelError(f"The checkpoint {path} does not exist. Check the path.")
    try:
        content = load_inertly(path)
    except Exception as error:  # what unpickling raises depends on the bytes that it is given
        wanted = re.search(r"GLOBAL ([\w.]+)", str(error))
        if isinstance(error, pickle.UnpicklingError) and wanted:
            raise ModelError(
                f"{path} was not loaded, because it would run code ({wanted[1]}). Ask its maker "
                "for a checkpoint that holds only tensors and plain values."
            ) from error
        raise ModelError(f"{path} {_what_else(path)}") from error
    return content if isinstance(content, Mapping) else {}


def _what_else(path: Path) -> str:
    """What a file is that torch cannot read, and what to do about it."""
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
        raise ModelError(
            f"{path} is damaged: some weights are not numbers. Use another checkpoint."
        )
    return {name: tensor.detach() for name, tensor in weights.items()}


def _architecture(
    stated: Mapping[str, Any], weights: dict[str, Tensor], path: Path
) -> Architecture:
    """What the file says it is, or else the published architecture that its weights fit."""
    _require_our_kind(weights, path)
    candidates = PUBLISHED_ARCHITECTURES
    if isinstance(stated.get("backbone"), str):
        candidates = [Architecture(str(stated["backbone"]), str(stated.get("model", "unet")))]
        if not candidates[0].is_known:
            raise ModelError(
                f"{path} is a {candidates[0]}, which alearn cannot build. Use a U-Net."
            )
    misfits = []
    for candidate in candidates:
        try:
            check_compatible(_skeleton(candidate).state_dict(), weights)
        except MergeError as error:
            misfits.append(error)
        else:
            return candidate
    raise ModelError(
        f"The weights in {path} do not fit a {candidates[0]} for 8 bands and 3 classes: "
        f"{misfits[0]}. Give a two-window, three-class checkpoint in FTW's format."
    )


def _require_our_kind(weights: dict[str, Tensor], path: Path) -> None:
    """Judged by the first and last convolution, since many files state nothing of themselves."""
    kernels = [tensor for tensor in weights.values() if tensor.ndim == 4]
    head = weights.get("segmentation_head.0.weight")
    if kernels and kernels[0].shape[1] == IN_CHANNELS // 2:
        kind = "single-window"
    elif head is not None and len(head) == 2:
        kind = "two-class"
    else:
        return
    raise ModelError(
        f"{path} is a {kind} model. Use a two-window, three-class one: 8 bands in; background, "
        "interior and boundary out."
    )


@cache
def _skeleton(architecture: Architecture) -> nn.Module:
    """The network without memory behind its tensors, which is quick to make."""
    with torch.device("meta"):
        return architecture.build()
