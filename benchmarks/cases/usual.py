"""The usual pandas and scikit-learn way of each case: `python -m benchmarks.cases.usual NAME ...`.

Each function imports only what it uses, as a script of its own would.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

TEXT = {"name", "item_description", "title", "description", "body"}
TEST, MODEL, PREDICTED = "test.parquet", "model.joblib", "predicted.csv"


def read(data):
    if data.endswith((".parquet", "hive")):
        frame = pd.read_parquet(data)
    elif data.endswith(".jsonl"):
        frame = pd.read_json(data, lines=True)
    elif data.endswith(".xlsx"):
        frame = pd.read_excel(data)
    elif "*" in data:
        frame = pd.concat(map(pd.read_csv, Path().glob(data)), ignore_index=True)
    else:
        frame = pd.read_csv(data, sep="\t" if data.endswith(".tsv") else ",")
    frame = frame.drop(columns="id", errors="ignore")
    return frame.fillna(dict.fromkeys(TEXT.intersection(frame), ""))


def features(frame):
    from sklearn.compose import make_column_transformer
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    numbers = [name for name in frame.select_dtypes("number") if name != "y"]
    labels = [name for name in frame if name not in {*TEXT, *numbers, "y"}]
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, max_features=200_000, dtype=np.float32)
    return make_column_transformer(
        *((words, name) for name in frame if name in TEXT),
        (OneHotEncoder(handle_unknown="ignore"), labels),
        (make_pipeline(SimpleImputer(), StandardScaler()), numbers),
    )


def linear(frame):
    from sklearn.linear_model import LogisticRegression, Ridge

    return Ridge(3.0) if pd.api.types.is_numeric_dtype(frame.y) else LogisticRegression()


def three_families(frame):
    from sklearn.ensemble import HistGradientBoostingRegressor, VotingRegressor

    trees = HistGradientBoostingRegressor()
    return VotingRegressor([("ridge", linear(frame)), ("net", net(frame)), ("trees", trees)])


def other_linear(frame):
    from sklearn.ensemble import VotingRegressor
    from sklearn.linear_model import SGDRegressor
    from sklearn.svm import LinearSVR

    return VotingRegressor([("svr", LinearSVR(C=1 / 6)), ("sgd", SGDRegressor(alpha=1e-7))])


def elastic_net(frame):
    from sklearn.linear_model import ElasticNet

    return ElasticNet(alpha=0.001)


def classifiers(frame):
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.ensemble import VotingClassifier
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.svm import LinearSVC

    svm = CalibratedClassifierCV(LinearSVC(C=1 / 6), cv=2)
    return VotingClassifier([("svm", svm), ("bayes", MultinomialNB())], voting="soft")


def net(frame):
    from sklearn.neural_network import MLPRegressor

    return MLPRegressor(hidden_layer_sizes=(128, 32), batch_size=2_048, max_iter=2)


def forests(frame):
    from sklearn import ensemble
    from sklearn.tree import DecisionTreeRegressor

    shallow = {"max_depth": 8, "min_samples_leaf": 3}
    models = [
        ensemble.RandomForestRegressor(30, max_features=0.3, n_jobs=-1, **shallow),
        ensemble.BaggingRegressor(DecisionTreeRegressor(**shallow), 10, n_jobs=-1),
        DecisionTreeRegressor(**shallow),
        ensemble.GradientBoostingRegressor(n_estimators=30),
        ensemble.AdaBoostRegressor(n_estimators=10),
    ]
    return ensemble.VotingRegressor([(type(each).__name__, each) for each in models])


def train(data, model="linear"):
    import joblib
    from sklearn.pipeline import make_pipeline

    frame = read(data)
    pipeline = make_pipeline(features(frame), globals()[model](frame))
    joblib.dump(pipeline.fit(frame.drop(columns="y"), frame.y), MODEL)
    _write(pipeline.predict(read(TEST)))


def encoded_trees(data):
    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import TargetEncoder

    frame = read(data)
    encode = make_column_transformer((TargetEncoder(), ["seller", "city"]), remainder="passthrough")
    pipeline = make_pipeline(encode, HistGradientBoostingRegressor(early_stopping=False))
    _write(pipeline.fit(frame.drop(columns="y"), frame.y).predict(read(TEST)))


def predict(data):
    import joblib

    _write(joblib.load(MODEL).predict(read(data)))


def evaluate(data):
    import joblib

    frame = read(data)
    errors = (joblib.load(MODEL).predict(frame) - frame.y) ** 2
    print(errors.mean() ** 0.5, errors.groupby(frame.category_name).mean() ** 0.5)


def explain(data):
    """Predict again without each word and each other field, and keep each row's ten largest."""
    import joblib

    model, frame, variants = joblib.load(MODEL), read(data).drop(columns="y"), []
    for number, row in enumerate(frame.to_dict("records")):
        for name, cell in row.items():
            words = cell.split() if name in TEXT else [cell]
            for word in set(words):
                rest = " ".join(w for w in words if w != word) if name in TEXT else float("nan")
                variants.append(row | {name: rest, "row": number, "without": word})
    variants = pd.DataFrame(variants)
    variants["effect"] = model.predict(frame)[variants.row] - model.predict(variants)
    largest = variants.sort_values("effect", key=abs).groupby("row").tail(10)
    largest[["row", "without", "effect"]].to_csv("explained.csv")


