import pytest

from HNMultiAtlasLib.formats.scan import read_scan
from Testing.formats.builders import write_series


@pytest.fixture
def scan(tmp_path):
    write_series(tmp_path / "ct")
    return read_scan(tmp_path / "ct")
