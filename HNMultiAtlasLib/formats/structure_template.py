"""Reads a structure template: a clinic's table of what is delivered, in order."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from HNMultiAtlasLib.anatomy.catalogue import Colour, Organ, organ_of
from HNMultiAtlasLib.anatomy.names import match_name, means_another, spelling
from HNMultiAtlasLib.formats.table import read_text, table_rows
from HNMultiAtlasLib.support.errors import InputError
from HNMultiAtlasLib.support.files import whole_or_nothing

SHIPPED, NO_TEMPLATE = "head-and-neck", "none"  # what may stand in place of a file
EXTERNAL = "External"
MAX_ROWS = 300
MAX_SOURCES = 50  # in one cell
MAX_MARGIN_MM = 50
MAX_NAME_BYTES = 64  # DICOM's limit
# The defined terms of RT ROI Interpreted Type (DICOM PS3.3 C.8.8.8) that a volume can have.
ROI_TYPES = (
    *("ORGAN", "OAR", "EXTERNAL", "GTV", "CTV", "PTV", "AVOIDANCE", "CONTROL", "CAVITY", "BOLUS"),
    *("SUPPORT", "FIXATION", "MARKER", "REGISTRATION", "CONTRAST_AGENT", "DOSE_REGION"),
    *("TREATED_VOLUME", "IRRAD_VOLUME"),
)
_COLUMNS = {
    "name": ("structure",),
    "from": (),
    "margin mm": ("margin",),
    "minus": (),
    "colour": ("color",),
    "type": ("ROI type",),
}
_MARGIN = re.compile(r"([+-]?(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?)\s*(?:mm)?", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    number: int  # as a spreadsheet counts
    name: str
    parts: tuple[str, ...] = ()  # none for a placeholder
    margin_mm: float = 0.0
    minus: tuple[str, ...] = ()
    colour: Colour | None = None
    roi_type: str = ""

    @property
    def is_plain(self) -> bool:
        """Whether it takes one thing as it is."""
        return len(self.parts) == 1 and not (self.margin_mm or self.minus)

    @property
    def is_derived(self) -> bool:
        return bool(self.parts) and not self.is_plain

    @property
    def is_body(self) -> bool:
        return self.is_plain and spelling(self.parts[0]) == spelling(EXTERNAL)


@dataclass(frozen=True)
class StructureTemplate:
    label: str  # what messages call it
    text: str = field(repr=False)
    rows: tuple[Row, ...] = field(repr=False)

    def check_sources(self, names: Iterable[str]) -> None:
        """`names` are those of the library's own organs and of the existing set's structures."""
        known = {spelling(name) for name in (EXTERNAL, *names) if name}
        for row in self.rows:
            for name in (*row.parts, *row.minus):
                if spelling(name) not in known and not match_name(name).organ:
                    problem = (
                        f"'{name}' is no organ, earlier row or structure of the existing set, nor "
                        f"{EXTERNAL}: correct it, or give it a row above with nothing in 'from'."
                    )
                    raise _mistake(self.label, row.number, row.name, problem)
            known.add(spelling(row.name))


def names_of(organs: Iterable[Organ]) -> list[str]:
    return [name for organ in organs for name in (organ.name, organ.output_name)]


def read_template(source: StructureTemplate | Path | str) -> StructureTemplate:
    """From a CSV file, or by the short name of the one that comes with the package."""
    if isinstance(source, StructureTemplate):
        return source
    path = Path(source)
    if str(source) == SHIPPED and not path.is_file():
        path = Path(__file__).with_name(f"{SHIPPED}.csv")
    if not path.is_file():
        raise InputError(f"There is no template {source}: give a CSV file, or '{SHIPPED}'.")
    return parse_template(read_text(path), str(source))


def chosen_template(
    source: StructureTemplate | Path | str | None, stored: str = ""
) -> StructureTemplate | None:
    """The one asked for, or else the one that a library has `stored`, if any."""
    if source is None:
        return parse_template(stored) if stored else None
    return None if str(source) == NO_TEMPLATE else read_template(source)


def write_template(path: Path, template: StructureTemplate) -> None:
    with whole_or_nothing(path) as partial:
        partial.write_text(template.text, encoding="utf-8-sig")


def parse_template(text: str, label: str = "The library's template") -> StructureTemplate:
    rows: list[Row] = []
    for number, cells in table_rows(text, label, _COLUMNS):
        if len(rows) == MAX_ROWS:
            raise InputError(f"{label} has more than {MAX_ROWS} structures: shorten it.")
        try:
            rows.append(_row(number, cells))
            _check_against_earlier(rows[-1], rows[:-1])
        except InputError as error:
            raise _mistake(label, number, cells.get("name", ""), str(error)) from error
    if not rows:
        raise InputError(f"{label} lists no structures: give each a row under the header.")
    return StructureTemplate(label, text, tuple(rows))


def _mistake(label: str, number: int, name: str, problem: str) -> InputError:
    named = f" ({name[:MAX_NAME_BYTES]})" if name and name.isprintable() else ""
    return InputError(f"{label}, row {number}{named}: {problem}")


def _row(number: int, cells: dict[str, str]) -> Row:
    row = Row(
        number,
        _name(cells.get("name", "")),
        _sources(cells.get("from", "")),
        _margin(cells.get("margin mm", "0")),
        _sources(cells.get("minus", "")),
        _colour(cells["colour"]) if "colour" in cells else None,
        _roi_type(cells["type"]) if "type" in cells else "",
    )
    if not row.parts and (row.margin_mm or row.minus):
        raise InputError("it has a margin or a 'minus' but nothing in 'from': fill that in.")
    if len(row.parts) == 1 and (organ := match_name(row.parts[0]).organ):
        if row.is_plain and "PRV" in row.name.upper():
            raise InputError("this PRV would be the bare organ: fill in its margin.")
        sides = {"_L": "left", "_R": "right"}.get(row.name[-2:].upper()), _side(row.name)
        if _side(organ) and set(sides) - {None, _side(organ)}:
            raise InputError(f"it is made from {organ}: correct the side.")
        if row.is_plain and means_another(row.name, organ):
            raise InputError(f"it is made from {organ}, but has another organ's name: correct one.")
    return row


def _side(name: str) -> str | None:
    return organ_of(match_name(name).organ or "").side


def _check_against_earlier(row: Row, earlier: list[Row]) -> None:
    def is_external(one: Row) -> bool:
        return one.roi_type == "EXTERNAL" or (one.is_body and not one.roi_type)

    for other in earlier:
        if other.name.casefold() == row.name.casefold():
            raise InputError(f"row {other.number} has the same name: keep one.")
        if is_external(row) and is_external(other):
            raise InputError(f"row {other.number} is the EXTERNAL already: choose another type.")


def _name(cell: str) -> str:
    if not any(map(str.isalnum, cell)):
        raise InputError("the name is missing: give every row one, with a letter or digit.")
    name = " ".join(cell.split())
    if len(name.encode()) > MAX_NAME_BYTES or not name.isprintable() or {*name} & {*"\\|"}:
        raise InputError(
            f"the name cannot be used: keep to {MAX_NAME_BYTES} letters, without \\, | or "
            "invisible characters."
        )
    return name


def _sources(cell: str) -> tuple[str, ...]:
    names = tuple(filter(None, (" ".join(name.split()) for name in cell.split("|"))))
    if len(names) > MAX_SOURCES:
        raise InputError(f"a cell names more than {MAX_SOURCES} structures: shorten it.")
    return names


def _margin(cell: str) -> float:
    # Spreadsheets keep a negative number as text behind an apostrophe, and editors bend the minus.
    number = _MARGIN.fullmatch(re.sub("[−–]", "-", cell.removeprefix("'")))
    if not number:
        raise InputError(f"the margin '{cell}' is no number: give millimetres, such as 5 or -2.5.")
    mm = float(number[1].replace(",", "."))
    if abs(mm) > MAX_MARGIN_MM:
        raise InputError(f"the margin {cell} is over the limit of {MAX_MARGIN_MM} mm: correct it.")
    return mm


def _colour(cell: str) -> Colour:
    from PIL import ImageColor  # not at the start of every command

    try:
        red, green, blue = ImageColor.getrgb(cell)[:3]
    except ValueError:
        red = green = blue = 256
    if max(red, green, blue) > 255:
        raise InputError(f"'{cell}' is no colour: write one as #FF8000, or by its English name.")
    return red, green, blue


def _roi_type(cell: str) -> str:
    for roi_type in ROI_TYPES:
        if spelling(roi_type) == spelling(cell):
            return roi_type
    raise InputError(f"'{cell}' is no ROI type: choose from {', '.join(ROI_TYPES)}.")
