"""Models and presets for a table's size and make-up."""

from collections.abc import Iterable, Mapping
from typing import Any

from shardfit.inference.features import FeaturePlan

Tables = dict[str, dict[str, Any]]

_ROWS_FOR_NETS = 10_000
_WIDEST_LASSO = 2_500
# Boosting grows a tree for each class, on a column for each class of the model below it.
_MOST_CLASSES_TO_STACK = 10
# On text, a logistic regression of more classes takes many times a net's time, and predicts worse.
_MOST_CLASSES_FOR_LOGISTIC = 50
_MANY_NUMBERS = 150
_MOST_NUMBERS_TO_SORT = 150_000  # cells: beyond, exact splits are much slower than binned ones
_ROWS_SHOWN_TO_A_NET = 8_000  # at least, over all its epochs
_SHARED = {"labels": 0.5, "numbers": 0.15, "amounts": 0.15, "photos": 0.05}
_DENSE = "numbers", "amounts", "photos"


def choose_models(features: FeaturePlan, classes: int | None, rows: int) -> tuple[Tables, Tables]:
    """The recipe's `models` and `presets`. `classes` is None for a number."""
    plan = _Plan(features.features, classes, rows)
    if plan.has_many_classes and "title" in features.features:
        balanced, more = plan.for_text_of_many_classes()
    elif rows >= _ROWS_FOR_NETS:
        balanced, more = plan.for_many_rows()
    elif "title" in features.features:
        balanced, more = plan.for_little_text()
    else:
        balanced, more = plan.for_few_rows(features.most_width)
    best: dict[str, Any] = {"models": [plan.first, *balanced, *more]}
    if rows >= 50_000:  # with fewer, every row is trained on in some fold anyway
        best["refit"] = True
    presets = {"fast": {"models": [plan.first]}, "balanced": {"models": [plan.first, *balanced]}}
    return plan.models, presets | {"best": best}


