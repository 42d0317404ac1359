"""A checkpoint on the Hugging Face Hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from edge_tuner.models.cache import cached_snapshot
from edge_tuner.models.checkpoint import Checkpoint, Tensor, read_checkpoint
from edge_tuner.models.folder import FolderCheckpoint
from edge_tuner.schema.errors import BadInputError, EdgeTunerError
from edge_tuner.schema.model import ModelProfile
from edge_tuner.storage.text import read_text

HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


@contextmanager
def hub_errors(hub_id: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except EdgeTunerError:
        raise
    except errors.GatedRepoError:
        advice = f"Accept its licence at huggingface.co/{hub_id}, then run: hf auth login"
        raise BadInputError(f"{hub_id} is gated. {advice}") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        advice = "Check its spelling; if it is private, run: hf auth login"
        raise BadInputError(f"{hub_id} is neither a folder nor a model on Hugging Face. {advice}") from None
    except errors.SafetensorsParsingError as error:
        raise BadInputError(f"{hub_id}: {str(error).splitlines()[0]}") from None
    # The library lets through the errors of whichever HTTP client its release uses.
    except Exception as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404):
            advice = "Check its spelling and your access to it."
            raise BadInputError(
                f"{hub_id} is no folder, and Hugging Face refuses it (HTTP {status}). {advice}"
            ) from None
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise EdgeTunerError(f"Cannot fetch {hub_id} from Hugging Face: {cause}") from error


class HubCheckpoint:
    def __init__(self, hub_id: str, subfolder: str = "") -> None:
        from huggingface_hub import HfApi

        self._api = HfApi()
        self._hub_id = hub_id
        self.prefix = f"{subfolder}/" if subfolder else ""

    @cached_property
    def files(self) -> dict[str, int]:
        entries = self._api.list_repo_tree(self._hub_id, recursive=True)
        return {
            entry.path.removeprefix(self.prefix): entry.size
            for entry in entries
            if hasattr(entry, "size") and entry.path.startswith(self.prefix)
        }

    def describe(self, name: str) -> str:
        return f"{self._hub_id}/{self.prefix}{name}"

    def text(self, name: str) -> str:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.utils.tqdm import disable_progress_bars

        disable_progress_bars()
        return read_text(Path(hf_hub_download(self._hub_id, self.prefix + name)))

    def tensors(self, name: str) -> list[Tensor]:
        header = self._api.parse_safetensors_file_metadata(self._hub_id, self.prefix + name, timeout=30)
        return [
            Tensor(tensor.dtype, tensor.shape, tensor.data_offsets[1] - tensor.data_offsets[0])
            for tensor in header.tensors.values()
        ]


def read_hub_model(hub_id: str) -> ModelProfile:
    """From the local cache if the model is there, so that it also works offline."""

    def read(checkpoint: Checkpoint) -> ModelProfile:
        return replace(read_checkpoint(checkpoint, hub_id.partition("/")[2]), hub_id=hub_id)

    if snapshot := cached_snapshot(hub_id):
        return read(FolderCheckpoint(snapshot))
    with hub_errors(hub_id):
        return read(HubCheckpoint(hub_id))
