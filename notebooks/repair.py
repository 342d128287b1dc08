# ---
# jupyter:
#   jupytext:
#     formats: ipynb,py:percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Repair your classifier
#
# [The audit](audit.ipynb) says that a classifier leans on a few directions, and you can see that
# they hold a shortcut. What now? The cost of a shortcut falls on the rows that go against it, such
# as waterbirds photographed on land, so the number to watch is the accuracy of the **worst group**.
#
# On Waterbirds, a plain head gets {glue:text}`plain_worst`% of its worst group right, and
# [OrthoP](orthop.ipynb) {glue:text}`orthop_worst`%. `ldsb.RobustClassifier` gets
# {glue:text}`repair_worst`% from the same features, without being told the groups. It pays in
# average accuracy, which goes from {glue:text}`plain_average`% to {glue:text}`repair_average`%.
# On a shortcut that we plant in photographs, the same settings take the worst group from
# {glue:text}`trucks_plain`% to {glue:text}`trucks_repair`%.

# %% tags=["parameters", "hide-input"]
backbone = "timm/resnet50.a1_in1k"  # a timm model's name, or a file of weights
seeds = [0, 1, 2]
steps = 20_000  # of the heads on Waterbirds
device = None  # cpu, cuda or auto; naming one computes the studies again
recompute = False  # compute the studies even if the book has them stored

# %% tags=["hide-input"]
import functools
import warnings

import ldsb_lib as ldsb
import numpy as np
import pandas as pd
import torch
from ldsb_lib import report
from ldsb_lib.data.planted import load_grey_trucks
from ldsb_lib.data.tasks import miniature_task
from sklearn import datasets
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

chapter = report.Chapter(
    "repair",
    backbone=backbone,
    seeds=seeds,
    steps=steps,
    device=device,
    recompute=recompute,
)

# %% [markdown]
# ## Use it
#
# It is a scikit-learn classifier, for two classes or many. To try it, give each of scikit-learn's
# handwritten digits a stamp: one of ten extra pixels is lit. In training the stamp nearly always
# names the digit. In testing it is drawn at random.

# %%
pixels, digit = datasets.load_digits(return_X_y=True)
random = np.random.default_rng(0)
train = np.arange(len(digit)) % 4 > 0
honest = train & (random.random(len(digit)) < 0.95)
stamp = np.where(honest, digit, random.integers(10, size=len(digit)))
stamped = np.hstack([pixels, 32 * np.eye(10)[stamp]])

model = ldsb.RobustClassifier(random_state=0).fit(stamped[train], digit[train])
repaired = model.score(stamped[~train], digit[~train])

# %% tags=["hide-input"]
plain = make_pipeline(StandardScaler(), LogisticRegression(tol=1e-8, max_iter=1000))
plain.fit(stamped[train], digit[train])
report.glue(
    digits_plain=report.formatted(plain.score(stamped[~train], digit[~train])),
    digits_repaired=report.formatted(repaired),
    digits_found=report.formatted(np.mean(model.attribute_ == stamp[train])),
    digits_cost=report.formatted(model.cost_),
)