def describe(data):
    frame = read(data)
    print(frame.dtypes, frame.nunique(), frame.isna().mean())


def profile(data):
    """The figures alone, with no charts."""
    from sklearn.feature_extraction.text import CountVectorizer

    frame = read(data)
    parts = [frame.describe(), frame.isna().mean().to_frame()]
    for name in frame.columns.drop("y"):
        groups = frame[name]
        if name in TEXT:
            sample = groups.sample(min(len(frame), 40_000))
            counts = (words := CountVectorizer(binary=True)).fit_transform(sample).sum(axis=0).A1
            parts.append(pd.Series(counts, words.get_feature_names_out()).nlargest(15).to_frame())
            groups = groups.str.len()
        if pd.api.types.is_numeric_dtype(groups):
            groups = pd.qcut(groups, 20, duplicates="drop")
        by_value = frame.y.groupby(groups, observed=True).agg(["size", "mean", "median", "max"])
        parts.append(by_value.nlargest(20, "size"))
    Path("profile.html").write_text("".join(part.to_html() for part in parts))


def tune(data):
    from sklearn.model_selection import GridSearchCV, ShuffleSplit

    frame = read(data)
    grid = {"alpha": [0.03, 0.1, 0.3, 1, 3, 10, 30, 100]}
    search = GridSearchCV(linear(frame), grid, cv=ShuffleSplit(1, test_size=0.2), n_jobs=-1)
    print(search.fit(features(frame).fit_transform(frame), frame.y).best_params_)


def blend(*runs):
    """Weights for stored held-out predictions, their score, and a copy of each model."""
    import shutil

    from sklearn.linear_model import LinearRegression
    from sklearn.model_selection import cross_val_score

    held = {run: pd.read_parquet(f"{run}/predictions/blend").set_index("row") for run in runs}
    x = pd.DataFrame({run: each.prediction for run, each in held.items()})
    y, weights = held[runs[0]].target.reindex(x.index), LinearRegression(positive=True)
    print(cross_val_score(weights, x, y, cv=10).mean(), weights.fit(x, y).coef_)
    for run in runs:
        shutil.copytree(f"{run}/model", f"blended/{run}")


def export():
    import joblib

    joblib.dump(joblib.load(MODEL), "exported.joblib")


def tfidf(data):
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, max_features=200_000)
    print(vectorizer.fit_transform(read(data).description).shape)


def _write(predictions):
    pd.DataFrame({"y": predictions}).to_csv(PREDICTED, index=False)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
