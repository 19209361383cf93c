"""The command `replan`."""

import argparse
import math
from pathlib import Path
from typing import Any

from HNMultiAtlasLib.anatomy.catalogue import organ_of
from HNMultiAtlasLib.cli import options
from HNMultiAtlasLib.cli.contouring import add_outputs, outputs_from
from HNMultiAtlasLib.support.progress import Progress


def register(commands: Any) -> None:
    parser = commands.add_parser("replan", help="carry a patient's own contours to their new CT")
    ct = parser.add_mutually_exclusive_group(required=True)
    ct.add_argument("ct", nargs="?", type=Path, metavar="NEW_CT", help="an image or DICOM folder")
    options.add_ct_list(ct)
    parser.add_argument(
        "--from",
        dest="earlier",
        type=Path,
        required=True,
        metavar="EARLIER_CASE",
        help="a folder with the earlier CT and its contours",
    )
    parser.add_argument(
        "--same-patient", action="store_true", help="go on though the patient IDs differ"
    )
    text = "of several sets of contours in the earlier case, take this file or label"
    parser.add_argument("--choose", action="append", default=[], metavar="NAME", help=text)
    add_outputs(parser)
    parser.set_defaults(run=_replan)


def _replan(arguments: argparse.Namespace, progress: Progress) -> None:
    from HNMultiAtlasLib.formats.scan import read_scan
    from HNMultiAtlasLib.formats.structure_template import chosen_template
    from HNMultiAtlasLib.imaging.masks import volume_cc
    from HNMultiAtlasLib.pipeline.earlier_case import earlier_case
    from HNMultiAtlasLib.pipeline.replan import replan, to_carry

    outputs, files = outputs_from(arguments)
    progress(0.0, "Reading the two CTs")
    case = earlier_case(arguments.earlier, choose=arguments.choose)
    scan = read_scan(options.ct_from(arguments))
    template, same = chosen_template(arguments.template), arguments.same_patient
    structures = to_carry(case, template)
    outputs.with_template(scan, (organ_of(one.name) for one in structures.values())).check(
        scan, structures
    )
    result = replan(
        scan, case, template=template, same_patient=same, progress=progress.part(0.1, 0.95)
    )
    progress(0.95, "Writing the contours")
    notes = outputs.write(result, scan)
    progress(1.0, "Done")

    for note in notes:
        print(note)
    print(f"{'Structure':<20}{'cc':>9}{'Change':>8}{'Shift mm':>10}  Warnings")
    for name, found in result.organs.items():
        since = ""
        if change := found.change:
            since = f"{change.volume_percent:+7.0f}%{math.hypot(*change.shift_mm):10.1f}"
        warnings = "; ".join(map(str, found.findings))
        print(f"{name:<20}{volume_cc(found.mask):9.1f}{since:18}  {warnings}".rstrip())
    print(f"Drafts to review: {files}")