class _Plan:
    """Each `for_` method adds models, and names those that `balanced` and `best` add to `first`."""

    def __init__(self, features: Mapping[str, Any], classes: int | None, rows: int) -> None:
        self._features, self._rows, self._is_regression = features, rows, classes is None
        self._can_encode = classes is None or classes <= 2
        self.models: Tables = {}
        self._classes = classes or 0
        self.has_many_classes = self._classes > _MOST_CLASSES_TO_STACK
        self.first = self.linear = "ridge" if self._is_regression else "logistic"
        # One text alone has no `text` view, and one that is short has no `opening`.
        self._text = "text" if "text" in features else "stems"
        self._opening = "opening" if "opening" in features else "title"

    def for_many_rows(self) -> tuple[list[str], list[str]]:
        # Passes over text are dear, and the last of them gain little.
        rough = {"tolerance": 0.01} if "title" in self._features else {}
        self._add_linear(**rough, parts=not self.has_many_classes)
        views = [
            {"title": 0.6, self._text: 1.7, "spelling": 0.7},
            {self._opening: 0.8, "stems": 1.0, "spelling": 0.6},
            {"title": 0.25, self._text: 0.15, "spelling": 0.12},
            {"title": 0.6, self._opening: 0.6, "stems": 1.0},
        ]
        inputs_by_net: list[dict[str, Any]] = [{"inputs": self._known(v | _SHARED)} for v in views]
        first, *variants = inputs_by_net
        nets: dict[str, Any] = {"kind": "net", **first}
        if "title" in self._features:
            variants[1]["binary"] = list(views[2])
            nets["variants"] = variants
        self.models["nets"] = nets
        self.models["more_nets"] = nets | {"members": 8, "hidden": [128, 64]}
        inputs, boosting = self._add_encodings(), dict[str, Any]()
        longer = {"rounds": 400, "rate": 0.04, "column_share": 0.3}
        if self.has_many_classes:
            nets["hidden"] = self.models["more_nets"]["hidden"] = [self._net_width]
            inputs = list(self._known(_SHARED))
            boosting = {"depth": 5, "min_leaf_rows": 1, "column_share": 0.6}
            longer["min_leaf_rows"] = 1
        elif self._count_columns(_DENSE) > _MANY_NUMBERS:
            boosting = {"depth": 5, "rate": 0.2, "column_share": 0.6}
        elif "title" not in self._features:
            boosting = {"rounds": 300, "column_share": 0.6}
        self._add("trees", "trees", inputs, **boosting)
        self._add("more_trees", "trees", inputs, **longer)
        return ["nets", "trees"], ["more_nets", "more_trees"]

    def for_text_of_many_classes(self) -> tuple[list[str], list[str]]:
        self._add_linear(alpha=0.05, tolerance=0.01)
        epochs = min(40, max(2, round(_ROWS_SHOWN_TO_A_NET / self._rows)))
        shape = {"hidden": [self._net_width], "epochs": epochs}
        views = [
            {"stems": 1.7, "spelling": 1.5},
            {self._opening: 1.5, "stems": 1.7},
            {self._text: 2.0, "title": 1.0},
        ]
        first, *others = (self._known(view | _SHARED) for view in views)
        variants = [{"inputs": inputs} for inputs in others]
        for name, members in {"nets": 3, "more_nets": 6}.items():
            self._add(name, "net", first, **shape, members=members, variants=variants)
        if self._classes <= _MOST_CLASSES_FOR_LOGISTIC:
            return ["nets"], ["more_nets"]
        self.first = "net"
        self._add("net", "net", self._known({"stems": 2.5} | _SHARED), **shape, members=1)
        return ["nets"], ["more_nets", self.linear]

    def for_little_text(self) -> tuple[list[str], list[str]]:
        self._add_linear()
        # How much of the target is noise isn't known yet, so the blend chooses the penalty.
        self.models["cautious"] = self.models[self.linear] | {
            "alpha": 15.0 if self._is_regression else 3.0
        }
        inputs = self._add_encodings()
        self._add("trees", "trees", inputs, depth=4, rate=0.05, min_leaf_rows=self._leaf_rows(30))
        self._add("forest", "forest", inputs, min_leaf_rows=self._leaf_rows(10))
        return ["cautious", "trees"], ["forest"]

    def for_few_rows(self, width: int) -> tuple[list[str], list[str]]:
        scales = self._known({"numbers": 0.4, "amounts": 0.4, "photos": 0.06, "labels": 0.8})
        inputs, others = list(scales), []
        boosting = {"depth": 4, "min_leaf_rows": self._leaf_rows(8)}
        columns = self._count_columns(inputs)
        boosting_share = 0.12 if columns > 40 else 0.5
        if self._is_regression:
            self._add("ridge", "ridge", scales, alpha=min(10.0, max(1.0, columns / 8)))
            self._add("svr", "svr", scales, alpha=min(20.0, max(2.0, columns / 4)))
            if self._rows * self._count_columns(_DENSE) > _MOST_NUMBERS_TO_SORT:
                own = {"rounds": 150, "rate": 0.08, "column_share": 0.3, "bins": 32}
                self._add("boosting", "trees", inputs, **boosting, **own)
            else:
                own = {"trees": 400, "rate": 0.03, "column_share": boosting_share}
                self._add("boosting", "gradient_boosting", inputs, **boosting, **own, loss="huber")
            others = ["svr", "boosting"]
            if width <= _WIDEST_LASSO:
                self._add("lasso", "elastic_net", scales, alpha=0.0012, l1_share=1.0)
                others.append("lasso")
        else:
            self._add("logistic", "logistic", scales)
            self._add("trees", "trees", inputs, depth=4, min_leaf_rows=1, column_share=0.6)
            others = ["trees"]
        self._add("forest", "forest", inputs)
        return others, ["forest"]

    def _add_linear(self, **settings: Any) -> None:
        scales = {
            "title": 0.7,
            self._text: 1.3,
            "title_by_kind": 0.5,
            "labels": 0.4,
            "crosses": 0.4,
            "keys": 1.0,
        }
        scales |= {"numbers": 0.2, "amounts": 0.2, "photos": 0.05}
        self._add(self.linear, self.linear, self._known(scales), **settings)

    def _add_encodings(self) -> list[str]:
        """What trees read: narrow summaries of the wide views, and the numbers."""
        inputs = [self.linear]
        for name, kind, views in [
            ("label_encodings", "category_encoding", ["labels", "crosses", "keys"]),
            ("term_encodings", "term_encoding", ["title", "text", "stems", "title_by_kind"]),
        ]:
            if self._can_encode and (known := [v for v in views if v in self._features]):
                self._add(name, kind, known)
                inputs.append(name)
        return inputs + [name for name in _DENSE if name in self._features]

    def _add(self, name: str, kind: str, inputs: Any, **settings: Any) -> None:
        self.models[name] = {"kind": kind, "inputs": inputs, **settings}

    def _known(self, scales: Mapping[str, float]) -> dict[str, float]:
        return {name: scale for name, scale in scales.items() if name in self._features}

    @property
    def _net_width(self) -> int:
        """Of a net's one layer: a narrower one, or a second, could not keep the classes apart."""
        return 128 if self._classes <= 64 else 256

    def _count_columns(self, names: Iterable[str]) -> int:
        return sum(len(self._features[name]["columns"]) for name in names if name in self._features)

    def _leaf_rows(self, most: int) -> int:
        return min(most, max(1, self._rows // 40))
