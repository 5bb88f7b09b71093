from pathlib import Path

import shardfit
from shardfit.storage import cache


def test_the_code_digest_covers_every_module_of_the_package(monkeypatch):
    read = []
    monkeypatch.setattr(Path, "read_bytes", lambda file: read.append(file) or b"")
    cache._code_digest.__wrapped__()
    assert set(read) == set(Path(shardfit.__file__).parent.rglob("*.py"))
