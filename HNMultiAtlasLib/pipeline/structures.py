"""Turns organs into the structures that a clinic's template lists."""

from collections.abc import Sequence
from dataclasses import replace

import SimpleITK as sitk

from HNMultiAtlasLib import __version__
from HNMultiAtlasLib.anatomy.catalogue import Colour, Organ, organ_of
from HNMultiAtlasLib.anatomy.names import match_name, spelling
from HNMultiAtlasLib.formats import review, tags, terminology
from HNMultiAtlasLib.formats.case import Structure
from HNMultiAtlasLib.formats.derived import named, only_one, refreshed, with_tags
from HNMultiAtlasLib.formats.recipe import (
    Imprint,
    Recipe,
    Role,
    Source,
    may_be_organ,
    recipe_of,
    role_of,
)
from HNMultiAtlasLib.formats.scan import Scan
from HNMultiAtlasLib.formats.segment import Segment
from HNMultiAtlasLib.formats.structure_template import EXTERNAL, Row, StructureTemplate
from HNMultiAtlasLib.imaging.external import external
from HNMultiAtlasLib.imaging.grid import Grid
from HNMultiAtlasLib.imaging.masks import empty_mask

BODY_COLOUR = (0, 255, 0)


def apply_template(
    segments: Sequence[Segment],
    scan: Scan,
    template: StructureTemplate,
    existing: Sequence[Structure] = (),
) -> list[Segment]:
    """The template's rows in order, then all other segments. It can be applied again."""
    known = [name for segment in segments for name in (segment.name, _organ_in(segment))]
    template.check_sources([*known, *(structure.name for structure in existing)])
    return refreshed(_Layout(segments, scan, existing).of(template), Grid.of(scan.image), existing)


def _organ_in(segment: Segment) -> str:
    """The organ that we drew, unless it has been renamed as another. Empty for none."""
    if not may_be_organ(segment.tags):
        return ""
    drawn_as = tags.decoded(segment.tags, tags.ORGAN, "")
    if drawn_as and segment.name == tags.decoded(segment.tags, tags.DRAFT_NAME, ""):
        return drawn_as
    return match_name(segment.name).organ or drawn_as


def _is_carried_shape(segment: Segment) -> bool:
    return tags.CHANGE in segment.tags and role_of(segment.tags) not in ("derived", "body")


