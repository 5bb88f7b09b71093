from pathlib import Path

import pytest

from benchmarks.datasets import generate


@pytest.fixture(scope="session")
def files(tmp_path_factory: pytest.TempPathFactory) -> tuple[Path, Path]:
    """A training and a validation file, with quotes, line breaks and prices of 0."""
    return generate(tmp_path_factory.mktemp("listings"), 800)
