"""The Mercari winners' short solution on PyTorch: the mean of four nets over sparse text."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Lock

import numpy as np
import torch
from joblib import cpu_count
from scipy.sparse import csr_matrix
from torch import nn

from benchmarks.listings import read_listings, read_training
from benchmarks.peers.tfidf import Field, featurize

TITLE = ["name", "brand_name"]
FIELDS = [
    Field(TITLE, vocabulary=100_000, longest_ngram=1),
    Field(["item_description", "category_name", *TITLE], vocabulary=100_000, longest_ngram=2),
]
NETS, EPOCHS, WIDTH = 4, 3, 192
PREDICTION_BATCH = 8192


class Net(nn.Module):
    """A 192-64-64 net that reads CSR rows, as TF-IDF weights or as mere presence."""

    def __init__(self, columns: int, binary: bool) -> None:
        super().__init__()
        self.binary = binary
        weights = nn.init.xavier_uniform_(torch.empty(columns, WIDTH))
        self.first = nn.EmbeddingBag.from_pretrained(
            weights, freeze=False, mode="sum", include_last_offset=True
        )
        self.bias = nn.Parameter(torch.zeros(WIDTH))
        self.rest = nn.Sequential(
            *(nn.ReLU(), nn.Linear(WIDTH, 64)),
            *(nn.ReLU(), nn.Linear(64, 64)),
            *(nn.ReLU(), nn.Linear(64, 1)),
        )

    def forward(self, rows: csr_matrix) -> torch.Tensor:
        indices, offsets, values = map(torch.from_numpy, (rows.indices, rows.indptr, rows.data))
        summed = self.first(indices, offsets, None if self.binary else values)
        return self.rest(summed + self.bias).squeeze(1)


def predict(train: Path, valid: Path) -> np.ndarray:
    listings, target = read_training(train)
    x_train, x_valid = featurize(listings, read_listings(valid), FIELDS)
    standardised = torch.tensor((target - target.mean()) / target.std(), dtype=torch.float32)
    seeding = Lock()  # torch has one generator for all threads

    def fit_and_predict(seed: int) -> np.ndarray:
        with seeding:
            torch.manual_seed(seed)
            net = Net(x_train.shape[1], binary=seed % 2 == 1)
        _fit(net, x_train, standardised, np.random.default_rng(seed))
        with torch.inference_mode():
            starts = range(0, x_valid.shape[0], PREDICTION_BATCH)
            return torch.cat([net(x_valid[i : i + PREDICTION_BATCH]) for i in starts]).numpy()

    torch.set_num_threads(1)  # a core per net, as the winners ran it
    with ThreadPoolExecutor(cpu_count()) as pool:
        members = list(pool.map(fit_and_predict, range(NETS)))
    return np.mean(members, axis=0) * target.std() + target.mean()


def _fit(net: Net, x: csr_matrix, target: torch.Tensor, rng: np.random.Generator) -> None:
    optimizer = torch.optim.Adam(net.parameters(), lr=3e-3, fused=True)
    # The winners began at 2,048 rows; a smaller table needs smaller batches to get as many steps.
    batch_rows = min(max(len(target) // 680, 64), 2048)
    for _ in range(EPOCHS):
        order = rng.permutation(len(target))
        for batch in np.split(order, range(batch_rows, len(order), batch_rows)):
            optimizer.zero_grad()
            nn.functional.mse_loss(net(x[batch]), target[batch]).backward()
            optimizer.step()
        batch_rows *= 2
