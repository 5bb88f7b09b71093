"""An S3 server on loopback, and an environment in which clients reach nothing else."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from benchmarks.cases.usual import PREDICTED

BUCKET = "cases"


@contextmanager
def serving(folder: Path) -> Iterator[None]:
    """Put the folder in the bucket, and at the end fetch a run's predictions to beside it."""
    from moto.server import ThreadedMotoServer
    from s3fs import S3FileSystem

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    others = {k: v for k, v in os.environ.items() if not k.startswith(("AWS_", "FSSPEC_S3"))}
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }
    with mock.patch.dict(os.environ, others | settings, clear=True):
        store = S3FileSystem(endpoint_url=settings["AWS_ENDPOINT_URL"], use_listings_cache=False)
        store.mkdir(BUCKET)
        try:
            store.put(str(folder), f"{BUCKET}/{folder.name}", recursive=True)
            yield
            if store.exists(submission := f"{BUCKET}/run/submission.csv"):
                store.get(submission, str(folder.with_name(PREDICTED)))
        finally:
            store.rm(BUCKET, recursive=True)  # servers in one process share their contents
            server.stop()
