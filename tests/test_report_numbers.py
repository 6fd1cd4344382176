"""Every number in a report, worked out again from the rows with plain pandas.

Each sentence is struck out of the page once its numbers agree. No digit may be left.
"""

import html
import operator
import re
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.frozen import FrozenEstimator

from skclue import write_report
from skclue._display import CAUSES
from skclue.explain import details_of, model_of

from .helpers import quick_explainer, quick_imputer
from .inspection.formulas import Classifier, Regressor, normals

pytestmark = pytest.mark.slow

LEVELS = 0.3, 0.5, 0.7, 0.8, 0.9, 0.95
NUMBER = r"-?\d(?:[\d,]*\d)?(?:\.\d+)?(?:e-?\d+)?%?"
TEST = r"(\w+) is (?:(at most|above) )?(-?[\w.]*\w)"
WHERE = r"(\w+ is (?:at most |above )?-?[\w.]*\w(?: and \w+ is (?:at most |above )?-?[\w.]*\w)?)"  # noqa: E501


def value_of(shown):
    return float(shown.rstrip("%").replace(",", "")) / (100 if "%" in shown else 1)


def agrees(shown, value):
    """Tell whether a number is the value, to the digits that it shows."""
    digits = shown.rstrip("%")
    unit = 10.0 ** -len(digits.partition(".")[2]) / (100 if "%" in shown else 1)
    return abs(value_of(shown) - value) <= unit * 0.5001


