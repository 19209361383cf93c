"""The inputs that `features` times: a labelled DICOM scan with a library, or many of them."""

import itertools
import os
import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk

from HNMultiAtlasLib.formats import review, tags
from HNMultiAtlasLib.formats.export import write_rtstruct
from HNMultiAtlasLib.formats.scan import read_scan
from HNMultiAtlasLib.formats.seg_nrrd_writer import write_seg_nrrd
from HNMultiAtlasLib.formats.segment import Segment
from HNMultiAtlasLib.imaging.body import AIR
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.library import layout
from HNMultiAtlasLib.library.build import build_library
from HNMultiAtlasLib.library.layout import CHECKSUMS, seal
from HNMultiAtlasLib.library.store import Library
from HNMultiAtlasLib.library.writer import amend, changed
from HNMultiAtlasLib.methods.derived import Model
from HNMultiAtlasLib.pipeline.outputs import segments_of
from HNMultiAtlasLib.pipeline.segment import segment
from Testing.benchmarks.clinical_set import SOURCE, field_grid, smooth_noise, unpack_series
from Testing.data import DATA
from Testing.formats.builders import write_series

TIMES = 10
MANY_ATLASES = 400
RESCAN_SHIFT_MM, RESCAN_WARP_MM, RESCAN_SMOOTHING_MM = (8, -5, 6), 3, 32


@dataclass
class Workload:
    case: Path  # holds the series `CT` and the masks `structures`
    library: Path
    plan: Path | None = None  # the series' structure set from a planning system
    result: object = None  # The first contouring leaves it here.

    @property
    def ct(self):
        return self.case / "CT"

    @cached_property
    def scan(self):
        return read_scan(self.ct)

    @property
    def contours(self):
        self.result = self.result or segment(self.scan, self.library)
        return self.result

    @cached_property
    def approved(self):
        """The contours as a .seg.nrrd in which every organ is approved."""
        path, segments = self.case.with_suffix(".seg.nrrd"), []
        for one in segments_of(self.contours):
            approval = review.approved(one.tags, one.name, one.mask)
            segments.append(replace(one, tags={**one.tags, tags.REVIEW: approval}))
        write_seg_nrrd(path, segments, self.contours.grid)
        return path

    @cached_property
    def rescanned(self):
        """The same patient, shifted and smoothly deformed, without contours."""
        nodes = field_grid(Grid.of(self.scan.image))
        warp = smooth_noise(nodes, RESCAN_SMOOTHING_MM, np.random.default_rng(0))
        field = nodes.image(np.add(RESCAN_WARP_MM * warp, RESCAN_SHIFT_MM, dtype=float))
        transform = sitk.DisplacementFieldTransform(field)
        image = sitk.Resample(self.scan.image, transform, defaultPixelValue=AIR)
        later = Workload(self.case.with_suffix(".later"), self.library)
        write_series(later.ct, image, series=2, PatientID=self.scan.series.patient)
        return later


@dataclass(frozen=True)
class Cohort:
    """A folder of cases, and the library that contours them."""

    cases: Path
    library: Path


@dataclass
class Workloads:
    """Each is made when it is first needed. The given libraries are copied, and never changed."""

    folder: Path
    small_library: Path
    clinical_library: Path

    @cached_property
    def small(self):
        source, case = _openkbp("tune")[0], self.folder / "small"
        write_series(case / "CT", sitk.ReadImage(source / "img.nrrd"))
        shutil.copytree(source / "structures", case / "structures")
        library = shutil.copytree(self.small_library, self.folder / "small-library")
        return Workload(case, library, _write_plan(case, self.folder / "small-plan.dcm"))

    @cached_property
    def clinical(self):
        case = unpack_series(self.folder / "clinical").parent
        shutil.copytree(SOURCE / "structures", case / "structures")
        library = shutil.copytree(self.clinical_library, self.folder / "library")
        return Workload(case, library, SOURCE / "RS_original.dcm")

    @cached_property
    def many_slices(self):
        _slice_thinner(self.clinical.ct, self.folder / "thin" / "CT")
        return Workload(self.folder / "thin", self.clinical.library)

    @cached_property
    def many_atlases(self):
        library = repeat_atlases(self.clinical.library, MANY_ATLASES, self.folder / "repeated")
        return Workload(self.clinical.case, library)

    @cached_property
    def three_atlases(self):
        library = build_library(self.cases_3.cases, self.folder / "three").library
        return Workload(self.small.case, library.path)

    @cached_property
    def cases_3(self):
        return self._cohort("3", _openkbp("atlas")[:3], self.small)

    @cached_property
    def clinical_case(self):
        return self._cohort("1", [self.clinical.case], self.clinical)

    @cached_property
    def scans_10(self):
        return self._cohort("10", _openkbp("tune")[:10], self.small)

    @cached_property
    def scans_100(self):
        return self._cohort("100", _openkbp("tune")[:10] * TIMES, self.small)

    def _cohort(self, name, cases, like):
        for number, case in enumerate(cases):
            shutil.copytree(case, self.folder / name / f"{number:03d}")
        return Cohort(self.folder / name, like.library)


def _openkbp(part):
    return sorted((DATA / "openkbp" / part).iterdir())


def _write_plan(case, path):
    """OpenKBP's cases come without a structure set, so their masks make one."""
    files = sorted((case / "structures").iterdir())
    rois = [Segment(f.stem, f"{f.stem}_plan", (255, 0, 0), sitk.ReadImage(f)) for f in files]
    write_rtstruct(path, rois, read_scan(case / "CT"))
    dataset = pydicom.dcmread(path)
    dataset.Manufacturer = "A planning system"  # The panel does not offer our own sets.
    dataset.save_as(path)
    return path


def _slice_thinner(series, folder):
    """Each slice becomes ten, so that the organs too have ten times the voxels."""
    folder.mkdir(parents=True)
    step = read_scan(series).image.GetSpacing()[2] / TIMES
    for file in series.iterdir():
        dataset = pydicom.dcmread(file)
        heights = dataset.ImagePositionPatient[2] + step * (np.arange(TIMES) - (TIMES - 1) / 2)
        for number, height in enumerate(heights):
            dataset.ImagePositionPatient[2] = f"{height:.4f}"
            dataset.SOPInstanceUID = pydicom.uid.generate_uid()
            dataset.save_as(folder / f"{number}-{file.name}")


def linked_copy(library, folder):
    """A library can be changed through it, since no file of a library is written in place."""
    return shutil.copytree(library, folder, copy_function=os.link)


def repeat_atlases(source, count, folder):
    """A library whose further cases are its own again, each as a patient of its own."""
    library = Library.open(linked_copy(source, folder))
    model, cases = Model(library.derived_folder()), list(library.manifest.cases)
    for number, case in zip(range(len(cases), count), itertools.cycle(tuple(cases))):
        name = f"{number:012x}"
        os.link(layout.case_path(folder, case.id), layout.case_path(folder, name))
        os.link(*(folder / layout.SKETCHES / f"{one}.npz" for one in (case.id, name)))
        linked_copy(model.atlas_folder(case.id), model.atlas_folder(name))
        cases.append(replace(case, id=name, scan=name, patient=name))
    (model.folder / CHECKSUMS).unlink()
    seal(model.folder)
    ids = tuple(case.id for case in cases)
    derived = replace(library.manifest.derived, aligned=ids, trained_on=ids)
    return amend(changed(library, cases=tuple(cases), derived=derived)).path
