"""Network shares, colleagues and virus scanners."""

import errno
import os
import sys
import time
from pathlib import Path

import pytest

from HNMultiAtlasLib.library import edit, layout, status
from HNMultiAtlasLib.library.build import add_cases, build_library
from HNMultiAtlasLib.library.key import Key, Origin
from HNMultiAtlasLib.library.offers import offer_case
from HNMultiAtlasLib.library.store import Library
from HNMultiAtlasLib.library.writer import editing
from HNMultiAtlasLib.support import locks
from HNMultiAtlasLib.support.errors import InputError
from Testing.library.heads import ids, reviewed

needs_modes = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no modes")


def test_a_library_at_a_root_has_its_key_among_the_users_files(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    root = Path(tmp_path.anchor)
    key = Key.of(root)
    key.origins["a" * 12] = Origin("source", "MRN4711", "a" * 12)
    key.save()
    assert key.path.is_relative_to(tmp_path) and Key.of(root) == key


def test_the_key_knows_a_patient_however_an_archive_writes_the_id(tmp_path):
    key = Key(tmp_path / "key", tmp_path, {"a" * 12: Origin("source", "0047ab", "b" * 12)})
    assert [key.patient(one) for one in ("47AB ", "0047ab", "470ab")] == ["b" * 12] * 2 + [None]


def test_a_new_library_cannot_take_the_place_of_a_root(tmp_path):
    with pytest.raises(InputError, match="choose a new folder in it"):
        edit.create_library(Path(tmp_path.anchor))


def test_the_key_stays_the_same_file_and_so_keeps_its_owner_and_access_list(library, new_case):
    key = Key.of(library.path).path
    before = key.stat()
    new = add_cases(library.path, new_case).cases[0].id
    assert os.path.samestat(key.stat(), before) and status.trace(library.path, new)


@needs_modes
@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o600), (0o002, 0o660), (0o007, 0o660)])
def test_a_new_key_is_open_to_those_who_may_change_the_library(
    tmp_path, new_case, aligned, umask, mode
):
    usual = os.umask(umask)
    try:
        key = build_library(new_case, tmp_path / "library").key
    finally:
        os.umask(usual)
    assert key.stat().st_mode & 0o777 == mode


@pytest.mark.parametrize("closed_to", [("rb", "r+b"), ("r+b",)])
def test_a_colleague_without_the_key_can_still_offer(library, tmp_path, monkeypatch, closed_to):
    def closed(path, mode="r", *arguments, opening=Path.open, **keywords):
        if path.name.endswith(".key.json") and mode in closed_to:
            raise PermissionError(errno.EACCES, "Permission denied")
        return opening(path, mode, *arguments, **keywords)

    monkeypatch.setattr(Path, "open", closed)  # File modes do not stop root, who runs CI.
    offer_case(library.path, *reviewed(tmp_path / "a", 10))
    [offer] = Library.open(library.path).manifest.offers
    assert "cannot be traced" in offer.notes[0]


@pytest.fixture
def no_locks(monkeypatch):
    def refuse(file):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(locks, "try_lock", refuse)
    for name, seconds in ("WAIT", 0), ("BEAT", 0.02):
        monkeypatch.setattr(locks, f"{name}_SECONDS", seconds)


def test_a_share_without_locks_takes_one_writer_at_a_time(no_locks, library, new_case):
    with editing(library.path), pytest.raises(InputError, match="Another program is changing"):
        edit.rebuild(library.path)
    assert len(add_cases(library.path, new_case).library.atlas_set().atlases) == 4
    assert not list(library.path.glob("*.held"))


def test_a_killed_writer_does_not_block_a_share_without_locks(no_locks, library, monkeypatch):
    monkeypatch.setattr(locks, "SILENCE_SECONDS", 0.05)
    (library.path / "library.lock.held").touch()
    assert edit.describe(library.path, name="Next").name == "Next"


def test_a_build_outlasts_a_virus_scanner_that_holds_its_folder(
    tmp_path, cases, new_case, aligned, monkeypatch
):
    def scanned(source, destination, rename=os.replace):
        if source.is_dir():
            raise PermissionError(errno.EACCES, "Access is denied")
        rename(source, destination)

    monkeypatch.setattr(os, "replace", scanned)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    build_library(cases, tmp_path / "library")
    library = add_cases(tmp_path / "library", new_case).library
    assert len(ids(library)) == 4 and status.damage(library) == []
    assert not list(tmp_path.rglob(".partial*"))


def test_opening_asks_the_share_no_more_questions_for_more_files(library, monkeypatch):
    def questions():
        asked = []
        with monkeypatch.context() as patch:
            for name, call in ("stat", os.stat), ("lstat", os.lstat):
                patch.setattr(os, name, lambda *a, call=call, **k: asked.append(a) or call(*a, **k))
            Library.open(library.path).atlas_set()
        return len(asked)

    few, folder = questions(), library.derived_folder()
    for number in range(20):
        (folder / str(number)).mkdir()
        (folder / str(number) / "block.npy").write_bytes(b"block")
    (folder / layout.CHECKSUMS).unlink()
    layout.seal(folder)
    assert questions() == few
