"""Where a model's files are, and what identifies them."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import (
    EntryNotFoundError,
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
)

from cautious_monitor.errors import InputError

# What a model is loaded from, and not the optimiser's state that training leaves beside it.
_WEIGHT_FILES = ("*.safetensors", "*model*.bin", "*_Dense/*model*")
_CONFIG_FILES = ("config.json", "tokenizer.json", "vocab.*", "merges.txt", "*.model", "*clip*.json")


@dataclass(frozen=True)
class Weights:
    location: str
    """A repository on the Hugging Face Hub, or an absolute path."""
    file: Path
    """The first of the wanted files that exists, on this machine."""
    revision: str | None
    """The repository's commit. None for a path."""

    @property
    def identity(self) -> dict[str, str]:
        """The revision or checksums by which a pin identifies these weights."""
        if self.revision is not None:
            return {"revision": self.revision}
        path = Path(self.location)
        if path.is_file():
            return {"weights_sha256": _checksum([path])}
        return {
            key: _checksum(sorted({file for pattern in patterns for file in path.glob(pattern)}))
            for key, patterns in (
                ("weights_sha256", _WEIGHT_FILES),
                ("config_sha256", _CONFIG_FILES),
            )
        }


def _checksum(files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            while chunk := stream.read(1 << 20):
                digest.update(chunk)
    return digest.hexdigest()


def is_path(name: str) -> bool:
    return name.startswith((".", "/", "~")) or Path(name).exists()


def find_weights(name: str, revision: str | None, filenames: Sequence[str]) -> Weights:
    """`name` is a path, or a repository with an optional @revision, which `revision` overrides."""
    if is_path(name):
        return _on_disk(Path(name).expanduser().absolute(), filenames)
    repository, _, written = name.partition("@")
    revision = revision or written or None
    where = f"{repository}@{revision}" if revision else repository
    unreachable = False
    for filename in filenames:
        try:
            file = Path(hf_hub_download(repository, filename, revision=revision))
        except GatedRepoError as error:
            raise InputError(
                f"{repository} is gated; accept its terms on the Hugging Face Hub and set HF_TOKEN"
            ) from error
        except EntryNotFoundError as error:
            unreachable |= isinstance(error, LocalEntryNotFoundError)
        except (HfHubHTTPError, HFValidationError) as error:
            raise InputError(
                f"the Hugging Face Hub has no model {where}; check the name, set HF_TOKEN if it "
                "is private, or give a local path"
            ) from error
        else:
            commit = next(part for part in file.parts[::-1] if re.fullmatch("[0-9a-f]{40}", part))
            return Weights(repository, file, commit)
    if unreachable:
        raise InputError(
            f"{where} is not cached and could not be fetched from the Hugging Face Hub; check the "
            "name and the connection, or give a local path"
        )
    raise InputError(f"{where} has no {filenames[0]}; check the name and the kind of backbone")


def _on_disk(path: Path, filenames: Sequence[str]) -> Weights:
    if not path.exists():
        raise InputError(f"there is no model at {path}; check the path, or copy the model there")
    for file in (path, *(path / filename for filename in filenames)):
        if file.is_file():
            return Weights(str(path), file, None)
    raise InputError(f"{path} has no {filenames[0]}; check the path and the kind of backbone")
