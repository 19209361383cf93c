"""The default method on a real scan, as clinics really have them."""

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

from HNMultiAtlasLib.anatomy.catalogue import CATALOGUE
from HNMultiAtlasLib.formats.scan import Scan
from HNMultiAtlasLib.imaging.body import Atlas, prepare
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.masks import on_grid, volume_cc, voxel_points
from HNMultiAtlasLib.library.store import Library
from HNMultiAtlasLib.methods.atlases import AtlasEntry, AtlasSet
from HNMultiAtlasLib.methods.default.derive import derive
from HNMultiAtlasLib.metrics.scoring import FIVE_ORGANS, organ_dice
from HNMultiAtlasLib.pipeline import flags
from HNMultiAtlasLib.pipeline.segment import segment
from HNMultiAtlasLib.pipeline.settings import Settings
from HNMultiAtlasLib.registration.landmarks import label_landmarks
from HNMultiAtlasLib.support import workers
from HNMultiAtlasLib.support.errors import InputError
from HNMultiAtlasLib.support.progress import Progress
from Testing import alterations
from Testing.events import EVENTS

FIVE = Settings(organs=tuple(FIVE_ORGANS))


@pytest.fixture(scope="module")
def case(data):
    folder = data / "openkbp" / "atlas" / "pt_172"  # not among the six in the library
    masks = {file.stem: sitk.ReadImage(file) for file in (folder / "structures").iterdir()}
    return sitk.ReadImage(folder / "img.nrrd"), masks


@pytest.fixture(scope="module")
def contour(real_library):
    atlases = Library.open(real_library).atlas_set()
    return lambda ct, settings=FIVE, **more: segment(Scan(ct), atlases, settings, **more)


@pytest.fixture(scope="module")
def clean(case, contour):
    return contour(case[0])


def scores(result, masks):
    return [organ_dice(name, result.organs[name].mask, masks[name]) for name in FIVE_ORGANS]


def masks_of(result):
    return {name: organ.mask for name, organ in result.organs.items()}


def test_six_atlases_contour_an_unseen_patient(case, clean):
    assert np.mean(scores(clean, case[1])) > 0.76
    assert (
        sum(on_grid(mask, clean.grid).astype(int) for mask in masks_of(clean).values()).max() == 1
    )
    for organ in clean.organs.values():
        drawn = sitk.GetArrayFromImage(organ.probability) >= organ.threshold
        assert np.array_equal(drawn, sitk.GetArrayFromImage(organ.mask))
        assert organ.expected_dice is None
    stem, cord = (voxel_points(clean.organs[n].mask)[:, 2] for n in ("Brainstem", "SpinalCord"))
    assert stem.min() - cord.max() <= clean.grid.spacing[2] + 0.01


def test_a_clinical_dicom_series_is_contoured_on_its_own_grid(data, real_series, real_library):
    stages = []
    settings = Settings(organs=("Bone_Mandible",))
    listener = Progress(lambda fraction, _: stages.append(fraction))
    result = segment(real_series("0522c0002"), real_library, settings, listener)
    reference = sitk.ReadImage(data / "0522c0002" / "structures" / "Mandible.nrrd")
    assert result.grid.matches(Grid.of(reference))
    assert organ_dice("Bone_Mandible", result.organs["Bone_Mandible"].mask, reference) > 0.82
    assert stages == sorted(stages) and stages[-1] == 1


@settings(max_examples=4)
@given(organs=st.sets(st.sampled_from(FIVE_ORGANS), min_size=1, max_size=2))
def test_an_organ_does_not_depend_on_which_others_are_asked_for(case, contour, clean, organs):
    for name, alone in contour(case[0], Settings(organs=tuple(organs))).organs.items():
        among = clean.organs[name]
        assert (sitk.Hash(alone.mask), alone.findings) == (sitk.Hash(among.mask), among.findings)


@pytest.mark.parametrize(("seed", "organ"), [(0, "Brain"), (1, "Musc_Constrict")])
def test_a_case_that_lacks_an_organ_leaves_it_as_it_was(
    data, case, clean, real_library, tmp_path, seed, organ
):
    """The new case has only a structure that is drawn around another, which it lacks."""
    random = np.random.default_rng(seed)
    folder = sorted((data / "openkbp" / "atlas").iterdir())[random.integers(6, 16)]
    inner = "Brainstem" if organ == "Brain" else random.choice(FIVE_ORGANS[1:])
    around = sitk.BinaryDilate(sitk.ReadImage(folder / "structures" / f"{inner}.nrrd"), [2] * 3)
    atlases = Library.open(real_library).atlas_set()
    atlas = Atlas(prepare(sitk.ReadImage(folder / "img.nrrd")), {organ: around})
    entries = (*atlases.atlases, AtlasEntry("new", "new", (organ,), lambda: atlas))
    organs = {**atlases.organs, organ: CATALOGUE[organ]}
    derive(entries, organs, tmp_path / "derived", previous=atlases.derived)
    found = segment(Scan(case[0]), AtlasSet(entries, organs, tmp_path / "derived")).organs
    assert volume_cc(found[organ].mask) > 10
    for name, before in clean.organs.items():
        assert sitk.Hash(found[name].mask) == sitk.Hash(before.mask), name


