import inspect
import shutil
from pkgutil import resolve_name

import pytest

from HNMultiAtlasLib.formats import codec
from HNMultiAtlasLib.scene import job, job_folder
from HNMultiAtlasLib.scene.job import Child
from Testing.host.clinician import Clinician
from Testing.host.fixtures import *  # noqa: F403
from Testing.panel.correcting import ORGAN, deliver


@pytest.fixture
def contoured(user, ct, phantom_result):
    """The segmentation that Apply makes of the phantom, without waiting for the engine."""
    return deliver(user, phantom_result, ct)


@pytest.fixture
def doctor(user, contoured):
    """A clinician who has one of its organs open in the Segment Editor."""
    doctor = Clinician(user)
    doctor.open(ORGAN)
    return doctor


@pytest.fixture
def library(user, phantom_library, tmp_path):
    """A copy of the phantom library, chosen in the panel."""
    folder = shutil.copytree(phantom_library, tmp_path / "Bibliothek ä")
    user.type(user.section("Contour").ui.library, folder)
    return folder


@pytest.fixture
def real_child(user, monkeypatch):
    monkeypatch.setattr(job, "Child", Child)


@pytest.fixture
def engine(user, phantom_result, monkeypatch):
    """A child process that answers with its `result`, once it no longer `is_running`."""

    class Engine:
        is_running, result = False, phantom_result

        def __init__(self, folder):
            self._folder = folder

        def progress(self):
            return 0.5, "Aligning"

        def raise_failure(self):
            codec.save(self._folder / job_folder.ANSWER, self.result)

    monkeypatch.setattr(job, "Child", Engine)
    return Engine


@pytest.fixture
def asked(user, monkeypatch):
    """The arguments of the calls that the panel starts, by name. No call is run or ends."""
    calls = []

    class Idle:
        is_running = True

        def __init__(self, folder):
            name, arguments, keywords = codec.load(folder / job_folder.CALL)
            signature = inspect.signature(resolve_name(f"HNMultiAtlasLib.{name}"))
            calls.append(signature.bind(*arguments, **keywords).arguments)

        def progress(self):
            return 0.5, "Aligning"

        def stop(self):
            pass

    monkeypatch.setattr(job, "Child", Idle)
    return calls
