"""Encoders and rerankers that run a converted model from the cache, without PyTorch."""

from pathlib import Path

from numpy.typing import ArrayLike

from ticketsearch.encoders.base import Encoder, InputType, Reranker
from ticketsearch.encoders.manifest import ModelManifest
from ticketsearch.encoders.openvino.network import Network
lazy from ticketsearch.encoders.static import StaticModel


class ConvertedEncoder(Encoder):
    def __init__(self, directory: Path, manifest: ModelManifest, *, is_short_lived: bool = False) -> None:
        self.name, self.dimensions, self.runtime = manifest.name, manifest.dimensions, manifest.runtime
        self.revision, self._manifest = manifest.revision, manifest
        self.is_symmetric = len({*manifest.subdirectories.values()}) == len({*manifest.prompts.values()}) == 1
        self._models: dict[str, Network | StaticModel] = {
            subdirectory: StaticModel(directory / subdirectory, self.dimensions)
            if self.runtime == "static"
            else Network(
                directory / subdirectory,
                float32=subdirectory in manifest.float32_subdirectories,
                is_short_lived=is_short_lived,
            )
            for subdirectory in set(manifest.subdirectories.values())
        }

    def _encode(self, texts: list[str], input_type: InputType) -> ArrayLike:
        model = self._models[self._manifest.subdirectories[input_type]]
        return model.run([self._manifest.prompts[input_type] + text for text in texts])


class ConvertedReranker(Reranker):
    def __init__(self, directory: Path, manifest: ModelManifest) -> None:
        self.name, self.runtime = manifest.name, manifest.runtime
        self._network = Network(directory, float32=bool(manifest.float32_subdirectories))

    def _score(self, query: str, texts: list[str]) -> ArrayLike:
        return self._network.run([(query, text) for text in texts])