# %% [markdown]
# Logistic regression gets {glue:text}`digits_plain`% of the test digits right, and the repair
# {glue:text}`digits_repaired`%. The repair was not told about the stamp, yet its guess at the
# shortcut is the stamp in {glue:text}`digits_found`% of the training rows. On rows like those,
# where the stamp helps, it expects to lose {glue:text}`digits_cost` points.
#
# | After `fit` | Holds |
# |---|---|
# | `repaired_` | whether it made the repair; if not, it has warned and said why |
# | `cost_` | the average accuracy given up, against its own plain classifier, by cross-validation |
# | `attribute_` | for each row, the class that its shortcut points to, or the `groups` you gave |
# | `coef_`, `intercept_` | the linear classifier, in your own columns |
#
# **Look at the rows where `attribute_` is not the label.** They should share something that you do
# not want the classifier to use. If you already know what that is, pass it:
# `fit(features, labels, groups=background)`, or `robustclassifier__groups=background` to a
# pipeline's `fit`. Groups may be the attribute itself, or name each pair of class and attribute.
# Prediction needs no groups.
#
# ## How it works
#
# OrthoP removes the whole subspace that a head reads, and on Waterbirds that holds the bird as well
# as the background. The repair tries to discount the background alone: we call that the
# *attribute*. Its one tool is ridge regression, which gives in closed form the score that each row
# would get if it were left out.
#
# 1. **Guess the attribute.** Score the rows for their labels, give each row the label that its
#    held-out score suggests, and repeat until nothing changes. The labels drift to the split that
#    is easiest to predict. If a shortcut is simpler than the class, that is the shortcut: here
#    simplicity bias works for us. The rows whose label has changed are the *exceptions*.
#    [XRM](https://arxiv.org/abs/2309.16748) (Pezeshki et al., 2024) finds groups in a similar way,
#    with two networks that copy each other's mistakes. With `groups`, this step is skipped.
# 2. **Score each row twice**, for its class and for its attribute. The ridge penalty is ten times
#    the one that predicts the class best, so that the few exceptions are not learnt by heart.
# 3. **Weigh one score against the other.** A logistic regression on the held-out scores, in which
#    every class and every group within a class counts equally, learns how much of the class score
#    is really the attribute, and subtracts it.
#
# The exceptions get their extra weight only in the last step, which for two classes fits a handful
# of numbers and not thousands. The result is linear, and shifting, rotating or rescaling all the
# features together does not change it. The seed draws the folds for `cost_` and for a check below.
#
# :::{note}
# Fitting uses no group label, but designing did. The method, the factor of ten and the thresholds
# below were chosen with the **group labels of the validation splits** of Waterbirds and of the grey
# trucks, and on synthetic sets and scikit-learn's small tables. The image sets' test splits were
# scored only afterwards. Every result here comes from the same settings.
# :::
#
# ## The comparison
#
# The data are frozen features of pictures. In **Waterbirds**, 95% of the training birds are on
# their usual background. In **grey trucks** we plant the shortcut ourselves: of 1,000 cars and
# 1,000 trucks from CIFAR-10, enlarged to 64 pixels, 95% of the trucks and 5% of the cars lose their
# colour. Its twin has **no shortcut**: half of each class is grey. Each set has four groups.
# *Average* accuracy weighs the test groups by their shares of the training set, so it is what you
# would see if the shortcut went on holding.
#
# The linear rivals are logistic regressions, and each gets an advantage that the repair lacks: its
# penalty is chosen for each data set by the worst validation group. *Class balancing* weighs the
# classes equally. *Retraining* is the last-layer retraining of [Kirichenko et
# al.](https://arxiv.org/abs/2204.02937): cut every group to the size of the smallest, fit, and
# average over several draws. We run it on the training rows, and with the same penalty on the
# validation rows, where the rare groups are larger.


# %% tags=["hide-input"]
def logistic(rows, c):
    last = LogisticRegression(C=c, class_weight="balanced", max_iter=1000)
    fitted = make_pipeline(StandardScaler(), last).fit(rows.features, rows.labels)
    return fitted.decision_function


def retrained(rows, c, seed):
    random = np.random.default_rng(seed)
    groups = [np.flatnonzero(rows.groups == g) for g in rows.groups.unique()]
    size = min(map(len, groups))
    draws = [[random.permutation(g)[:size] for g in groups] for _ in range(5)]
    members = [logistic(rows.take(np.concatenate(draw)), c) for draw in draws]
    return lambda x: sum(member(x) for member in members)


def scored(method, model, task, **more):
    worst = ldsb.worst_group_accuracy(model, task.test)
    return dict(
        method=method, worst=worst, average=ldsb.accuracy(model, task.test), **more
    )


def repairs(task, rows, method="repair", groups=None, **more):
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model = ldsb.RobustClassifier(random_state=0)
        model.fit(rows.features, rows.labels, groups)
    more |= dict(repaired=model.repaired_, cost=model.cost_)
    return scored(method, model.decision_function, task, **more)


def linear(task, seeds, **unused):
    def merit(model):
        return ldsb.worst_group_accuracy(model, task.validation)

    penalties, rows = (1e-4, 1e-3, 1e-2, 1e-1), task.train
    yield scored(
        "class balancing", max((logistic(rows, c) for c in penalties), key=merit), task
    )
    yield repairs(task, rows)
    yield repairs(task, rows, "repair, with groups", rows.groups)
    c = max(penalties, key=lambda c: merit(retrained(rows, c, seeds[0])))
    for name, source in (("training", rows), ("validation", task.validation)):
        for seed in seeds:
            yield scored(
                f"retraining, {name} rows", retrained(source, c, seed), task, seed=seed
            )


