"""A bundle as a tar archive of its folder, which is how it travels over HTTP."""

import io
import tarfile

from cautious_monitor.errors import InputError
from cautious_monitor.scoring.bundle import Bundle
from cautious_monitor.scoring.bundle_files import ARRAYS, MANIFEST

TAR = "application/x-tar"


def to_archive(bundle: Bundle) -> bytes:
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for name, content in bundle.to_files().items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


def from_archive(archive: bytes) -> Bundle:
    """Reads the bundle in memory, so that no path in the archive can reach the disk."""
    try:
        with tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar:
            members = {m.name.rpartition("/")[2]: m for m in tar if m.isreg() and not m.issparse()}
            files = {
                name: tar.extractfile(members[name]) for name in members.keys() & {MANIFEST, ARRAYS}
            }
            return Bundle.from_files({name: file.read() for name, file in files.items() if file})
    except tarfile.TarError as error:
        raise InputError(f"the body is not an uncompressed tar archive: {error}") from None
