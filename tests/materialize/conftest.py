import pytest

from flowstone.storage.files import Storage


@pytest.fixture
def storage(tmp_path):
    return Storage(str(tmp_path / "store"))


@pytest.fixture(params=["store", "back\\slash"], ids=["glob", "dataset"])
def either_storage(request, tmp_path):
    """DuckDB cannot list a path with a backslash, so that one is read as S3 is: through pyarrow."""
    return Storage(str(tmp_path / request.param))
