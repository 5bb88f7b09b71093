"""The cases that call shardfit from Python: `python -m benchmarks.cases.api NAME ...`."""

import sys

import pandas as pd

import shardfit
from benchmarks.cases.usual import PREDICTED, TEST, read


def estimator(data, name):
    frame = read(data)
    model = getattr(shardfit, name)(preset="fast").fit(frame.drop(columns="y"), frame.y)
    pd.DataFrame({"y": model.predict(read(TEST))}).to_csv(PREDICTED, index=False)


def dask_frame(data):
    import dask.dataframe as dd

    run = shardfit.train(dd.read_parquet(data), target="y", preset="fast")
    run.predict(dd.read_parquet(TEST)).compute().to_csv(PREDICTED, index=False)


def predict(data):
    shardfit.load("run").predict(read(data)).to_csv(PREDICTED, index=False)


def explain(data):
    print(len(str(shardfit.load("run").explain(read(data)))))


def tfidf(data):
    vectorizer = shardfit.TfidfVectorizer(ngram_range=(1, 2), min_df=2)
    print(vectorizer.fit_transform(read(data).description).shape)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
