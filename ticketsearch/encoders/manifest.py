"""The description of a converted model that is stored beside its files."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal, Self

from ticketsearch.encoders.base import InputType

MANIFEST_FILE = "manifest.json"

type Runtime = Literal["openvino", "openvino-int8", "static", "sentence-transformers"]
type ConversionTarget = Literal["encoder", "encoder-int8", "reranker"]


@dataclass
class ModelManifest:
    """Everything needed to run a cached model.

    Attributes:
        name: The model name.
        runtime: The inference backend. "sentence-transformers" means that the model is not converted.
        dimensions: The vector length; 0 for a reranker.
        prompts: The prefix for each input type.
        subdirectories: The subdirectory with the model files for each input type.
        float32_subdirectories: The networks compiled for float32. An exported blob does not record that.
        conversion_error: Why conversion failed, if it did.
        revision: The Hugging Face commit that was converted.
    """

    name: str
    runtime: Runtime
    dimensions: int = 0
    prompts: dict[InputType, str] = field(default_factory=dict)
    subdirectories: dict[InputType, str] = field(default_factory=dict)
    float32_subdirectories: list[str] = field(default_factory=list)
    conversion_error: str | None = None
    revision: str | None = None

    @classmethod
    def read(cls, directory: Path) -> Self:
        return cls(**json.loads((directory / MANIFEST_FILE).read_bytes()))

    def write(self, directory: Path) -> None:
        (directory / MANIFEST_FILE).write_text(json.dumps(asdict(self)))
