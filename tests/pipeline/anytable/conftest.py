import numpy as np
import pandas as pd
import pytest

KINDS = {"sofa": 300, "lamp": 30, "bike": 150, "book": 8, "desk": 90, "phone": 220}
STATES = {"broken": 0.4, "worn": 0.7, "clean": 1.0, "mint": 1.5}
PATTER = "pick up only cash please ask any question smoke free home must go soon thanks"


@pytest.fixture(scope="session")
def classifieds():
    """Make ads whose columns' names all mislead. `amount` is the price."""

    def classifieds(rows=600, seed=0):
        random = np.random.default_rng(seed)
        kinds, states = random.choice(list(KINDS), rows), random.choice(list(STATES), rows)
        size = random.uniform(1, 3, rows).round(2)
        worth = np.array([KINDS[k] * STATES[s] for k, s in zip(kinds, states, strict=True)])

        def filler(words):
            return " ".join(random.choice(PATTER.split(), words))

        return pd.DataFrame(
            {
                "title": [f"A{number:05}" for number in random.permutation(rows)],
                "id": [f"{kind} {filler(3)}" for kind in kinds],
                "date": [f'{filler(5)},\n{state}\n"{filler(4)}"' for state in states],
                "price": [f"Home > {kind} > {random.choice(['big', 'small'])}" for kind in kinds],
                "description": random.choice(["00120", "04500", "94103"], rows),
                "category": size,
                "amount": (worth * size * random.lognormal(0, 0.15, rows)).round(),
            }
        )

    return classifieds


@pytest.fixture(scope="session")
def small_recipe():
    return {
        "target": "amount",
        "id": "title",
        "metric": "rmsle",
        "validation": {"holdout": 0.25},
        "features": {
            "words": {"kind": "words", "columns": ["id", "date"]},
            "labels": {"kind": "categories", "columns": ["price", "description"]},
            "numbers": {"kind": "numbers", "columns": "category"},
        },
        "models": {
            "ridge": {"kind": "ridge", "inputs": ["words", "labels", "numbers"], "alpha": 1}
        },
    }
