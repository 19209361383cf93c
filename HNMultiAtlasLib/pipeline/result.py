"""What contouring gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from HNMultiAtlasLib.anatomy.catalogue import Organ
from HNMultiAtlasLib.formats.scan import Scan
from HNMultiAtlasLib.imaging.findings import Finding
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.masks import on_grid
from HNMultiAtlasLib.support.errors import InputError

WAS_EMPTY = "No outline in the earlier case"  # a finding that asks for no review


@dataclass(frozen=True)
class Change:
    """Of a structure since the patient's earlier CT, as far as the new one covers it."""

    earlier_cc: float  # of the whole structure
    volume_percent: float
    shift_mm: tuple[float, ...]  # of its centre against the bone around it: left, back and up


@dataclass(frozen=True)
class OrganResult:
    """One organ, on a box of the CT's own grid. An organ outside the scan has an empty mask."""

    organ: Organ
    mask: sitk.Image  # uint8
    probability: sitk.Image  # float32, on the mask's box
    threshold: float
    # (atlas, z, y, x) uint8 from 0 to 255 on the mask's box: the labels of the best atlases.
    votes: np.ndarray
    expected_dice: float | None = None
    findings: tuple[Finding, ...] = ()
    # Not about this patient: how the library and method drew this organ in commissioning.
    verdict: str = "none"  # or "pass", "fail" or "too few"
    about_library: str = ""  # one sentence
    change: Change | None = None  # from `replan`
    tags: Mapping[str, str] = field(default_factory=dict)  # for its segment, over the usual ones

    @property
    def flags(self) -> tuple[str, ...]:
        """The kinds of warning, in plain words."""
        return tuple(dict.fromkeys(finding.kind for finding in self.findings))


@dataclass(frozen=True)
class Result:
    grid: Grid  # the CT's
    organs: Mapping[str, OrganResult]
    # JSON values under "software", "library", "settings" and "scan".
    provenance: Mapping[str, Any] = field(default_factory=dict)
    structure_template: str = field(default="", repr=False)  # the library's, as CSV text
    earlier_ct: sitk.Image | None = None  # from `replan`, if asked for: laid over a box of the CT
    notes: tuple[str, ...] = field(default=(), repr=False)  # on files that were passed over
    scan: Scan | None = field(default=None, repr=False, compare=False)  # None once it was stored

    def array(self, organ: str) -> np.ndarray:
        """The organ as (z, y, x) booleans on the whole CT."""
        return on_grid(self.organs[organ].mask, self.grid)

    def save(
        self,
        path: Path | str | None = None,
        *,
        overwrite: bool = False,
        template: Path | str | None = None,
        **more: Path | str,
    ) -> tuple[str, ...]:
        """`path` is a .seg.nrrd, or a .dcm for a structure set. `more` are fields of `Outputs`.

        Returns what the user should know about the files.
        """
        from HNMultiAtlasLib.pipeline.outputs import Outputs

        if self.scan is None:
            raise InputError("A loaded result lacks its CT: save it with `Outputs.write`.")
        paths: dict[str, Any] = {kind: Path(place) for kind, place in more.items()}
        if path:
            paths["rtstruct" if Path(path).suffix.lower() == ".dcm" else "segmentation"] = Path(
                path
            )
        if not paths:
            raise InputError("There is nothing to write: name a .seg.nrrd or .dcm file.")
        return Outputs(**paths, overwrite=overwrite, template=template).write(self, self.scan)