# %% [markdown]
# The plain head and OrthoP on Waterbirds are those of [OrthoP's chapter](orthop.ipynb). On the
# planted sets they are short ones: 1,000 steps at the default settings, with one direction removed.


# %% tags=["hide-input"]
def heads(task, seeds, **options):
    x, y = task.train.features, task.train.labels
    for pair in report.seed_pairs(seeds):
        orthop = ldsb.train_orthop(x, y, seeds=pair, cached=True, **options)
        yield scored("plain head", orthop.members[0], task, seed=pair[0])
        yield scored("OrthoP", orthop, task, seed=pair[0])


# %% tags=["hide-input"]
@functools.cache
def grey_trucks(agreement, backbone, device):
    if backbone is None:  # the miniature that checks a stored table
        return miniature_task("waterbirds", shortcut=4)
    return load_grey_trucks(agreement, backbone=backbone, device=device)


def planted(method, agreements, backbone, device, **options):
    for agreement in agreements:
        task = grey_trucks(agreement, backbone, device)
        for row in method(task, device=device, **options):
            yield dict(agreement=agreement, **row)


def planted_linear(**options):
    return planted(linear, **options)


def planted_heads(**options):
    return planted(heads, **options)


small = dict(backbone=None, agreements=[0.95], seeds=[0])
shared = dict(backbone=chapter.backbone, seeds=chapter.seeds)
birds = dict(datasets=["waterbirds"], seeds=chapter.seeds)
sweep = chapter.study(
    planted_linear, agreements=[0.5, 0.8, 0.95, 0.99], **shared, miniature=small
)
short = chapter.study(
    planted_heads,
    agreements=[0.5, 0.95],
    steps=1000,
    **shared,
    miniature=small | dict(steps=50),
)
bird_linear = chapter.image_study(linear, **birds, steps=0)  # it trains no head
bird_heads = chapter.image_study(
    heads, **birds, rank=3, **report.tuned("rich")["waterbirds"]
)

# %% tags=["hide-input"]
SETS = {0.95: "grey trucks", 0.5: "no shortcut"}
trucks = pd.concat([short, sweep])
trucks = [
    trucks[trucks.agreement == a].assign(dataset=name) for a, name in SETS.items()
]
results = pd.concat([bird_heads, bird_linear, *trucks], ignore_index=True)
cases = results.groupby(["dataset", "method"])
report.grid(
    [
        "Method",
        "Waterbirds: worst",
        "average",
        "Grey trucks: worst",
        "average",
        "No shortcut: worst",
        "average",
    ],
    [
        [method]
        + [
            report.spread(cases.get_group((name, method))[column])
            for name in results.dataset.unique()
            for column in ("worst", "average")
        ]
        for method in results.method.unique()
    ],
)

# %% [markdown]
# Numbers are test accuracies in per cent, with the standard deviation over seeds for the heads and
# for retraining (which has nothing to draw if the groups are already equal). The first four methods
# are fitted without group labels, and the last three with them. A group may have only a few hundred
# test pictures, so a gap of two or three points in the worst group may be chance.

# %% tags=["hide-input"]
shortcuts = results[results.dataset != "no shortcut"]
dots = shortcuts.melt(["dataset", "method"], ["worst", "average"], "measure")
report.plot(
    dots.replace({"worst": "worst group"}),
    "value",
    "method",
    kind="dots",
    hue="measure",
    panel="dataset",
    percent="x",
    labels=("test accuracy", ""),
    alt="Worst-group and average accuracy of seven methods on the two shortcuts, with a dot "
    "for each seed. The table above has the numbers.",
)

# %% [markdown]
# The repair's seed does not move its weights. To see how much it owes to the particular rows, we
# let each seed drop a tenth of Waterbirds' training set. Its worst group is then
# {glue:text}`resampled`%, and {glue:text}`resampled_lowest`% at the lowest.


