"""The Caterpillar and Walmart recipes, on small generated tables of their layouts."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

CONF = Path(__file__).resolve().parents[3] / "conf"
TUBES, VISITS = 500, 900


def shipped(name):
    """The recipe with fewer folds and rounds."""
    recipe = tomllib.loads((CONF / f"{name}.toml").read_text())
    for model in recipe["models"].values():
        model |= {"trees": {"rounds": 20, "rate": 0.3}, "net": {"members": 1}}.get(
            model["kind"], {}
        )
    return recipe | {"validation": {"folds": 3}}


def write_tube_tables(folder):
    """Write the side tables, and return quotes whose cost follows quantity and parts' weight."""
    random = np.random.default_rng(0)
    ids = {"tube_assembly_id": [f"TA-{number:05}" for number in range(TUBES)]}
    parts = pd.Series(random.uniform(0.1, 2, 30), [f"C-{number:04}" for number in range(30)])

    def columns(names, values, rows=TUBES):
        return {name: random.choice(values, rows) for name in names.split()}

    def write(name, *groups):
        table = pd.DataFrame({name: cells for group in groups for name, cells in group.items()})
        table.to_csv(folder / f"{name}.csv", index=False, na_rep="NA")

    write("tube_end_form", {"end_form_id": ["EF-1", "EF-2"], "forming": ["Yes", "No"]})
    write(
        "tube",
        ids,
        columns("material_id", ["SP-1", "SP-2", None]),
        columns("diameter wall length num_bends num_boss num_bracket other", [1, 2, 6.35]),
        columns("bend_radius", [19.05, 9999]),
        columns("end_a_1x end_a_2x end_x_1x end_x_2x", ["N", "Y"]),
        columns("end_a end_x", ["EF-1", "EF-2", "NONE"]),
    )
    write("specs", ids, *(columns(f"spec{n}", ["SP-7", "SP-8", None]) for n in range(1, 11)))
    write("components", {"component_id": parts.index, "name": 'NUT 1"', "component_type_id": "CP"})
    write("comp_other", {"component_id": parts.index[:10], "weight": parts.to_numpy()[:10]})
    write(
        "comp_boss",
        {"component_id": parts.index[10:], "weight": parts.to_numpy()[10:]},
        columns("unique_feature orientation groove", ["No", "Yes"], 20),
        columns("overall_length thickness bolt_pattern_long thread_size_1", [8, 20, None], 20),
        columns("thread_size", ["0.5", "M10"], 20),
    )
    slots, weight = {}, 0
    for slot in range(1, 9):
        used = pd.Series(random.choice(parts.index, TUBES)).where(random.random(TUBES) < 1 / slot)
        slots |= {f"component_id_{slot}": used, f"quantity_{slot}": np.where(used.isna(), None, 2)}
        weight += 2 * used.map(parts).fillna(0)
    write("bill_of_materials", ids, slots)
    quotes = pd.DataFrame(
        ids
        | columns("supplier", ["S-1", "S-2"])
        | columns("quote_date", ["2013-07-07", "2009-01-31"])
        | columns("annual_usage min_order_quantity", [0, 1])
        | {"bracket_pricing": "Yes", "cost": weight}
    ).merge(pd.DataFrame({"quantity": [1, 5, 50]}), how="cross")
    quotes["cost"] *= (1 + 3 / quotes["quantity"]) * random.lognormal(0, 0.15, len(quotes))
    return quotes


def receipts():
    """A trip's type is its favourite department. Type 99 has two visits."""
    random = np.random.default_rng(0)
    types = np.r_[99, 99, random.choice([3, 5, 40], VISITS - 2)]
    visits = random.permutation(np.repeat(np.arange(VISITS), random.integers(1, 6, VISITS)))
    others = random.choice([3, 5, 40], len(visits))
    departments = np.where(random.random(len(visits)) < 0.6, types[visits], others)
    products = departments * 100 + random.integers(5, size=len(visits))
    return pd.DataFrame(
        {
            "TripType": types[visits],
            "VisitNumber": visits,
            "Weekday": "Friday",
            "Upc": np.where(visits % 50, (products + 68113150000).astype(str), "NA"),
            "ScanCount": random.choice([1, 1, 2, -1], len(visits)),
            "DepartmentDescription": [f"AISLE {number}" for number in departments],
            "FinelineNumber": products,
        }
    )


def test_caterpillar_holds_its_score_on_new_assemblies(train, as_file, tmp_path, rmsle):
    quotes = write_tube_tables(tmp_path)
    known, new = quotes[:1050], quotes[1050:]
    test = as_file(new.drop(columns="cost").assign(id=range(len(new))))

    run = train(as_file(known), shipped("caterpillar"), predict=test)

    submission = pd.read_csv(f"{run.place}/submission.csv")
    assert list(submission) == ["id", "cost"]
    assert run.results.score < 0.4 * run.results.baseline
    assert rmsle(new["cost"], submission["cost"]) == pytest.approx(run.results.score, rel=0.2)


def test_caterpillar_learns_nothing_from_costs_shuffled_among_assemblies(train, as_file, tmp_path):
    quotes = write_tube_tables(tmp_path)
    # An assembly's quotes share a cost, which folds that split it would give away.
    quotes["cost"] = np.repeat(np.random.default_rng(1).permutation(quotes["cost"][::3]), 3)
    results = train(as_file(quotes), shipped("caterpillar")).results
    assert results.score > 0.98 * results.baseline


@pytest.mark.parametrize(
    ("name", "absent"),
    [("walmart", []), ("walmart-departments", ["Weekday", "Upc", "FinelineNumber"])],
)
def test_walmart_holds_its_score_on_new_visits(train, as_file, name, absent):
    lines = receipts().drop(columns=absent)
    known, new = lines[lines["VisitNumber"] < 600], lines[lines["VisitNumber"] >= 600]

    run = train(as_file(known), shipped(name), predict=as_file(new.drop(columns="TripType")))

    submission = pd.read_csv(f"{run.place}/submission.csv", index_col="VisitNumber")
    assert list(submission) == ["TripType_3", "TripType_5", "TripType_40", "TripType_99"]
    assert submission.index.tolist() == new["VisitNumber"].unique().tolist()
    np.testing.assert_allclose(submission.sum(axis=1), 1, rtol=1e-5)
    assert run.results.score < 0.6 * run.results.baseline
    outer = run.evaluate(as_file(new), quiet=True)
    assert outer.score == pytest.approx(run.results.score, abs=0.12)


def test_walmart_learns_nothing_from_shuffled_types(train):
    lines = receipts()
    lines["TripType"] = np.random.default_rng(1).choice([3, 5, 40], VISITS)[lines["VisitNumber"]]
    results = train(lines, shipped("walmart")).results
    assert results.score > 0.98 * results.baseline
