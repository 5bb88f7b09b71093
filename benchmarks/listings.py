"""Read files in Mercari's layout, with none of shardfit's code."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

TEXT_COLUMNS = ["name", "brand_name", "category_name", "item_description"]
COLUMNS = [*TEXT_COLUMNS, "item_condition_id", "shipping", "price"]
CSV_OPTIONS: dict[str, Any] = {
    "sep": "\t",
    "dtype": dict.fromkeys(TEXT_COLUMNS, str) | {"price": float},
    # "NA" and "None" are words that sellers write; only a price can be missing.
    "keep_default_na": False,
    "na_values": {"price": [""]},
}


def read_listings(path: Path, **options: Any) -> pd.DataFrame:
    return pd.read_csv(path, **CSV_OPTIONS | options)


def read_training(path: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the listings priced above 0, and log1p of their prices."""
    listings = read_listings(path).query("price > 0").reset_index(drop=True)
    return listings, np.log1p(listings["price"].to_numpy())


def joined(listings: pd.DataFrame, first: str, *others: str) -> pd.Series:
    return sum((" " + listings[column] for column in others), start=listings[first])
