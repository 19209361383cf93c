"""Makes derived structures afresh from their sources, by the recipes in their own tags."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache
from typing import Protocol, TypeVar

import numpy as np
import SimpleITK as sitk

from HNMultiAtlasLib.anatomy.names import match_name, spelling
from HNMultiAtlasLib.formats import review, tags
from HNMultiAtlasLib.formats.case import Structure, moved_to
from HNMultiAtlasLib.formats.recipe import Imprint, Recipe, Source, recipe_of, role_of
from HNMultiAtlasLib.formats.segment import Segment
from HNMultiAtlasLib.imaging.external import without_holes
from HNMultiAtlasLib.imaging.findings import Finding
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.margins import grown, shrunk
from HNMultiAtlasLib.imaging.masks import cropped, dice, empty_mask, on_grid
from HNMultiAtlasLib.support.errors import InputError

EDITS_LOST = "Made afresh, without any edits that it had"  # on an earlier CT
ALIKE = 0.9  # the Dice that deforming a margin leaves


class _HasName(Protocol):
    @property
    def name(self) -> str: ...


Named = TypeVar("Named", bound=_HasName)


class Fresh(tuple[Segment, ...]):
    """Segments as they are delivered, which a writer need not make afresh once more."""


def refreshed(
    segments: Sequence[Segment], ct: Grid, existing: Sequence[Structure] = ()
) -> list[Segment]:
    """The same segments, with each derived structure as its sources now give it.

    One that was edited by hand is kept while its sources are unchanged, and refused after that.
    """
    maker = _Maker(segments, ct, existing)
    return [maker.fresh(number) for number in range(len(segments))]


def delivered(segments: Iterable[Segment]) -> list[Segment]:
    return [segment for segment in segments if _is_listed(segment)]


def unapproved(segments: Sequence[Segment]) -> list[str]:
    """What awaits a person. A derived structure that nobody touched asks only for its sources."""
    waiting, pending = [], delivered(segments)
    seen = {segment.id for segment in pending}
    for segment in pending:  # which grows
        recipe = recipe_of(segment.tags) or Recipe("organ")
        if segment.approval or (recipe.role == "placeholder" and segment.is_empty):
            continue
        is_changed = (
            segment.review_state == "edited" or is_deformed(segment.tags) or _lost_edits(segment)
        )
        if recipe.role != "derived" or segment.is_empty or is_changed:
            waiting.append(segment.name)
            continue
        for source in (*recipe.parts, *recipe.minus):
            if (found := _segment_for(source, segments)) and found.id not in seen:
                seen.add(found.id)
                pending.append(found)
    return waiting


def in_use(segments: Sequence[Segment]) -> list[Segment]:
    """What is delivered, and what that is made from."""
    recipes = filter(None, (recipe_of(segment.tags) for segment in segments))
    sources = {source.id for recipe in recipes for source in (*recipe.parts, *recipe.minus)}
    return [segment for segment in segments if _is_listed(segment) or segment.id in sources]


def remarks(segments: Sequence[Segment]) -> list[str]:
    """In plain words, what is not delivered as the template would lead one to expect."""
    said = [
        f"{segment.name} is {flag}."
        for segment in delivered(segments)
        if role_of(segment.tags) in ("lacking", "derived")
        for flag in tags.decoded(segment.tags, tags.FLAGS, [])
    ]
    if left_out := [segment.name for segment in segments if not _is_listed(segment)]:
        said.append(f"Not in the template, so not delivered: {', '.join(left_out)}.")
    return said


def is_deformed(found: Mapping[str, str]) -> bool:
    """Whether it is derived, but still has the shape that was carried from an earlier CT."""
    recipe = recipe_of(found)
    return bool(
        recipe and recipe.role == "derived" and tags.CHANGE in found and not recipe.made_from
    )


def _lost_edits(segment: Segment) -> bool:
    findings = tags.decoded(segment.tags, tags.FINDINGS, [])
    return any(isinstance(one, dict) and one.get("kind") == EDITS_LOST for one in findings)


def _is_listed(segment: Segment) -> bool:
    recipe = recipe_of(segment.tags)
    return recipe is None or recipe.is_listed


def named(name: str, candidates: Iterable[Named]) -> Named | None:
    """The one with this very name, or else the one that is spelt like it."""
    alike = [one for one in candidates if spelling(one.name) == spelling(name)]
    return only_one([one for one in alike if one.name.casefold() == name.casefold()] or alike, name)


def only_one(found: Sequence[Named], name: str) -> Named | None:
    if len(found) > 1:
        raise InputError(
            f"Both '{found[0].name}' and '{found[1].name}' could be {name}: rename or delete one."
        )
    return found[0] if found else None


def with_tags(segment: Segment, more: Mapping[str, str]) -> Segment:
    return replace(segment, tags={**segment.tags, **more})


class _Maker:
    def __init__(self, segments: Sequence[Segment], grid: Grid, existing: Sequence[Structure]):
        self.segments, self.grid, self.existing = segments, grid, existing
        self.begun: set[int] = set()
        self.fresh, self.mask_of = cache(self._fresh), cache(self._mask_of)

    def _fresh(self, number: int) -> Segment:
        segment = self.segments[number]
        if number in self.begun:
            raise InputError(f"'{segment.name}' is made from itself: apply the template again.")
        self.begun.add(number)
        recipe = recipe_of(segment.tags)
        if recipe and recipe.role == "derived":
            return self._derived(segment, recipe)
        if recipe and recipe.role == "lacking":
            is_absent = segment.is_empty and self._in_existing(segment.name) is None
            organ = tags.decoded(segment.tags, tags.ORGAN, "")
            return _flagged(segment, [f"empty, as no {organ} was drawn"] * is_absent)
        if recipe and recipe.role == "body" and segment.review_state != "unreviewed":
            return self._mended(segment)
        return segment

    def _derived(self, segment: Segment, recipe: Recipe) -> Segment:
        masks = {source: self.mask_of(source) for source in (*recipe.parts, *recipe.minus)}
        present = {source: mask for source, mask in masks.items() if mask is not None}
        made_from, now = tuple(map(Imprint.of, masks.values())), Imprint.of(segment.mask)
        is_edited = not (segment.is_empty or now.matches(recipe.made))
        if is_edited and _all_match(made_from, recipe.made_from):
            return _flagged(segment, ["edited by hand, so it does not follow its sources"])

        is_carried = is_deformed(segment.tags) and not segment.is_empty
        if missing := " and ".join(source.name for source in masks if source not in present):
            if is_carried:
                kept = f"deformed from the earlier CT, for lack of {missing}"
                return _flagged(
                    segment, [*dict.fromkeys([kept, *tags.decoded(segment.tags, tags.FLAGS, [])])]
                )
            mask, flags = empty_mask(self.grid), [f"empty, for lack of {missing}"]
        else:
            mask = self._combined(recipe, present)
            blank = [s.name for s, made in zip(masks, made_from, strict=True) if not made.shape]
            flags = [f"made without {name}, which is empty" for name in blank]
        made = Imprint.of(mask)
        if not (made.shape or missing):
            flags.append("empty, as nothing is left of its sources")
        if is_carried:  # What was said of the carried shape no longer holds.
            lost = [asdict(Finding(EDITS_LOST))] * (
                segment.is_target or self._dice(segment.mask, mask) < ALIKE
            )
            segment = with_tags(
                segment, {tags.FINDINGS: tags.encode(lost), tags.CHANGE: tags.encode(None)}
            )
        if _lost_edits(segment):
            flags.append(EDITS_LOST.lower())
        if segment.is_target:
            flags.append("a target, which a physician must review")
        if not made.matches(now):
            if is_edited:
                raise InputError(
                    f"'{segment.name}' was edited by hand, and is no longer {recipe.formula}. "
                    "Clear it to have it made afresh, or copy it into a new segment and delete it "
                    "to keep it as your own."
                )
            segment = with_tags(replace(segment, mask=mask), {tags.REVIEW: review.draft_tag(mask)})
        recorded = replace(recipe, made=made, made_from=made_from)
        return _flagged(with_tags(segment, {tags.STRUCTURE: recorded.tag}), flags)

    def _dice(self, *masks: sitk.Image) -> float:
        box = self.grid.box_around(np.vstack([Grid.of(mask).corners() for mask in masks]))
        return dice(*(on_grid(mask, box or self.grid) for mask in masks))

    def _combined(self, recipe: Recipe, masks: Mapping[Source, sitk.Image]) -> sitk.Image:
        parts = [masks[source] for source in recipe.parts]
        corners = np.vstack([Grid.of(mask).corners() for mask in parts])
        box = self.grid.box_around(corners, max(recipe.margin_mm, 0) + max(self.grid.spacing))
        if box is None:
            return empty_mask(self.grid)
        voxels = np.zeros(box.shape, bool)
        for mask in parts:
            voxels |= on_grid(mask, box)
        if recipe.margin_mm:
            moved = grown if recipe.margin_mm > 0 else shrunk
            voxels = moved(voxels, abs(recipe.margin_mm), box.array_spacing)
        for source in recipe.minus:
            voxels &= ~on_grid(masks[source], box)
        return cropped(voxels, box) or empty_mask(self.grid)

    def _mask_of(self, source: Source) -> sitk.Image | None:
        """None if it is gone, or has yet to be drawn. An organ that we contoured may be empty."""
        if not source.id and (theirs := self._in_existing(source.name)):
            return theirs
        found = _segment_for(source, self.segments)
        if found is None:
            return self._in_existing(source.name)
        segment = self.fresh([one.id for one in self.segments].index(found.id))
        role = role_of(segment.tags)
        if role == "body":  # The plan's own stays the only one.
            for structure in self.existing:
                if structure.interpreted_type == "EXTERNAL" and (body := structure.read(self.grid)):
                    return body
        if segment.is_empty and role != "organ":
            return self._in_existing(segment.name)
        if role == "placeholder" and (theirs := self._in_existing(segment.name)):
            if not (segment.is_draft or Imprint.of(theirs).matches(Imprint.of(segment.mask))):
                raise InputError(
                    f"'{segment.name}' is drawn both here and in the set to add to, and other "
                    "structures are made from it: clear it here, or remove it from that set."
                )
            return theirs
        return segment.mask

    def _in_existing(self, name: str) -> sitk.Image | None:
        structure = named(name, self.existing)
        return structure.read(self.grid) if structure else None

    def _mended(self, body: Segment) -> Segment:
        """By default, Slicer's editor cuts whatever is painted out of the body around it."""
        mask = moved_to(self.grid, body.mask, f"'{body.name}'")
        if mask is None:
            return body
        box, voxels = Grid.of(mask), sitk.GetArrayFromImage(mask).view(bool)
        holes = cropped(without_holes(voxels) & ~voxels, box)
        if holes is None:
            return body
        around = Grid.of(holes)
        for other in self.segments:
            voxels[box.slices(around)] |= on_grid(holes, around) & on_grid(other.mask, around)
        return replace(body, mask=box.image(voxels))


def _segment_for(source: Source, segments: Sequence[Segment]) -> Segment | None:
    """It may have been renamed, and another may have been drawn in its place."""
    same = next((one for one in segments if one.id == source.id), None)
    if same and same.name == source.name:
        return same
    drawn = [one for one in segments if role_of(one.tags) != "derived"]
    if namesake := named(source.name, drawn):
        return namesake
    if source.organ:
        organs = [one for one in drawn if match_name(one.name).organ == source.organ]
        if organs or (same and match_name(same.name).organ):
            return only_one(organs, source.organ)
    return same


def _all_match(now: Sequence[Imprint], then: Sequence[Imprint]) -> bool:
    return len(now) == len(then) and all(map(Imprint.matches, now, then))


def _flagged(segment: Segment, flags: list[str]) -> Segment:
    return with_tags(segment, {tags.FLAGS: tags.encode(flags)})
