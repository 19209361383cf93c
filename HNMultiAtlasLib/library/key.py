"""The key from cases to their sources and patients. It identifies people, so it lives outside.

Scans of one patient are linked here and not by a hash in the library: patient IDs are few enough
to guess, so any hash that the library could check, a stranger could too.
"""

import json
import os
import re
import sys
from collections.abc import Set
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from HNMultiAtlasLib.library.manifest import read_json, typed
from HNMultiAtlasLib.support.errors import InputError
from HNMultiAtlasLib.support.files import file_name, partials_of, remove_partials, whole_or_nothing

# What anonymisers put in place of every patient's ID.
_PLACEHOLDER = re.compile(
    r"(anon(ym(e|ous|i[sz]ed)?)?|unknown|none|null|na|noid|removed|deidentified|x*)(patient)?(id)?"
)


def identifies(patient_id: str) -> bool:
    return not _PLACEHOLDER.fullmatch(re.sub(r"[\W_]", "", patient_id).strip("0").casefold())


def plain_id(patient_id: str) -> str:
    """For comparing: archives differ in case and leading zeros."""
    return patient_id.strip().lstrip("0").casefold()


@dataclass(frozen=True)
class Origin:
    source: str
    patient_id: str
    patient: str  # what the library calls this patient

    @property
    def lines(self) -> list[str]:
        return [f"Source: {self.source}", f"Patient ID: {self.patient_id or 'not known'}"]


@dataclass(frozen=True)
class Key:
    path: Path
    library: Path
    origins: dict[str, Origin] = field(default_factory=dict)  # by case id

    @staticmethod
    def of(library: Path, path: Path | None = None) -> "Key":
        """The key at `path`, or else in its usual place. Empty if there is none yet."""
        library = library.resolve()
        if path and path.resolve().is_relative_to(library):
            raise InputError("The key identifies patients: choose a place outside the library.")
        path = path or _usual_place(library)
        try:
            return Key(path, library, typed(read_json(path), dict[str, Origin]))
        except FileNotFoundError:
            return Key(path, library)
        except ValueError as error:
            raise InputError(
                f"{path} is not a library's key, or is damaged: copy it from a backup, or choose"
                " another file with --key."
            ) from error

    def patient(self, patient_id: str) -> str | None:
        if not identifies(patient_id):
            return None
        theirs = (
            o for o in self.origins.values() if plain_id(o.patient_id) == plain_id(patient_id)
        )
        return next((origin.patient for origin in theirs), None)

    @property
    def is_beside(self) -> bool:
        return self.path.resolve() == _beside(self.library)

    def forget(self, cases: Set[str]) -> None:
        if known := cases & self.origins.keys():
            for case in known:
                del self.origins[case]
            self.save()

    def save(self) -> None:
        values = {case: asdict(origin) for case, origin in self.origins.items()}
        text = json.dumps(values, indent=1).encode()
        remove_partials(self.path)
        if self.path.exists():
            _rewrite(self.path, text)
            return
        with whole_or_nothing(self.path) as partial:
            partial.touch(0o600)
            _share(partial, self.library)
            partial.write_bytes(text)


def _beside(library: Path) -> Path:
    return library.parent / f"{library.name}.key.json"


def _usual_place(library: Path) -> Path:
    """Nothing can lie beside the root of a drive or share, so its key is among the user's files."""
    beside = _beside(library)
    is_root = not library.name or (
        os.path.ismount(library) and not (beside.exists() or os.access(library.parent, os.W_OK))
    )
    own = Path("HNMultiAtlas keys", f"{file_name(str(library))}.key.json")
    return Path.home() / own if is_root else beside


def _rewrite(path: Path, text: bytes) -> None:
    """In place, since a new file would lose the owner, group and access list of the old.

    JSON may end in spaces, so it is whole between the steps, also when the disk fills.
    """
    with path.open("r+b") as file:
        size = file.seek(0, os.SEEK_END)
        file.write(b" " * (len(text) - size))
        file.flush()
        os.fsync(file.fileno())
        file.seek(0)
        file.write(text.ljust(size))
        file.truncate(len(text))
        os.fsync(file.fileno())


def _share(key: Path, library: Path) -> None:
    """With those who may change the library, and nobody else. Windows uses the folder's list."""
    if sys.platform == "win32":
        return
    with suppress(OSError):  # Some shares have no modes; and a user may not be in the group.
        # A new library is still being built under another name.
        folder = next(iter(partials_of(library)), library).stat()
        if writers := folder.st_mode & 0o022:
            os.chown(key, -1, folder.st_gid)
            key.chmod(0o600 | writers | writers << 1)
