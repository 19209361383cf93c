"""One atlas as one `.npz` of plain arrays: it can name no other file and hold no header text."""

import hashlib
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np
import SimpleITK as sitk

from HNMultiAtlasLib.imaging.body import Atlas, Body
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.support.errors import InputError
from HNMultiAtlasLib.support.files import whole_or_nothing

MAX_CASE_BYTES = 2_000_000_000  # unpacked
DAMAGE = (
    *(OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError),  # in the archive
    *(KeyError, ValueError, TypeError, SyntaxError, TokenError, OverflowError),  # in an array
)


def scan_id(body: Body) -> str:
    """The same for the same voxels, wherever they lie and whatever file they came in."""
    return _digest([sitk.GetArrayViewFromImage(body.hu)])


def case_id(atlas: Atlas) -> str:
    arrays = _arrays(atlas)
    return _digest([np.array(list(arrays)), *arrays.values()])


def write_case(atlas: Atlas, path: Path) -> None:
    write_arrays(_arrays(atlas), path)


def write_arrays(arrays: Mapping[str, np.ndarray], path: Path) -> None:
    # Not `savez_compressed`, whose higher compression level is several times slower.
    with (
        whole_or_nothing(path, overwrite=True) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_case(path: Path, organs: Sequence[str]) -> Atlas:
    try:
        arrays = read_arrays(path)
        body = Body(_image(arrays, "hu", np.int16), _image(arrays, "scanned", np.uint8))
        if not Grid.of(body.scanned).matches(body.grid):
            raise ValueError("two grids")
        masks = {organ: _image(arrays, f"masks/{organ}", np.uint8) for organ in organs}
        landmarks = {}
        for name, array in arrays.items():
            if name.startswith("landmarks/"):
                x, y, z = np.asarray_chkfinite(array, float).reshape(3).tolist()
                landmarks[name.removeprefix("landmarks/")] = (x, y, z)
        return Atlas(body, masks, landmarks)
    except PermissionError:
        raise
    except DAMAGE as error:
        raise InputError(
            f"Case {path.stem} of the library is missing or damaged: copy cases/{path.name} from a"
            " backup, add the case again with --replace, or remove it."
        ) from error


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    """Not `np.load`, which sets aside whatever memory a header claims."""
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_CASE_BYTES:
            raise ValueError("too large")
        for entry in archive.infolist():
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("packed in a way that has no bound on its size")
            with archive.open(entry) as member:
                np.lib.format.read_magic(member)
                shape, by_column, dtype = np.lib.format.read_array_header_1_0(member)
                values = np.frombuffer(member.read(entry.file_size), dtype)
            name = entry.filename.removesuffix(".npy")
            arrays[name] = values.reshape(shape, order="F" if by_column else "C")
    return arrays


def _arrays(atlas: Atlas) -> dict[str, np.ndarray]:
    images = {"hu": atlas.body.hu, "scanned": atlas.body.scanned}
    images |= {f"masks/{organ}": atlas.masks[organ] for organ in sorted(atlas.masks)}
    arrays = {}
    for name, image in images.items():
        arrays[name] = sitk.GetArrayViewFromImage(image)
        arrays[f"grids/{name}"] = np.array(
            [*image.GetSpacing(), *image.GetOrigin(), *image.GetDirection()]
        )
    for name in sorted(atlas.landmarks):
        arrays[f"landmarks/{name}"] = np.array(atlas.landmarks[name], float)
    return arrays


def _image(arrays: dict[str, np.ndarray], name: str, dtype: type) -> sitk.Image:
    voxels, geometry = arrays[name], np.array(arrays[f"grids/{name}"], float).reshape(15)
    if voxels.dtype != dtype or voxels.ndim != 3:
        raise ValueError("no image")
    if not (voxels.size and np.abs(geometry).max() < 1e5 and min(geometry[:3]) > 0.01):
        raise ValueError("no grid")
    spacing, origin, direction = (tuple(part.tolist()) for part in np.split(geometry, [3, 6]))
    return Grid(voxels.shape[::-1], spacing, origin, direction).image(voxels)


def _digest(arrays: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array))
    return digest.hexdigest()[:12]
