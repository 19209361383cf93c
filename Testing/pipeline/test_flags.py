"""The rules of the warnings, on balls of gland in fat, between two muscles."""

import numpy as np
import pytest

from HNMultiAtlasLib.anatomy.catalogue import CATALOGUE
from HNMultiAtlasLib.imaging.body import Body
from HNMultiAtlasLib.imaging.findings import Finding
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.scan_faults import ScanFaults
from HNMultiAtlasLib.methods.stack import Fused, Stack
from HNMultiAtlasLib.pipeline import flags
from HNMultiAtlasLib.pipeline.expectation import Expectation

GRID = Grid((60, 30, 24), (2.0, 2.0, 2.5), (-59.0, -29.0, -30.0))
LEFT, RIGHT = "Parotid_L", "Parotid_R"


def ball(x, radius=17, z=0):
    return np.linalg.norm(GRID.all_points() - (x, 0, z), axis=-1) < radius


def picture(left=20, right=20, seed=0):
    noise = np.random.default_rng(seed).normal(0, 6, GRID.shape)
    muscle = abs(GRID.all_points()[..., 1]) > 17
    tissues = np.select([ball(30), ball(-30), muscle], [left, right, 55], -100)
    return (tissues + noise).astype(np.float32)


def findings(hu, left=None, right=None, atlases=3, voting=True):
    everywhere = np.ones(GRID.shape, bool)
    scan = ScanFaults(Body(GRID.image(hu.astype(np.int16)), GRID.image(everywhere)))
    pictures, drawn = np.array([picture(seed=n + 1) for n in range(atlases)]), {}
    scanned = np.broadcast_to(voting, pictures.shape)
    for name, label, mask in (LEFT, ball(30), left), (RIGHT, ball(-30), right):
        labels = np.float32(label * scanned)
        stack = Stack(name, GRID, hu, everywhere, ("a",) * atlases, pictures, labels, scanned)
        shape = Fused(GRID, np.float32(label if mask is None else mask), 0.5)
        drawn[name] = flags.Drawn(CATALOGUE[name], shape, Expectation.of(stack), scan)
    return [flags.examine(name, drawn) for name in (LEFT, RIGHT)]


def kinds(*arguments, **more):
    return [[finding.kind for finding in side] for side in findings(*arguments, **more)]


@pytest.mark.parametrize("atlases", [1, 3])
@pytest.mark.parametrize("density", [-30, 20, 55])
def test_a_pair_of_fatty_or_dense_glands_has_no_warning(density, atlases):
    assert kinds(picture(density, density), atlases=atlases) == [[], []]


@pytest.mark.parametrize("density", [70, -40])
def test_a_mass_is_shown_where_it_is(density):
    (mass,), other = findings(np.where(ball(32, 10, z=5), np.float32(density), picture()))
    assert (mass.kind, other) == (flags.MASS, [])
    assert mass.point == pytest.approx((32, 0, 5), abs=3)
    assert mass.span_mm == pytest.approx((-3, 13), abs=4)


def test_a_node_beside_the_gland_is_found_with_the_other_sides_help():
    hu = np.where(ball(30, 9, z=-22.5), np.float32(50), picture())
    (node,), other = findings(hu)
    assert (node.kind, other) == (flags.MASS, [])
    assert node.point == pytest.approx((30, 0, -22.5), abs=3)
    assert kinds(hu, right=ball(-30, 0))[0] == []


def test_a_removed_gland_does_not_trouble_the_other_side():
    left, right = kinds(picture(left=-100))
    assert flags.UNUSUAL_DENSITY in left and not right


def test_crossed_and_unequal_sides_are_warned_of_on_both():
    assert [side[0] for side in kinds(picture(), ball(-30), ball(30))] == [flags.WRONG_SIDE] * 2
    assert kinds(picture(), left=ball(30, 14)) == [[flags.UNEQUAL]] * 2


def test_a_shrunken_and_an_empty_contour_are_warned_of():
    assert kinds(picture(), left=ball(30, 11)) == [[flags.UNUSUAL_VOLUME], []]
    assert kinds(picture(), left=ball(30, 0))[0] in ([flags.NOT_FOUND], [flags.OUTSIDE])


def test_a_second_piece_is_named_by_its_own_slices():
    (piece,), _ = findings(picture(), left=ball(30) | ball(30, 3, z=22.5))
    assert (piece.kind, piece.span_mm) == (flags.PIECES, (20, 25))


def test_a_contour_that_stops_with_the_atlases_says_so():
    voting = GRID.all_points()[..., 2] < 9
    (end,), _ = findings(picture(), ball(30) & voting, ball(-30) & voting, voting=voting)
    assert (end.kind, end.span_mm) == (flags.ATLASES_END, (5, 7.5))


def test_distant_slices_make_two_findings():
    found = Finding.by_slices("Here", ball(0, 3, z=-20) | ball(0, 3, z=20), GRID)
    assert [str(one) for one in found] == ["Here (S -22.5 to -17.5 mm)", "Here (S 17.5 to 22.5 mm)"]
