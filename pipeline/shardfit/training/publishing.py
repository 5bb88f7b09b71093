"""Copying what a run keeps out of the cache, so that the run needs no cache."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from importlib.metadata import version
from platform import python_version

import pyarrow as pa
import xxhash

from shardfit import run_folder
from shardfit.ensemble.blend import Blended
from shardfit.ensemble.pipeline import STEPS, Design
from shardfit.features.featurizer import STATE_FILE
from shardfit.prepare.dealing import set_aside_files
from shardfit.prepare.target import ClassTarget, Target
from shardfit.recipes.file import to_toml
from shardfit.recipes.needs import packages
from shardfit.recipes.recipe import Recipe
from shardfit.run_folder import MODEL, PREDICTIONS, ClassResults, Manifest, ModelResult, Results
from shardfit.settings import BLEND
from shardfit.storage.place import Place
from shardfit.tables.columns import ID, TARGET_TEXT
from shardfit.tables.ingest import ROW, Source
from shardfit.tables.writing import write_table
from shardfit.training.provenance import git_state
from shardfit.training.trainer import Stages, Trainer
from shardfit_cluster import Cluster


def design_of(recipe: Recipe, stages: Stages) -> Design:
    prepared = stages.shipped.prepared.facts
    return Design(recipe, prepared.target, tuple(prepared.splits), stages.blended.facts.blend)


def copy_out(trainer: Trainer, source: Source, stages: Stages, out: Place) -> dict[str, str]:
    """Write all of the run but its manifest, and return the checksums of the model's files."""
    shipped = stages.shipped
    fitted = {STEPS: shipped.prepared.place} | {n: s.place for n, s in shipped.models.items()}
    scored = {BLEND: stages.blended.place} | {
        n: s.place for n, s in stages.validated.models.items()
    }
    folders = {f"{MODEL}/{name}": place / "fitted" for name, place in fitted.items()}
    folders |= {f"{PREDICTIONS}/{name}": place / "predictions" for name, place in scored.items()}
    copies = files_under(folders) | {f"{MODEL}/{STATE_FILE}": shipped.featurized.place / STATE_FILE}
    checksums = copy_files(copies, out, trainer.cluster)

    (out / run_folder.RECIPE).write_bytes(to_toml(trainer.recipe).encode())
    if stages.validated.prepared.facts.screened.unusable or stages.ingested.facts.malformed:
        rows = _set_aside(source, stages)
        write_table((out / run_folder.SET_ASIDE).url, rows, for_spreadsheet=True)
    return checksums


def files_under(folders: Mapping[str, Place]) -> dict[str, Place]:
    """Every file of these folders, by the path that it is to have in the run."""
    return {f"{to}/{file}": at / file for to, at in folders.items() for file in at.sizes()}


def copy_files(copies: Mapping[str, Place], out: Place, cluster: Cluster) -> dict[str, str]:
    """Copy files to their paths in the run, and return the checksums of the model's."""
    pairs, slots = [(file, out / path) for path, file in copies.items()], cluster.slots
    copied = cluster.map("copy", _copy, [pairs[start::slots] for start in range(slots)])
    checksums = {file: checksum for group in copied for file, checksum in group.items()}
    return {path: checksums[out / path] for path in copies if path.startswith(f"{MODEL}/")}


def manifest_of(
    trainer: Trainer, source: Source, stages: Stages, preset: str, checksums: dict[str, str]
) -> Manifest:
    fingerprint = xxhash.xxh3_128_hexdigest("".join(stages.fingerprints).encode())
    results, design = _results(trainer, stages), design_of(trainer.recipe, stages)
    return stamped(preset, source.name, fingerprint, results, design, checksums)


def stamped(
    preset: str,
    data: str,
    fingerprint: str,
    results: Results,
    design: Design,
    checksums: dict[str, str],
) -> Manifest:
    """A manifest that also says when, and with what code, the run was made."""
    return Manifest(
        format=run_folder.FORMAT,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        preset=preset,
        data=data,
        data_fingerprint=fingerprint,
        versions={"python": python_version()} | {name: version(name) for name in packages()},
        results=results,
        design=design,
        checksums=checksums,
        git=git_state(),
    )


def class_results(target: Target, blended: Blended) -> ClassResults | None:
    if isinstance(target, ClassTarget) and blended.confusion and blended.class_losses:
        return ClassResults(target.labels, blended.confusion, blended.class_losses)
    return None


def _copy(pairs: list[tuple[Place, Place]]) -> dict[Place, str]:
    for file, target in pairs:
        file.copy_to(target)
    return {target: file.checksum() for file, target in pairs}


def _results(trainer: Trainer, stages: Stages) -> Results:
    recipe, ingested, blended = trainer.recipe, stages.ingested.facts, stages.blended.facts
    screened = stages.validated.prepared.facts.screened
    models = {
        name: ModelResult(
            recipe.models[name].kind,
            stage.facts.score,
            blended.blend.weights.get(name),
            stage.facts.seconds,
            stage.facts.curve,
        )
        for name, stage in stages.validated.models.items()
    }
    rows = {
        "read": ingested.rows + len(ingested.malformed),
        "used": screened.kept,
        "held_out": blended.rows,
        "filtered": screened.filtered,
        "set_aside": screened.unusable + len(ingested.malformed),
    }
    notes = [note for stage in stages.validated.models.values() for note in stage.facts.notes]
    notes += [f"{count:,} {what}." for what, count in stages.shipped.prepared.facts.counts.items()]
    if recipe.refits:
        notes.append("The models were then trained again on all rows; scores are from before that.")
    return Results(
        recipe.metric,
        blended.score,
        blended.baseline,
        stages.validated.prepared.facts.scheme.describe(),
        rows,
        models,
        dict(trainer.progress.seconds),
        trainer.cache.reused,
        [*stages.notes, *ingested.notes(), *notes],
        class_results(stages.validated.prepared.facts.target, blended),
    )


def _set_aside(source: Source, stages: Stages) -> Iterator[pa.Table]:
    """`row` counts a file's data rows from 1. A malformed row has only its line to go by."""
    ingested = stages.ingested.facts
    schema = pa.schema(
        dict.fromkeys(["file", "row", "line", "id", "value", "reason"], pa.large_string())
    )
    malformed = [
        {"file": source.files[file].name, "line": str(line), "value": text, "reason": reason}
        for file, line, text, reason in ingested.malformed
    ]
    yield pa.Table.from_pylist(malformed, schema)
    for stored in set_aside_files(stages.validated.prepared.place):
        rows = []
        for row in stored.read_table().to_pylist():
            file, position = ingested.locate(row[ROW])
            where = {"file": source.files[file].name, "row": str(position + 1), "id": row.get(ID)}
            rows.append(where | {"value": row[TARGET_TEXT], "reason": row["reason"]})
        yield pa.Table.from_pylist(rows, schema)