@pytest.mark.parametrize("value", [-1000, 0])
def test_a_blank_slice_is_bridged_and_warned_of(case, contour, clean, value):
    ct, height = sitk.Image(case[0]), voxel_points(case[1]["Parotid_L"]).mean(0)
    ct[:, :, ct.TransformPhysicalPointToIndex(height.tolist())[2]] = value
    result = contour(ct)
    assert min(scores(result, masks_of(clean))) > 0.9
    (finding,) = (f for f in result.organs["Parotid_L"].findings if f.kind == flags.MISSING_SLICES)
    assert finding.span_mm == pytest.approx([height[2]] * 2, abs=2)


def test_one_thread_gives_the_same_contours(case, contour, clean, monkeypatch):
    monkeypatch.setattr(workers, "MAX_WORKERS", 1)
    threads = sitk.ProcessObject.GetGlobalDefaultNumberOfThreads()
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    try:
        assert min(scores(contour(case[0]), masks_of(clean))) >= 0.999
    finally:
        sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(threads)


def test_axis_order_padding_and_offset_do_not_change_the_contours(case, contour, clean):
    ct, _ = alterations.reordered(*alterations.offset(*alterations.padded(*case)))
    result = contour(ct)
    assert result.grid == Grid.of(ct)
    assert min(scores(result, masks_of(clean))) >= 0.97


def test_a_couch_raised_arms_and_a_whole_body_do_no_harm(case, contour, clean):
    ct, masks = alterations.whole_body(*alterations.with_couch(*alterations.arms_up(*case)))
    assert np.mean(scores(contour(ct), masks)) > np.mean(scores(clean, masks)) - 0.01


@pytest.mark.parametrize("angles", [(20, 0, 0), (0, 0, 20)])
def test_a_head_tilted_or_turned_by_twenty_degrees_does_little_harm(case, contour, clean, angles):
    ct, masks = alterations.turned(*case, angles)
    assert np.mean(scores(contour(ct), masks)) > np.mean(scores(clean, case[1])) - 0.03


def test_an_organ_beyond_the_scan_is_reported_and_a_cut_one_is_flagged(case, contour):
    ct, masks = alterations.cut_through(*case, "Parotid_L", keep="above")
    organs = contour(ct, Settings(organs=("Parotid_L", "Larynx"))).organs
    assert flags.CUT in organs["Parotid_L"].flags
    assert (
        organ_dice("Parotid_L", organs["Parotid_L"].mask, Grid.of(ct).resample(masks["Parotid_L"]))
        > 0.65
    )
    assert organs["Larynx"].flags == (flags.OUTSIDE,) and volume_cc(organs["Larynx"].mask) == 0


def test_a_field_of_view_that_is_padded_with_air_does_not_displace_the_other_organs(
    case, contour, clean
):
    hu, grid = alterations.pixels(case[0])
    hu[grid.all_points()[..., 0] > np.median(voxel_points(case[1]["Parotid_L"])[:, 0])] = -1024
    cut = contour(grid.image(hu), Settings(organs=("Brainstem", "Parotid_L")))
    assert (
        organ_dice("Brainstem", cut.organs["Brainstem"].mask, clean.organs["Brainstem"].mask) > 0.9
    )
    assert flags.CUT in cut.organs["Parotid_L"].flags


@pytest.mark.parametrize("alter", EVENTS)
def test_an_event_is_warned_of_on_its_slices(case, contour, clean, alter):
    event = alter(*case, np.random.default_rng(1))
    found = contour(event.ct, Settings(organs=(event.organ,))).organs[event.organ]
    assert EVENTS[alter] & {finding.kind for finding in found.findings if event.is_at(finding)}
    assert not EVENTS[alter] & set(clean.organs[event.organ].flags)


def test_landmarks_align_a_head_turned_far_round(case, contour):
    ct, masks = case
    turn = sitk.Euler3DTransform(ct.GetOrigin(), 0, 0, np.radians(60))
    ct, gland = sitk.Image(ct), sitk.Image(masks["Parotid_L"])
    for image in (ct, gland):
        image.SetDirection(turn.GetMatrix())
    points = {name: turn.TransformPoint(p) for name, p in label_landmarks(masks).items()}
    found = contour(ct, Settings(organs=("Parotid_L",), landmarks=points)).organs["Parotid_L"]
    assert organ_dice("Parotid_L", found.mask, gland) > 0.65


def test_an_unknown_organ_is_refused_with_the_choices(case, contour):
    with pytest.raises(InputError, match="no Liver: choose from Brainstem"):
        contour(case[0], Settings(organs=("Liver",)))