# %%
def resampled(task, seeds, **unused):
    for seed in seeds:
        order = torch.randperm(
            len(task.train), generator=torch.Generator().manual_seed(seed)
        )
        yield repairs(task, task.train.take(order[len(order) // 10 :]), seed=seed)


tenths = chapter.image_study(resampled, **birds, steps=0)

# %% [markdown]
# ## Weaker and stronger shortcuts
#
# The *agreement* is the share of training pictures whose colour follows their class. At 99%, only
# twenty of the 2,000 pictures are exceptions. The figure and the table give the worst group. The
# stronger the shortcut, the more the repair gains over class balancing, and the more it would gain
# from being told the groups.

# %% tags=["hide-input"]
SHOWN = [
    "class balancing",
    "repair",
    "repair, with groups",
    "retraining, training rows",
]
report.plot(
    sweep[sweep.method.isin(SHOWN)],
    "agreement",
    "worst",
    hue="method",
    percent="xy",
    labels=("agreement of colour and class in training", "worst-group test accuracy"),
    alt="Worst-group accuracy on the grey trucks against the strength of the shortcut, "
    "for four methods. The next table has the numbers.",
)

# %% tags=["hide-input"]
report.grid(
    ["Agreement", *SHOWN, "Cost that the repair states"],
    [
        [f"{agreement:.0%}"]
        + [report.spread(rows.worst[rows.method == method]) for method in SHOWN]
        + [
            report.formatted(row.cost) if row.repaired else "not repaired"
            for row in rows[rows.method == "repair"].itertuples()
        ]
        for agreement, rows in sweep.groupby("agreement")
    ],
)

# %% [markdown]
# ## When there is no shortcut
#
# With no shortcut, the easiest split is the class itself, and the "exceptions" are just the hard
# rows. Discounting that guess would throw away real signal. So without `groups` the repair is made
# only if the guess passes three checks:
#
# - there are at least ten exceptions;
# - the guess forms clear clusters, and the exceptions lie well inside the other cluster. A bird on
#   the wrong background does, whereas a hard row lies near the boundary. (The mean margin must be
#   2.25 times its standard deviation, and the median exception 0.3 of the way from the boundary to
#   the cluster's centre.)
# - with all groups counting equally, the repair keeps half of the plain classifier's lead over
#   chance. This catches wrong labels, which look like exceptions but have no other signal to offer.
#
# Otherwise it warns, and you get a plain class-balanced linear classifier. Any repair that costs
# more than ten points of average accuracy is made, but with a warning. The grey trucks' twin is one
# case of no shortcut. Here are four more, with half of the rows held out.

# %%
tables = {
    "digits": (pixels, digit),
    "digits, under 5 or not": (pixels, digit < 5),
    "wine": datasets.load_wine(return_X_y=True),
    "breast cancer": datasets.load_breast_cancer(return_X_y=True),
}
sound = []
for name, (x, y) in tables.items():
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = ldsb.RobustClassifier(random_state=0).fit(x[::2], y[::2])
    rival = plain.fit(x[::2], y[::2]).score(x[1::2], y[1::2])
    said = str(caught[0].message).split(". ")[0] if caught else "nothing"
    sound.append((name, rival, model.score(x[1::2], y[1::2]), said))

# %% tags=["hide-input"]
report.grid(
    ["Data", "Logistic regression", "RobustClassifier", "It says"],
    [(name, *map(report.formatted, scores), said) for name, *scores, said in sound],
)

# %% [markdown]
# ## Limits
#
# - **It needs exceptions.** If the shortcut holds in every training row, nothing can tell it from
#   the class.
# - **It guesses one attribute, with a value for each class**, and only if that is easier to read
#   than the class. A faint shortcut, a second one, or one that many classes share needs `groups`.
# - **Class labels cannot say what is spurious.** A class with a distinct minority that resembles
#   another class looks just like a shortcut. That is why you should look at the exceptions.
# - **Rows must be independent.** Copies of a row, such as augmented pictures, vouch for one another
#   in the held-out scores. Fit on one copy of each.
# - **It is linear**, so it is for embeddings and other features on which a linear classifier does
#   well. Past 4,096 rows and columns, it keeps the leading 4,096 principal components. It takes up
#   to 2,000 classes and 2,000 groups. Its probabilities assume that all groups are equally common.
#
# ## Claims

# %% tags=["hide-input"]
worst, average = (cases[column].mean() for column in ("worst", "average"))
SOURCE = dict(source="The repair", published="nothing; the method is this book's own")


def shown(name, method, column="worst"):
    return report.spread(cases.get_group((name, method))[column])


report.glue(
    plain_worst=report.formatted(worst["waterbirds", "plain head"]),
    plain_average=report.formatted(average["waterbirds", "plain head"]),
    orthop_worst=report.formatted(worst["waterbirds", "OrthoP"]),
    repair_worst=shown("waterbirds", "repair"),
    repair_average=shown("waterbirds", "repair", "average"),
    trucks_plain=report.formatted(worst["grey trucks", "plain head"]),
    trucks_repair=shown("grey trucks", "repair"),
    resampled=report.spread(tenths.worst),
    resampled_lowest=report.formatted(tenths.worst.min()),
)
rivals = ["plain head", "OrthoP", "class balancing"]
twin = average["no shortcut"]
losses = {name: rival - ours for name, rival, ours, _ in sound}
losses["the twin of the grey trucks"] = twin["class balancing"] - twin["repair"]
report.claims(
    report.Claim(
        **SOURCE,
        evidence="The comparison",
        statement="With no group label, it gets at least 82% of Waterbirds' worst group right.",
        ours=f"{shown('waterbirds', 'repair')}%, and {report.spread(tenths.worst)}% with "
        "a tenth of the rows dropped",
        rule="at least 82% with all the rows, and for every seed with a tenth dropped",
        holds={"all the rows": worst["waterbirds", "repair"] >= 0.82}
        | {f"seed {row.seed}": row.worst >= 0.82 for row in tenths.itertuples()},
    ),
    report.Claim(
        **SOURCE,
        evidence="The comparison",
        statement="It helps the worst group more than the other methods that are fitted "
        "without groups.",
        ours="; ".join(
            f"{report.named(name)} {shown(name, 'repair')}% against at best "
            f"{report.formatted(worst[name][rivals].max())}%"
            for name in ("waterbirds", "grey trucks")
        ),
        rule="it is 10 points above the plain head, OrthoP and class balancing",
        holds={
            name: worst[name, "repair"] >= worst[name][rivals].max() + 0.1
            for name in ("waterbirds", "grey trucks")
        },
    ),
    report.Claim(
        **SOURCE,
        evidence="When there is no shortcut",
        statement="With no shortcut, it leaves a sound classifier.",
        ours=f"it loses at most {report.formatted(max(losses.values()))} points in five cases",
        rule="its average accuracy is at most 3 points below a logistic regression's",
        holds={name: loss <= 0.03 for name, loss in losses.items()},
    ),
)

# %% [markdown]
# ## Exercises
#
# **1.** You can overrule the checks by passing the guess back as `groups`. What does that cost on
# "digits, under 5 or not", where there is no shortcut?

# %% tags=["hide-cell"]
x, y = tables["digits, under 5 or not"]
with warnings.catch_warnings(action="ignore", category=UserWarning):
    careful = ldsb.RobustClassifier(random_state=0).fit(x[::2], y[::2])
    forced = ldsb.RobustClassifier(random_state=0).fit(
        x[::2], y[::2], careful.attribute_
    )
before, after = (report.formatted(m.score(x[1::2], y[1::2])) for m in (careful, forced))
report.Text(
    f"Accuracy goes from {before}% to {after}%, and `cost_` foretold a loss of "
    f"{report.formatted(forced.cost_)} points. The guess was a rough copy of the class, so "
    "what was discounted was real signal."
)

# %% [markdown]
# **2.** Make the stamp name the digit in every training row. Can the repair still help?

# %% tags=["hide-cell"]
always = np.hstack([pixels, 32 * np.eye(10)[np.where(train, digit, stamp)]])
with warnings.catch_warnings(record=True, action="always") as caught:
    model = ldsb.RobustClassifier(random_state=0).fit(always[train], digit[train])
report.Text(
    f"No. It gets {model.score(always[~train], digit[~train]):.0%} of the test digits right, "
    f"and warns: “{caught[0].message}” Nothing in these rows says that the stamp is not "
    "the class. The remedy is to collect some exceptions, or to remove the stamp."
)
