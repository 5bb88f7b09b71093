"""A run's model alone, to ship."""

from dataclasses import replace

from shardfit import run_folder
from shardfit.run_folder import Manifest
from shardfit.storage.disk import explaining_storage_faults
from shardfit.storage.place import Place


def export_model(run: Place, manifest: Manifest, out: Place) -> Manifest:
    """Copy the model and its manifest, but no rows, predictions, reports or the data's address."""
    exported = replace(manifest, data="")
    with explaining_storage_faults(), run_folder.claim(out):
        for path in manifest.checksums:
            (run / path).copy_to(out / path)
        run_folder.finish(out, exported)
    return exported
