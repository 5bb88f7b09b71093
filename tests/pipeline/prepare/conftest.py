import pytest
from pydantic import TypeAdapter

from shardfit.prepare.learning import learn
from shardfit.prepare.registry import AnyStep
from shardfit.prepare.step import Context, clean
from shardfit.storage.place import Place

STEPS = TypeAdapter(AnyStep)


@pytest.fixture
def apply(as_table, tmp_path):
    """Learn a step from uneven parts of some columns, and apply it to those or to `new` ones."""

    def apply(settings, columns, new=None, cuts=(0, 1, 7), context=None):
        step, table = STEPS.validate_python(settings), as_table(columns)
        context = context or Context(Place.at(tmp_path / "learned"), Place.at(tmp_path))
        parts = [table[a:b] for a, b in zip((0, *cuts), (*cuts, len(table)), strict=True)]

        def run(each):
            first, *others = map(each.summarise, parts)
            return each.merge([each.merge(others[::-1] or [first]), *([first] if others else [])])

        learn([step], context, run)
        cleaned = clean(table if new is None else as_table(new), [step], context)
        assert all(cleaned[name].null_count == 0 for name in step.makes)
        assert clean(table[:0], [step], context).schema.field(next(iter(step.makes)))
        return cleaned.select(list(step.makes)).to_pandas()

    return apply