class _Layout:
    """Gives each row a segment and a recipe. Derived structures are left to `refreshed`."""

    def __init__(self, segments: Sequence[Segment], scan: Scan, existing: Sequence[Structure]):
        self.scan, self.existing, self.given = scan, existing, list(segments)
        self.segments = {segment.id: segment for segment in segments}
        self.organs = {segment.id: _organ_in(segment) for segment in segments}
        self.ids: dict[Row, str] = {}
        ours = next((segment.tags for segment in segments if segment.began_as_ours), {})
        self.stamp = {tags.SCAN: ours[tags.SCAN]} if tags.SCAN in ours else {}
        software = tags.encode({"software": f"HNMultiAtlas {__version__}"})
        self.provenance = {tags.PROVENANCE: ours.get(tags.PROVENANCE, software)}

    def of(self, template: StructureTemplate) -> list[Segment]:
        derived = {
            row.name.casefold()
            for row in template.rows
            if row.is_derived and not named(row.name, map(Source, row.parts))
        }
        for one in filter(_is_carried_shape, self.given):
            if one.name.casefold() in derived:  # It is that row's, even under an organ's name.
                self.organs[one.id] = ""
        # Drawn things first, so that a recipe records the name that its source ends up with.
        for number, row in enumerate(template.rows):
            if taken := self._drawn(row, template.rows[:number]):
                self._list(row, *taken)
        for number, row in enumerate(template.rows):
            if row not in self.ids:
                self._list(row, *self._derived(row, template.rows[:number]))
        listed = [self.segments.pop(self.ids[row]) for row in template.rows]
        return [*listed, *map(self._left_over, self.segments.values())]

    def _drawn(self, row: Row, earlier: Sequence[Row]) -> tuple[Segment, Recipe] | None:
        """A row's segment, unless it is derived. A second row for one organ is a derived copy."""
        if not row.parts:
            return self._own(row, "placeholder") or self._new(row.name), Recipe("placeholder")
        if not row.is_plain or named(row.parts[0], earlier):
            return None
        found: Segment | None
        role: Role
        if row.is_body:
            found, role = self._body(row), "body"
        elif found := self._organ(row.parts[0]):
            role = "lacking" if role_of(found.tags) == "lacking" else "organ"
        elif found := named(row.parts[0], filter(_is_carried_shape, self.given)):
            role = "placeholder"
        elif (name := match_name(row.parts[0]).organ) and not self._is_theirs(row):
            unknown = [s for s in self.given if _is_carried_shape(s) and not self.organs[s.id]]
            if found := named(row.name, unknown):  # The template gave it this name last time.
                self.organs[found.id], role = name, "organ"
            else:
                found, role = self._lacking(organ_of(name)), "lacking"
        else:
            return None
        return None if found.id in self.ids.values() else (found, Recipe(role))

    def _is_theirs(self, row: Row) -> bool:
        """Whether the row copies a structure of the existing set under a new name."""
        return bool(named(row.parts[0], self.existing) and not named(row.name, self.existing))

    def _derived(self, row: Row, earlier: Sequence[Row]) -> tuple[Segment, Recipe]:
        parts, minus = (
            tuple(self._source(name, earlier) for name in names) for names in (row.parts, row.minus)
        )
        first = self.segments.get(parts[0].id)
        segment = self._own(row, "derived") or with_tags(
            self._new(row.name, first.colour if first else None), self.provenance
        )
        recipe = Recipe("derived", True, parts, row.margin_mm, minus)
        # A draft that was carried from an earlier CT holds nobody's work, so it gives way.
        first_time = replace(recipe, made=Imprint.of(segment.mask)) if segment.is_draft else recipe
        before = recipe_of(segment.tags) or first_time
        is_same = _is_same_rule(before, recipe)
        return segment, replace(recipe, made=before.made, made_from=before.made_from * is_same)

    def _source(self, name: str, earlier: Sequence[Row]) -> Source:
        found: Segment | None
        if row := named(name, earlier):
            found = self.segments[self.ids[row]]
        elif spelling(name) == spelling(EXTERNAL):
            found = self._body(None)
        else:
            found = self._organ(name)
        if found is None:
            return Source(name, "", match_name(name).organ or "")
        return Source(self.segments[found.id].name, found.id, self.organs.get(found.id, ""))

    def _organ(self, name: str) -> Segment | None:
        """Where several could be it, the one that still has an organ's name."""
        organ = spelling(match_name(name).organ or name)
        organs = [one for one in self.segments.values() if self.organs.get(one.id)]
        found = [one for one in organs if spelling(self.organs[one.id]) == organ]
        by_name = [one for one in found if match_name(one.name).organ]
        by_site_name = named(name, [one for one in self.given if self.organs[one.id]])
        return only_one(by_name or found, name) if found else by_site_name

    def _own(self, row: Row, role: Role) -> Segment | None:
        """The row's segment from an earlier time, or one drawn or carried under its name."""
        for one in self.given:
            names = {one.name, tags.decoded(one.tags, tags.DRAFT_NAME, "")}
            if one.id in self.ids.values() or row.name.casefold() not in map(str.casefold, names):
                continue
            is_organ = self.organs[one.id] and (one.began_as_ours or self._is_source(one, row))
            if role_of(one.tags) == role or not (role_of(one.tags) or is_organ):
                return one
        return None

    def _is_source(self, segment: Segment, row: Row) -> bool:
        return any(self._organ(name) is segment for name in row.parts)

    def _body(self, row: Row | None) -> Segment:
        bodies = [one for one in self.segments.values() if role_of(one.tags) == "body"]
        if found := only_one(bodies, EXTERNAL) or (row and self._own(row, "body")):
            return found
        body = self._new(row.name if row else EXTERNAL, BODY_COLOUR, external(self.scan.image))
        marks = {tags.STRUCTURE: Recipe("body").tag, **self.provenance}
        self.segments[body.id] = with_tags(body, marks)
        return self.segments[body.id]

    def _lacking(self, organ: Organ) -> Segment:
        marks = {
            tags.ORGAN: tags.encode(organ.name),
            terminology.TERMINOLOGY: terminology.terminology_entry(organ),
        }
        segment = with_tags(self._new(organ.name, organ.colour), marks)
        self.organs[segment.id] = organ.name
        return segment

    def _new(
        self, name: str, colour: Colour | None = None, mask: sitk.Image | None = None
    ) -> Segment:
        free = name
        while free in self.segments:
            free += "_"
        mask = mask or empty_mask(Grid.of(self.scan.image))
        marks = {**self.stamp, tags.REVIEW: review.draft_tag(mask)}
        return Segment(free, name, colour or organ_of(name).colour, mask, marks)

    def _list(self, row: Row, segment: Segment, recipe: Recipe) -> None:
        marks = {**segment.tags, tags.STRUCTURE: recipe.tag, tags.DRAFT_NAME: tags.encode(row.name)}
        if organ := self.organs.get(segment.id):
            marks[tags.ORGAN] = tags.encode(organ)
        if not _is_carried_shape(segment):
            marks.pop(tags.ROI_TYPE, None)
        if roi_type := row.roi_type or "EXTERNAL" * row.is_body:
            marks[tags.ROI_TYPE] = tags.encode(roi_type)
        if segment.name != row.name and segment.review_state == "approved":
            marks[tags.REVIEW] = review.renamed(segment.tags, row.name)
        colour = row.colour or segment.colour
        self.segments[segment.id] = replace(segment, name=row.name, colour=colour, tags=marks)
        self.ids[row] = segment.id

    def _left_over(self, segment: Segment) -> Segment:
        """What a person drew is still delivered, unless it is an organ. All that was carried is."""
        is_replaced = any(row.name.casefold() == segment.name.casefold() for row in self.ids)
        if _is_carried_shape(segment) and not is_replaced:
            return segment
        recipe = recipe_of(segment.tags) or (Recipe("organ") if self.organs[segment.id] else None)
        if recipe is None or (recipe.role == "placeholder" and not segment.is_empty):
            return segment
        return with_tags(segment, {tags.STRUCTURE: replace(recipe, is_listed=False).tag})


def _is_same_rule(first: Recipe, second: Recipe) -> bool:
    """Renaming keeps a source's ID, and re-planning its name."""
    lists = (first.parts, second.parts), (first.minus, second.minus)
    return first.margin_mm == second.margin_mm and all(
        len(ours) == len(theirs)
        and all(
            a.name == b.name or (a.id and a.id == b.id) for a, b in zip(ours, theirs, strict=True)
        )
        for ours, theirs in lists
    )
