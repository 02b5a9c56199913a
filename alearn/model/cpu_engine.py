"""Runs a model on the CPU with OpenVINO. Each model is converted once, and then cached."""

import io
import logging
import os
import sys
import threading
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray
from platformdirs import user_cache_path

from alearn.digests import digest
from alearn.errors import AlearnError
from alearn.files import atomic
from alearn.model.engine import Calibration, Engine, InferenceSpec

log = logging.getLogger(__name__)

CACHE_VERSION = 3
"""Raise this whenever a change to the code makes a converted model compute something else."""

CACHE_SIZE = 12


class UnavailableError(Exception):
    """OpenVINO is not installed, or cannot convert this model."""


def import_openvino() -> ModuleType:
    """Import OpenVINO, after turning off the telemetry that it and NNCF send on import."""
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    os.environ["NNCF_CI"] = "1"
    try:
        import openvino
    except ImportError as error:
        raise UnavailableError("OpenVINO is not installed") from error
    return cast(ModuleType, openvino)


class OpenVinoEngine(Engine):
    """An engine that runs one OpenVINO stream on each core."""

    def __init__(self, spec: InferenceSpec, calibration: Calibration) -> None:
        streams = torch.get_num_threads()
        settings = {
            "PERFORMANCE_HINT": "THROUGHPUT",
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": streams,
            "INFERENCE_PRECISION_HINT": "f32",  # left alone, it may choose bfloat16
            "ENABLE_CPU_PINNING": False,
        }
        prepared = _cached_conversion(spec, calibration)
        self._model = import_openvino().Core().compile_model(prepared, "CPU", settings)
        self._per_thread = threading.local()
        self.threads = streams + 2  # Some read imagery while the others keep the streams busy.
        # OpenVINO's bindings deadlock if two threads make a process's first call at once.
        self(np.zeros((1, 8, spec.size, spec.size), np.float32))

    def __call__(self, stacks: NDArray[np.float32]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the logits and the features of a batch of chips."""
        if not hasattr(self._per_thread, "request"):
            self._per_thread.request = self._model.create_infer_request()
        infer = self._per_thread.request.infer
        results = [infer(stack[None], share_inputs=True) for stack in stacks]
        logits = np.concatenate([result[0] for result in results])
        features = np.concatenate([result[1] for result in results])
        return logits, features


def _cached_conversion(spec: InferenceSpec, calibration: Calibration) -> Path:
    openvino = import_openvino()
    folder = user_cache_path("alearn") / "prepared"
    release = openvino.__version__.partition("-")[0]
    precision = "int8" if calibration else "fp32"
    ranges = digest([float(stack.sum(dtype=np.float64)) for stack in calibration])
    path = folder / f"{spec.digest}-{spec.size}-{precision}-{ranges}-{CACHE_VERSION}-{release}.xml"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (path.exists() and path.with_suffix(".bin").exists()):
            log.info("Preparing the model for this CPU in %s. This is done once.", precision)
            model = _convert(spec, calibration)
            with atomic(path) as scratch:
                openvino.save_model(model, scratch, compress_to_fp16=False)
        path.touch()
        for old in sorted(folder.glob("*.xml"), key=lambda p: -p.stat().st_mtime)[CACHE_SIZE:]:
            old.unlink()
            old.with_suffix(".bin").unlink(missing_ok=True)
    return path


def _convert(spec: InferenceSpec, calibration: Calibration) -> Any:
    from alearn.model import checkpoint
    from alearn.model.deployed import InferenceModule
    from alearn.model.folding import fold_decoder

    loaded = checkpoint.load(spec.checkpoint)
    network = loaded.network()
    if loaded.architecture.model == "unet":
        fold_decoder(network)
    deployed = InferenceModule(network, loaded.preprocessing)
    stacks = [stack[None] for stack in calibration]
    shape = [1, 8, spec.size, spec.size]
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            exported = torch.export.export(deployed, (torch.zeros(shape),))
            model = import_openvino().convert_model(exported, input=shape)
            return _quantise(model, stacks) if stacks else model
    except AlearnError:
        raise
    except Exception as error:  # the converters' errors have no common base
        cause = str(error).strip().partition("\n")[0]
        raise UnavailableError(f"OpenVINO cannot convert this model ({cause})") from error


def _quantise(model: Any, stacks: list[NDArray[np.float32]]) -> Any:
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF looks for CUDA
    import nncf

    nncf.disable_logging()
    return nncf.quantize(
        model,
        nncf.Dataset(stacks),
        subset_size=len(stacks),
        preset=nncf.QuantizationPreset.MIXED,  # activations lie mostly on one side of zero
        ignored_scope=nncf.IgnoredScope(names=_first_stage(model), validate=False),
    )


def _first_stage(model: Any) -> list[str]:
    """Return the layers before the second strided convolution. int8 harms boundaries most there."""
    names = []
    strided = 0
    for layer in model.get_ordered_ops():
        if "Convolution" in layer.get_type_name():
            strided += max(layer.get_attributes()["strides"]) > 1
        if strided == 2:
            break
        names.append(layer.get_friendly_name())
    return names
