"""The third stage: fit the features on training rows, then store every block's views."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from uuid import uuid4

import numpy as np
import pyarrow as pa
from dask.delayed import Delayed, delayed

from shardfit.features.blocks import Block, Loaded, write_block
from shardfit.features.feature import Feature, RefinedFeature, Rows
from shardfit.features.featurizer import STATE_FILE, Featurizer
from shardfit.prepare.dealing import identity_columns
from shardfit.prepare.relational.shuffle import receive
from shardfit.prepare.stage import BlockRows, Prepared
from shardfit.storage.cache import Stored
from shardfit.storage.place import Arrays, Place, nest, unnest
from shardfit.tables.columns import TARGET, WEIGHT
from shardfit.tables.hashing import scramble
from shardfit.tables.ingest import ROW
from shardfit_cluster import Cluster

Features = Mapping[str, Feature]
Summaries = dict[str, Arrays]
Read = Callable[[int], pa.Table]


@dataclass(frozen=True)
class Featurized:
    widths: dict[str, int]


def stored_blocks(prepared: Prepared, place: Place) -> list[Block]:
    return [
        Block(block.number, block.fold, block.rows, (_views_file(place, block.number),))
        for block in prepared.blocks
    ]


def identity_file(place: Place, block: int) -> Place:
    """The row numbers, ids and targets of a block that is held out, in the order of its views."""
    return place / f"{block}-rows.arrow"


def block_order(cleaned: pa.Table) -> np.ndarray:
    """The random order in which a block's rows are stored, and its predictions after them."""
    return np.argsort(scramble(cleaned[ROW].to_numpy(), seed=1))


def featurize(
    features: Features, prepared: Stored[Prepared], cluster: Cluster, place: Place
) -> Featurized:
    facts = prepared.facts
    read = partial(receive, place=prepared.place, senders=facts.partitions)
    training = [block.number for block in facts.blocks if facts.scheme.is_trained_on(block.fold)]

    def each_block(work: Callable[[Rows], Summaries]) -> list[Delayed]:
        task = delayed(partial(_on_block, read=read, work=work), name=f"summarise-{uuid4().hex}")
        return [task(number) for number in training]

    summaries = each_block(partial(_summarise, features=features))
    total = cluster.reduce("count terms", summaries, partial(_merge, features=features))
    states = {name: feature.finish(total[name]) for name, feature in features.items()}
    refined = {name: each for name, each in features.items() if isinstance(each, RefinedFeature)}
    for done in range(max((each.refinements for each in refined.values()), default=0)):
        unfinished = {name: each for name, each in refined.items() if done < each.refinements}
        file = place / f"pass-{done}.arrow"
        file.write_arrays(nest({name: states[name] for name in unfinished}))
        parts = each_block(partial(_measure, features=unfinished, file=file))
        for name, sums in cluster.reduce("refine features", parts, _add).items():
            states[name] = refined[name].refine(states[name], sums)
        file.remove()
    (place / STATE_FILE).write_arrays(nest(states))

    widths = cluster.map("featurize", _store_block, facts.blocks, read, features, facts, place)
    return Featurized(widths[0])


def _on_block(number: int, *, read: Read, work: Callable[[Rows], Summaries]) -> Summaries:
    return work(Rows(read(number)))


def _summarise(rows: Rows, *, features: Features) -> Summaries:
    return {name: feature.summarise(rows) for name, feature in features.items()}


def _merge(parts: list[Summaries], *, features: Features) -> Summaries:
    return {name: feature.merge([p[name] for p in parts]) for name, feature in features.items()}


def _measure(rows: Rows, *, features: Mapping[str, RefinedFeature], file: Place) -> Summaries:
    states = unnest(file.read_arrays())
    return {name: feature.measure(states[name], rows) for name, feature in features.items()}


def _add(parts: list[Summaries]) -> Summaries:
    return {
        name: {key: reduce(np.add, (part[name][key] for part in parts)) for key in arrays}
        for name, arrays in parts[0].items()
    }


def _store_block(
    block: BlockRows, read: Read, features: Features, prepared: Prepared, place: Place
) -> dict[str, int]:
    table = read(block.number)
    table = table.take(block_order(table))
    views = Featurizer(features, place)(table)
    target = prepared.target.encode(prepared.target.truth(table[TARGET]))
    weights = table[WEIGHT].to_numpy() / prepared.mean_weight
    write_block(
        _views_file(place, block.number), Loaded(views, target.astype("f4"), weights.astype("f4"))
    )
    if block.fold in prepared.splits:
        identity_file(place, block.number).write_table(table.select(identity_columns(table)))
    return {name: view.width for name, view in views.items()}


def _views_file(place: Place, block: int) -> Place:
    return place / f"{block}.arrow"
