from tests.engines.conftest import s3  # noqa: F401
from tests.store.fault_proxy import proxy  # noqa: F401
from tests.store.mock_filesystems import mock_filesystems  # noqa: F401