def plain(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


class Text:
    def __init__(self, markup):
        self.left = plain(markup)

    def take(self, pattern):
        """Strike out all that matches, and return it. ``#`` is a number."""
        pattern = re.compile(pattern.replace("#", f"({NUMBER})"))
        found = [match.groups() for match in pattern.finditer(self.left)]
        self.left = pattern.sub("|", self.left)
        return found

    def check(self, pattern, *values):
        for shown in self.take(pattern):
            assert all(map(agrees, shown, values)), (pattern, shown, values)
            assert len(shown) == len(values)

    def finish(self):
        assert not re.findall(r".{0,60}\d.{0,30}", self.left)


class Three(Classifier):
    def fit(self, X, y=None):
        self.classes_ = np.array(["bus", "car", "train"])
        return self

    def predict_proba(self, X):
        odds = np.exp(np.column_stack([0 * X.a, 2 * X.a, 2 * X.b.fillna(0)]))
        return odds / odds.sum(axis=1, keepdims=True)


def logit(X):
    return 1.5 * X.a + 2 * X.b.fillna(0) + 2 * (X.shop == "north") - 1


def spread(X):
    return 0.3 + np.exp(0.7 * X.b.fillna(0))


def amount(X):
    return np.exp(1 + X.a / 2)


def drawn(model, X, rng):
    passed = model.fit(X).predict_proba(X).cumsum(axis=1) < rng.random((len(X), 1))
    return model.classes_[passed.sum(axis=1)]


#: The model, the true one if that differs, and the explainer's settings.
CASES = {
    "honest": (Classifier(logit), None, {}),
    "belied": (Classifier(logit), Classifier(lambda X: logit(X) - 4 * X.a), {}),
    "rare": (Classifier(lambda X: logit(X) + 3), None, {}),
    "shifted": (Classifier(lambda X: logit(X) + 1.5), Classifier(logit), {}),
    "costs": (
        Classifier(lambda X: logit(X) - 2),
        None,
        {"error_costs": {"no": 1, "yes": 4}},
    ),
    "three": (Three(None), None, {}),
    "noisy": (Regressor(lambda X: 3 * X.a, spread), None, {}),
    "amounts": (Regressor(amount, lambda X: amount(X) * (1 + (X.c > 1)) / 5), None, {}),
}


class Facts:
    """A table, its report, and the figures of each row."""

    def __init__(self, name, folder):
        model, truth, settings = CASES[name]
        rng = np.random.default_rng(seed := list(CASES).index(name))
        X = normals(2400, seed=seed).round(2)
        X["shop"] = rng.choice(["north", "south", "web"], len(X))
        self.is_classifier = isinstance(model, Classifier)
        if self.is_classifier:
            y = drawn(truth or model, X, rng)
        else:
            y = rng.normal(model.mean(X), model.noise(X) * (1 + (X.shop == "web")))
        X["b"] = X["b"].mask(rng.random(len(X)) < 0.1)
        X.index = 5000 + 2 * X.index
        y = pd.Series(y, X.index, name="target")
        self.train, self.X, self.y = X[:400], X[400:], y[400:]
        self.model, self.has_costs = model.fit(X), bool(settings)
        self.explainer = explainer = quick_explainer(
            FrozenEstimator(model), quick_imputer(n_steps=60), **settings
        ).fit(self.train, y[:400])
        self.rows = self.judge(self.X, self.y)
        self.e = explainer.explain(self.X, top=60).with_outcomes(self.X, self.y)
        # The report has to find the outcomes for itself.
        write_report(
            path := folder / "report.html",
            explainer.explain(self.X, top=60),
            explainer=explainer,
            X=self.X,
            y=self.y,
            by=["shop", "b"],
        )
        self.page = path.read_text("utf-8").split("</style>")[1]

    def predict(self, X):
        """Ask the model itself."""
        if not self.is_classifier:
            mean, std = (
                self.model.predict(X),
                self.explainer.predict_uncertainty(X).total,
            )
            low, high = model_of(self.explainer).intervals(X, 0.9).T
            columns = {"decision": mean, "doubt": std, "low": low, "high": high}
            return pd.DataFrame(columns, X.index)
        p = pd.DataFrame(self.model.predict_proba(X), X.index, self.model.classes_)
        if self.has_costs:
            costs = pd.DataFrame({"no": 4 * p["yes"], "yes": p["no"]})
            return p.assign(decision=costs.idxmin(axis=1), doubt=costs.min(axis=1))
        return p.assign(decision=p.idxmax(axis=1), doubt=stats.entropy(p, axis=1))

    def judge(self, X, y):
        rows = self.predict(X)
        if not self.is_classifier:
            miss = (rows["decision"] - y).abs()
            is_outside = ~y.between(rows["low"], rows["high"])
            return rows.assign(miss=miss, loss=miss**2, error=is_outside, expected=0.1)
        is_wrong, p = rows["decision"] != y, rows[self.model.classes_]
        return rows.assign(
            error=is_wrong,
            loss=is_wrong * np.where(self.has_costs & (y == "yes"), 4, 1),
            expected=[1 - p.loc[label, k] for label, k in rows["decision"].items()],
            sure=p.max(axis=1),
            is_likeliest=p.idxmax(axis=1) == y,
        )

    def where(self, words):
        masks = []
        for name, test, value in re.findall(TEST, words):
            cells = self.X[name]
            if test:
                masks += [(cells.gt if test == "above" else cells.le)(float(value))]
            else:
                states = {"missing": cells.isna(), "known": cells.notna()}
                masks += [states.get(value, cells == value)]
        return reduce(operator.and_, masks)


def check_causes(text, f):
    diagnosis, n = f.e.diagnosis, len(f.e)
    assert {*diagnosis.index} == {*f.rows["doubt"].nlargest(n).index}
    text.check("They are # of all the rows", n / len(f.X))
    text.check("For #, it found none", (f.e.status != "explained").sum())
    for cause, own in diagnosis.groupby("cause"):
        name, meaning, _ = map(re.escape, CAUSES[cause])
        text.check(f"{name}: #", len(own))
        [(rests, size, share)] = text.take(
            rf"{name}\. {meaning} (?:Rests on: (.*?\))\. )?# \(#\)"
        )
        assert agrees(size, len(own))
        assert agrees(share, len(own) / n)
        counts = own["columns"].explode().value_counts()
        shown = re.findall(r"(\w+) \(in (\d+)\)", rests or "")
        assert [int(k) for _, k in shown] == [counts[column] for column, _ in shown]
        assert [int(k) for _, k in shown] == counts[counts >= len(own) / 10].tolist()[
            :3
        ]

    n_belied = details_of(f.e).outcomes["contradicts"].sum()
    n_compared = f.e.outcomes["n_before"].count()
    text.check("contradict the model for #", n_belied)
    text.check("In # of those, what happened", n_belied)
    text.check("For # of the # most uncertain rows, there are", n_compared, n)
    text.check("For # of the rows, there are", n_compared)
    if not f.is_classifier:
        text.check("account, # of the doubt", 0)


def tenths(claim, event):
    frame = pd.DataFrame({"claim": claim, "event": event}, dtype=float)
    return frame.groupby(pd.qcut(claim.rank(), 10, labels=False)).mean()


def check_trust(text, f):
    rows, y = f.rows, f.y
    if not f.is_classifier:
        text.check("off by # on average", rows["miss"].mean())
        text.check("would be off by #", (y - y.median()).abs().mean())
        text.check("should hold the true value #", 0.9)
        text.check("Those ranges held it #", 1 - rows["error"].mean())
        text.check("Its # ranges hold the true value #", 0.9, 1 - rows["error"].mean())
        return
    text.check("It is right # of the time", 1 - rows["error"].mean())
    text.check("answer would be right #", y.value_counts(normalize=True).max())
    text.check("claims to be # sure", rows["sure"].mean())
    text.check("claims #, and achieves #", *rows[["sure", "is_likeliest"]].mean())
    claims = {"its answer": (rows["sure"], rows["is_likeliest"])}
    for k in f.model.classes_:
        is_k, is_flagged, claims[k] = y == k, rows["decision"] == k, (rows[k], y == k)
        text.check(
            rf"catches # of the # rows where target is {k}, with # false alarms?\.",
            *map(sum, [is_k & is_flagged, is_k, is_flagged & ~is_k]),
        )
        text.check(f"for {k} average #, [a-z ]+ #", rows[k].mean(), is_k.mean())
        if f"where target is {k}, with" in plain(f.page):
            text.check("for that run from # to #", rows[k].min(), rows[k].max())
    for k, (claim, event) in claims.items():
        points = tenths(claim, event)
        worst = points.loc[points.eval("abs(claim - event)").idxmax()]
        text.check(f"gives {k} a chance of about #, that is so in #", *worst)
    if f.has_costs:
        cost, alike = (
            rows["loss"].mean(),
            min(4 * y.eq("yes").mean(), y.eq("no").mean()),
        )
        text.check("(?:probability|threshold) of #", 0.2)
        text.check("cost # less than", 1 - cost / alike)
        text.check("cost # on average", cost)
        text.check("would cost # at best", alike)


def check_segments(text, f):
    rows = f.rows
    # What is usual at a prediction is a fitted curve, and here a straight line.
    is_level = "the usual for their size" in text.left
    sized = rows["doubt"] / rows["decision"] if is_level else rows["doubt"]

    def compare(pattern, figures):
        for words, *shown in text.take(pattern):
            own = f.where(words)
            values = {
                "n": own.sum(),
                **rows[own][["error", "expected"]].mean(),
                "rest": rows["error"][~own].mean(),
                "times": rows["doubt"][own].mean() / rows["doubt"].mean(),
                "sized": sized[own].mean() / sized.mean(),
            }
            for number, key in zip(shown, figures.split(), strict=True):
                is_near = abs(value_of(number) - values[key]) < 0.1
                is_right = agrees(number, values[key])
                assert is_right or (is_level and key == "sized" and is_near), words

    compare(rf"where {WHERE}\. In those # rows \D+#\D+expects #", "n error expected")
    compare(rf"least sure where {WHERE}\. Those # rows are # times", "n sized")
    compare(f"{WHERE} # # # \u00d7#", "n error expected times")
    compare(f"{WHERE} # # # #", "n error expected rest")
    compare(f"{WHERE} # \u00d7#", "n sized")


def check_review(text, f):
    rows, n = f.rows, len(f.rows)
    is_wrong = rows["error"]
    if not f.is_classifier:
        tolerance = float(f"{np.sqrt((rows['doubt'] ** 2).mean()):.2g}")
        text.check("[Oo]ff by more than #", tolerance)
        is_wrong = rows["miss"] > tolerance

    def reviewed(threshold):
        return rows["doubt"] >= value_of(threshold)

    def caught(mask):
        return rows["loss"][mask].sum() / rows["loss"].sum()

    def most(count):
        return rows["doubt"].rank(method="min", ascending=False) <= count

    text.check("With # confidence", 0.95)
    if f.is_classifier:
        text.check("a pure guess is #", np.log(f.y.nunique()))
    text.check("against # of all", is_wrong.mean())
    text.check("In all, # are", is_wrong.mean())
    head, _, shares = text.left.partition(" in the rest ")
    lines, _, tail = shares.partition("Rows that are equally")
    text.left = head + tail
    for share, count, found, rest in np.reshape(lines.split(), (-1, 4)):
        mask = most(value_of(count))
        assert agrees(count, mask.sum())
        assert agrees(share, mask.mean())
        assert agrees(found, caught(mask))
        assert agrees(
            rest, rows["loss"][~mask].mean() ** (1 if f.is_classifier else 0.5)
        )
    text.check("The most uncertain # hold #", 0.2, caught(most(n // 5)))

    promises = {}
    for limit, threshold, passed, error in text.take("# # # #"):
        passes, promises[threshold] = ~reviewed(threshold), value_of(limit)
        assert agrees(passed, passes.mean())
        assert agrees(error, is_wrong[passes].mean())
        # The guarantee needs at least this much.
        test = stats.binomtest(
            is_wrong[passes].sum(), passes.sum(), value_of(limit), "less"
        )
        assert test.pvalue <= 0.05
    for (threshold,) in text.take("(?:uncertainty|cost) of # or more"):
        mask = reviewed(threshold)
        text.check("here # of them", mask.mean())
        text.check("The # to (?=review include)", mask.mean())
        text.check("They hold #", caught(mask))
        text.check("# of the (?:rows can go through|work)", 1 - mask.mean())
        text.check("at most # of", promises[threshold])
        text.check("Here # were", is_wrong[~mask].mean())
        n_both = mask[f.e.diagnosis.index].sum()
        assert len(text.take(f"review include (?:{n_both} of )?the 60 most")) >= 1
        assert ("the others can go through" in text.left) == (n_both < 60)
        if "yes" in rows:
            text.check("is yes run from # to #", *rows["yes"][mask].agg(["min", "max"]))


def check_group(markup, f):
    """Find the group from its heading, and return how many rows that is true of."""
    heading, body = re.match(r"(?s)\s*<h3>Surer with (.*?)</h3>(.*)", markup).groups()
    heading, text, e = html.unescape(heading), Text(body), f.e
    old, new = e.original, e.counterfactuals
    moves = {f"higher {c}": new[c] > old[c] for c in "abc"}
    moves |= {f"lower {c}": new[c] < old[c] for c in "abc"}
    for level in old["shop"].unique():
        moves[f'shop "{level}"'] = new["shop"].eq(level) & old["shop"].ne(level)
        moves[f'in place of "{level}"'] = old["shop"].eq(level) & new["shop"].ne(level)
    named = {words: mask for words, mask in moves.items() if words in heading}
    main = e.to_frame().sort_values("share").groupby("row")["feature"].last()
    has_cause = e.diagnosis["cause"].ne("none")
    [(size, total)] = text.take("This group has # of the # rows")
    assert agrees(total, len(e))
    candidates = [
        mask & has_cause & main.reindex(old.index).eq(column)
        for words, mask in named.items()
        for column in [words.split()[0 if "shop" in words else -1]]
    ]
    own = next(mask for mask in candidates if agrees(size, mask.sum()))
    n_true = reduce(operator.and_, named.values(), own).sum()
    assert ("whole heading" in text.left) == (n_true < own.sum())
    text.check("is true of #", n_true)
    for cause, count in e.diagnosis["cause"][own].value_counts().items():
        text.check(f"{re.escape(CAUSES[cause].name)}: #", count)
    before, after = (f.predict(X[own]).mean(numeric_only=True) for X in (old, new))
    text.check("leave # less", 1 - after["doubt"] / before["doubt"])
    shown = "yes" if "yes" in before else "decision"
    text.check("from # to #", before.get(shown), after.get(shown))
    text.finish()
    return n_true


@pytest.fixture(scope="module", params=list(CASES))
def facts(request, tmp_path_factory):
    return Facts(request.param, tmp_path_factory.mktemp(request.param))


CARD = r'(?s)<(?:article|details) class="card">(.*?)</article>'
GROUP = r'(?s)<article class="group">(.*?)(?=<details class="card">)'


def test_the_numbers_outside_the_cards(facts):
    sizes = [check_group(group, facts) for group in re.findall(GROUP, facts.page)]
    markup = re.sub(CARD, "", re.sub(GROUP, "", facts.page))
    text = Text(re.sub("(?s)<svg.*?</svg>", "", markup))
    text.check("from # columns", 4)
    text.check("learnt from # rows", len(facts.train))
    text.check("its predictions for # rows", len(facts.X))
    text.check("be surer of # of the # rows", *sizes[:1], len(facts.e))
    for check in (check_causes, check_trust, check_segments, check_review):
        check(text, facts)
    text.check("the # most uncertain rows", len(facts.e))
    # These are the same on every page.
    text.take("50 is typical, and 2 or 98|from 0%, for certainty, to 100%|, 2019")
    text.finish()


def test_the_charts(facts):
    def dots(svg):
        top = value_of(re.findall(r">(\d+%)<", svg)[-1])
        points = re.search('points="(.*?) "', svg)[1].replace(",", " ").split()
        return top * (np.array(points, float).reshape(-1, 2) - [58, 210]) / [272, -200]

    calibration, curve = map(dots, re.findall("(?s)<svg.*?</svg>", facts.page))
    rows, y = facts.rows, facts.y
    ranked = rows.sort_values("doubt", ascending=False)
    found = ranked.groupby("doubt")["loss"].transform("mean").cumsum()
    expected = [0, *found.iloc[19::20] / found.max()]
    np.testing.assert_allclose(curve[:, 1], expected, atol=0.005)
    if not facts.is_classifier:
        ends = (model_of(facts.explainer).intervals(facts.X, p).T for p in LEVELS)
        expected = np.column_stack([LEVELS, [y.between(*e).mean() for e in ends]])
    elif k := re.search(r"a similar chance that target is (\w+)", facts.page):
        expected = tenths(rows[k[1]], y == k[1])
    else:
        expected = tenths(rows["sure"], rows["is_likeliest"])
    np.testing.assert_allclose(calibration, expected, atol=0.001)


def percentile(known, value):
    known = known.dropna()
    return 100 * ((known < value).mean() + (known == value).mean() / 2)


def check_table(markup, f, e, states):
    """Check a card's table, given the row and the model's figures before and after."""
    train = f.train.join(f.predict(f.train))
    shares = e.to_frame().set_index("feature")["share"]
    for label, cells in re.findall(
        r'(?s)<th scope="row".*?>(.*?)</th>(.*?)</tr>', markup
    ):
        key = label.removeprefix("Probability of ")
        key = {"Prediction": "decision", "Decision": "decision"}.get(key, key)
        key = key if key in train else "doubt"
        unit = np.log(f.y.nunique()) if "a guess is 100%" in label else 1
        pattern, values = [], []
        for value in (state[key] for state in states):
            if isinstance(value, str):
                pattern += [value]
            else:
                pattern += [r"# \(#\)"]
                values += [value / unit, percentile(train[key], value)]
        if key in shares:
            pattern, values = [*pattern, "#"], [*values, shares[key]]
        text = Text(cells)
        text.check(" ".join(pattern), *values)
        assert text.left == "|"


def check_card(markup, f, e):
    """Whatever a card's words, each number in them must be a fact about its row."""
    tables = e.original, e.counterfactuals
    old, new = states = [X.join(f.predict(X)).iloc[0] for X in tables]
    check_table(markup, f, e, states)
    known = [old.name, *(v for s in states for v in s if not isinstance(v, str))]
    known += [0.2] * f.has_costs
    if not f.is_classifier:
        known += [0.9, 1 - (new.high - new.low) / (old.high - old.low)]
    if e.outcomes is not None and e.outcomes.notna().all(axis=None):
        doubts = []
        for rule in e.outcomes[["rule_before", "rule_after"]].iloc[0]:
            own = f.X.query(rule).index
            known += [len(own), *map(value_of, re.findall(NUMBER, rule))]
            if f.is_classifier:
                known += [f.y[own].eq(k).mean() for k in f.model.classes_]
                known += f.rows.loc[own, f.model.classes_].mean().tolist()
            else:
                known += [f.rows["miss"][own].mean(), 1 - f.rows["error"][own].mean()]
            doubts += [f.rows["doubt"][own].mean()]
        known += [1 - doubts[1] / doubts[0]] * (not f.is_classifier)
    words = plain(re.sub("(?s)<table>.*?</table>", "", markup))
    for shown in re.findall(NUMBER, words):
        assert any(agrees(shown, value) for value in known), (shown, words)


def test_the_numbers_in_the_cards(facts):
    cards = re.findall(CARD, facts.page)
    assert len(cards) >= 10
    for card in cards:
        label = int(re.search(r"Row (\d+)", card)[1])
        card, _, whole = card.partition("The whole row")
        card, *sides = card.split('<div class="side">')
        check_card(card, facts, facts.e[facts.e.original.index == label])
        if sides:
            both = facts.explainer.explain(facts.X.loc[[label]], both_sides=True)
            for side, e in zip(sides, both.sides, strict=True):
                check_card(side, facts, e)
        row = facts.X.loc[label].fillna("missing")
        for column, cell in re.findall("<dt>(.*?)</dt><dd>(.*?)</dd>", whole):
            assert cell == row[column] or float(cell) == row[column]
