"""Which model runs, and where: the study's, or a method's own."""

import re
from typing import Annotated, Any, Literal

from pydantic import field_validator

from da4icl.errors import suggest
from da4icl.settings.types import Name, OrNone, Positive, Strict


class ModelSettings(Strict):
    """The config's `model`, or a method's."""

    name: Name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """A name on the Hugging Face Hub, or a folder."""
    revision: Name = "main"
    """`model.lock` pins its commit on first use."""
    device: str = "auto"
    """`auto`, `cpu`, `mps`, `cuda` or one GPU, such as `cuda:1`."""
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """The precision. `auto` suits the device."""
    quantize: Annotated[Literal["none", "8bit", "4bit"], OrNone] = "none"
    """Makes the weights smaller. It needs the extra `quantize`."""
    threads: Positive | None = None
    """The most CPU threads for a model job. By default all that it may use."""

    @field_validator("device")
    @classmethod
    def _device(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
            raise ValueError(f"'{device}' is not valid. {suggest(device, ('auto', 'cpu', 'cuda', 'cuda:0', 'mps'))}")
        return device

    @property
    def key(self) -> str:
        """A text that is equal for settings that the lock pins alike."""
        key = f"{self.name}@{self.revision} {self.dtype} {self.device}"
        return key if self.quantize == "none" else f"{key} {self.quantize}"

    @property
    def short_name(self) -> str:
        """The model as a table shows it: without its owner or its parent folders."""
        name = self.name.rstrip("/").rpartition("/")[2]
        if self.revision != "main":
            name += f"@{self.revision}"
        if self.quantize != "none":
            name += f"-{self.quantize}"
        return name

    def under(self, override: Any) -> Any:
        """These settings beneath a method's `model`, a name or a mapping. Anything else is left for validation."""
        if override in (None, "null", "none", "None"):
            return None
        changes = {"name": override} if isinstance(override, str) else override
        if not isinstance(changes, dict):
            return changes
        inherited = self.model_dump()
        if changes.get("name", self.name) != self.name:
            del inherited["revision"]  # which belongs to its model alone
        return inherited | changes
