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
# # Slabs: what strengthens the bias, and what weakens it
#
# **What would make a network look past a simple feature that is sometimes wrong?** Not more complex
# features: they deepen the bias. Corrupting the simple one works, and each run then switches all or
# nothing. Changing how the complex features are distributed works too, but mostly because it
# creates a new simple feature. More data helps small networks that train for long, and did not help
# large ones.
#
# This chapter reruns [the poster](../book/background.md#the-two-studies) of Hsieh, Gong and Fu.
# Figure numbers here are the poster's.

# %% tags=["parameters", "hide-input"]
noise = 0.1  # of the first experiment: the share of rows whose simple feature is noise
side = 0.125  # its P⁺
d = 20  # its number of coordinates
n = 20_000  # its number of training rows
sweeps = "small"  # "mine" centres them on those four; "poster" runs them at full size
seeds = [0, 1, 2, 3, 4]
steps = None  # a limit on every run's length, for a quick trial
device = None  # cpu, cuda or auto; naming one computes the studies again
recompute = False  # compute the studies even if the book has them stored

# %% tags=["hide-input"]
import itertools
import math

import ldsb_lib as ldsb
import numpy as np
import pandas as pd
import torch
from ldsb_lib import report
from ldsb_lib.mixing import mix
from ldsb_lib.report import slab_figures
from ldsb_lib.report.explorer import explorer
from ldsb_lib.report.parameters import one_of, optional, real, whole
from scipy.stats import fisher_exact
from sklearn.metrics import roc_auc_score

chapter = report.Chapter(
    "slab_factors",
    rules=dict(
        noise=real(0, 1),
        side=real(0, 1),
        n=whole(10),
        sweeps=one_of("small", "mine", "poster"),
        steps=optional(whole()),
    ),
    noise=noise,
    side=side,
    d=d,
    n=n,
    sweeps=sweeps,
    seeds=seeds,
    steps=steps,
    device=device,
    recompute=recompute,
)

# %% [markdown]
# ## The data
#
# A **slab coordinate** cuts the range from −1 to 1 into slabs with gaps between them, and the slabs
# belong to the two classes in turn. Any such coordinate gives the label exactly, but the more slabs
# it has, the more thresholds it takes to read. That count is what "simple" means here. Each data
# set has one simple coordinate, **S**, and $d - 1$ complex ones, **Sᶜ**, with seven slabs each.
#
# - In **LMS-7**, S is linear: its sign is the class. (In LMS-5 the others have five slabs.)
# - In **MS-(5,7)**, S has five slabs.
# - In **MS-7**, the control, there is no S.
#
# Two dials change the data. In a share **ρ** of the rows, S is *noise*: it lies in a gap, whatever
# the label. And **P⁺** is the chance that a row of class 1 lands in the two outermost slabs of a
# complex coordinate. This is our Figure 1, with both dials. Before training, the whole set is
# rotated, so that no column is special.


# %% tags=["hide-input"]
def data_frame(noise, side):
    options = dict(d=2, noise=noise, side=side, rotate=False)
    kinds = {"LMS-7": "linear", "MS-(5,7)": 5}
    return slab_figures.planes(
        {k: ldsb.make_slabs(2000, simple=s, **options) for k, s in kinds.items()},
        f"ρ = {noise:g} and P⁺ = {side:g}. S alone can give at most "
        f"{1 - noise / 2:.0%}, and any one complex coordinate gives every label.",
    )


NOISES, SIDES = [0, 0.1, 0.2, 0.4], [0.125, 0.25, 0.5, 0.9]

# %% tags=["hide-input"]
DIALS = dict(noise=("Noise ρ", NOISES, 0.1), side=("P⁺", SIDES))
explorer(data_frame, **DIALS)

# %% [markdown]
# ## Four accuracies
#
# Besides training and validation accuracy, the poster reports two more. **S-randomised** accuracy
# shuffles S among the validation rows, and **Sᶜ-randomised** accuracy shuffles all the rest. That
# is [the mixing test](tour.ipynb#mix-two-inputs), with S as the subspace.
#
# | A network that reads | Validation | S-randomised | Sᶜ-randomised |
# |---|---|---|---|
# | S alone | 1 − ρ/2 | 1/2 | 1 − ρ/2 |
# | Sᶜ alone | 1 | 1 | 1/2 |
#
# So **the lower the S-randomised accuracy, the stronger the bias**. The networks have two hidden
# layers and PyTorch's usual start, and train by SGD at a constant rate. A seed changes the initial
# weights and the batches, and never the data.

# %% tags=["hide-input"]
DATA = {"d", "simple", "slabs", "noise", "side", "next_side"}


def prepare(n, test_noise=None, n_validation=10_000, dtype="float32", **setting):
    """Training rows, validation rows and the run that one setting describes."""
    shape = {key: setting.pop(key) for key in DATA & set(setting)}
    train = ldsb.make_slabs(n, **shape, seed=0)
    shape |= {} if test_noise is None else dict(noise=test_noise)
    validation = ldsb.make_slabs(n_validation, **shape, seed=1)
    both = [x.map(lambda x: x.to(getattr(torch, dtype))) for x in (train, validation)]
    return *both, ldsb.Run(regime="standard", schedule="constant", **setting)


# %%
def scores(net, train, validation):
    """The poster's four accuracies. The last two are the mixing test, with P = S."""
    row = dict(seed=net.run.seed, train=ldsb.accuracy(net, train))
    row["validation"] = ldsb.accuracy(net, validation)
    if validation.direction is not None:
        S = ldsb.Subspace(validation.direction[:, None])
        test = ldsb.mixing_test(net, validation, S, seed=net.run.seed)
        row["s_randomised"] = test["p_randomized_accuracy"]
        row["sc_randomised"] = test["perp_randomized_accuracy"]
    return row | dict(effective_rank=ldsb.effective_rank(net.weights[0]))


def accuracies(train, validation, runs, device):
    for net in ldsb.sweep(train, runs, device=device):
        yield scores(net, train, validation)


# %% tags=["hide-input"]
def grid(**values):
    """Every combination of the values, as a list of settings."""
    every = itertools.product(*values.values())
    return [dict(zip(values, each, strict=True)) for each in every]


def capped(steps):
    return min(steps, chapter.steps or math.inf)


def sweep(title, base, points, measure=accuracies, seeds=chapter.seeds):
    """The study that takes `measure` at each point: `base`, with some settings changed."""

    def rows(base, points, seeds, limit, device, shrink):
        for point in points:
            setting = base | point | shrink
            setting["steps"] = min(setting["steps"], limit or math.inf)
            about = {key: setting.pop(key) for key in {"name"} & set(setting)}
            train, validation, run = prepare(**setting)
            for row in measure(train, validation, run.vary(seed=seeds), device):
                yield about | setting | row

    tiny = dict(n=200, n_validation=200, width=12, batch_size=16, dtype="float64")
    return chapter.study(
        rows,
        title=title,
        base=base,
        points=points,
        seeds=seeds,
        limit=chapter.steps,
        shrink={},
        miniature=dict(shrink=tiny, limit=50, seeds=seeds[:1]),
    )


FOUR = dict(train="Training", validation="Validation")
FOUR |= dict(s_randomised="S-randomised", sc_randomised="Sᶜ-randomised")


def four(rows, x, label, alt, panel=None, **options):
    """The four accuracies against one factor."""
    kept = [x, "seed", *([panel] if panel else [])]
    long = rows.rename(columns=FOUR).melt(kept, list(FOUR.values()))
    options |= dict(hue="variable", panel=panel, columns=3, percent="y")
    return report.plot(long, x, "value", labels=(label, "accuracy"), alt=alt, **options)


def size(setting):
    """A setting's size, in words."""
    form = "d = {d}, n = {n:,}, width {width} and {steps:,} steps"
    return form.format_map(setting | dict(steps=capped(setting["steps"])))


# %%
POSTER = dict(d=50, n=50_000, width=300, batch_size=256, steps=80_000)
SMALL = dict(d=20, n=20_000, width=64, batch_size=128, steps=40_000)
LMS = dict(simple="linear", noise=0.1, depth=2, rate=0.3, momentum=0, decay=5e-4)
MS = LMS | dict(simple=5, rate=0.1, momentum=0.9)
MINE = dict(noise=chapter.noise, side=chapter.side, d=chapter.d, n=chapter.n)

is_full = chapter.sweeps == "poster"
centre = MINE if chapter.sweeps == "mine" else {}
lms = LMS | (POSTER | dict(steps=250_000) if is_full else SMALL) | centre
ms = MS | (POSTER | dict(n=100_000, steps=250_000))
ms = ms if is_full else MS | SMALL | dict(width=100, steps=20_000) | centre

# %% [markdown]
# The poster's runs take minutes each. So we sweep every factor with smaller networks
# ({glue:text}`small` for LMS-7), and then [check the deciding points](#at-the-posters-size) at its
# size. With `-p sweeps poster`, all the sweeps run at its size, which takes a day or more on two
# cores.
#
# ## The bias itself
#
# Start with LMS-7 at ρ = {glue:text}`noise`, P⁺ = {glue:text}`side`, d = {glue:text}`d` and n =
# {glue:text}`n`. These four are parameters of the notebook. The poster's text says one hidden layer
# and its code has two, so we try both.

# %%
first = sweep("headline", LMS | SMALL | MINE, grid(depth=[1, 2]))

# %% tags=["hide-input"]
report.table(first.rename(columns=dict(depth="hidden layers")), "hidden layers", **FOUR)

# %% [markdown]
# Numbers are in per cent. At the default settings, both depths settle for what S alone can give,
# although every other coordinate would give every label. With two layers a run now and then finds
# the slabs, which is what the spread shows.
#
# ## Is our set-up right?
#
# The slab sets come from Shah et al. (2020), who published results at d = 50. We repeat them with
# their settings, to test our generator and trainer. Only the length of the third run is our choice.
# Two of their rows are areas under the ROC curve (AUC), so for those we give the same.


# %% tags=["hide-input"]
def with_auc(train, validation, runs, device):
    for net in ldsb.sweep(train, runs, device=device):
        row, y = scores(net, train, validation), validation.labels
        if validation.direction is not None:
            S = ldsb.Subspace(validation.direction[:, None])
            mixed = mix(net, validation, S, rounds=1)
            margin = mixed.mixed_logits[0, :, 1]
            row["auc"] = roc_auc_score(y, mixed.logits[:, 1])
            row["auc_s"] = roc_auc_score(y[mixed.partners[0]], margin)
            row["auc_sc"] = roc_auc_score(y, margin)
        yield row


# %%
narrow = dict(n=100_000, noise=0, width=100, rate=0.1, momentum=0, decay=5e-5)
SHAH = [
    narrow | dict(name="LMS-5", slabs=5, steps=5_000),
    narrow | dict(name="MS-(5,7)", simple=5, steps=16_000),
    dict(name="LMS-7, ρ = 0.1", rate=0.1, steps=10_000),
    dict(name="MS-7", simple=None, noise=0, steps=9_000),
    dict(name="MS-7, no momentum", simple=None, noise=0, momentum=0, steps=40_000),
]
theirs = LMS | POSTER | dict(n=40_000, momentum=0.9)
shah = sweep("shah", theirs, SHAH, with_auc, seeds=chapter.seeds[:3])

# %% tags=["hide-input"]
AUC, ACCURACY = ["auc", "auc_s", "auc_sc"], list(FOUR)[1:]
PUBLISHED = {
    "LMS-5": (AUC, [1, 0.507, 1]),
    "MS-(5,7)": (AUC, [1, 0.502, 1]),
    "LMS-7, ρ = 0.1": (ACCURACY, [0.949, 0.497, 0.949]),
    "MS-7": (ACCURACY[:1], [1]),
}
lines, agrees = [], {}
for name, part in shah.groupby("name", sort=False):
    columns, values = PUBLISHED.get(name, (ACCURACY[:1], []))
    title = f"{name} (AUC)" if columns == AUC else name
    lines.append([title, *(report.spread(part[column]) for column in columns)])
    if values:
        agrees[name] = (part[columns] - values).abs().max(axis=None) <= 0.02
        lines.append(["&emsp;*published*", *(f"*{100 * x:.1f}*" for x in values)])
header = ["Data", *list(FOUR.values())[1:]]
report.grid(header, [[*line, "", ""][:4] for line in lines])

# %% [markdown]
# The three rows that show the bias agree. The control, MS-7, shows that seven slabs can be learnt
# when nothing simpler is on offer. But at the published rate and momentum only {glue:text}`learnt`
# of our {glue:text}`tried` seeds have learnt it after the number of steps that the published run
# took. Without momentum, and with longer training, all do.
#
# ## More complex coordinates
#
# Each added coordinate predicts the label perfectly, so one might expect it to help. The poster's
# Figure 2 finds the opposite.

# %%
counts = [39, 49, 79, 99, 119, 149] if is_full else [20, 35, 50, 100]
by_d = sweep("dimension", lms, grid(d=[1 + k for k in [2, 3, 5, 10, *counts]]))

# %% tags=["hide-input"]
four(
    by_d.assign(count=by_d.d - 1),
    "count",
    "number of complex coordinates",
    "S-randomised accuracy falls to chance as complex coordinates are added.",
    log="x",
)

# %% [markdown]
# So do we. In every figure here, a thick line is the mean and each thin one is a seed. With few
# coordinates the network uses the slabs where S is unsure, and its validation accuracy is
# {glue:text}`few_d`%. With the most it is {glue:text}`many_d`%, which is what S alone gives.
# Training accuracy stays high: the network learns the noisy rows by heart, and each added
# coordinate makes that easier.
#
# ## More rows
#
# The poster's Figure 3 finds that the size of the training set makes no difference. We vary the
# length of training beside it.

# %%
sizes = [20_000, 40_000, 200_000] if is_full else [2_000, 5_000, 20_000]
lengths = [5_000, 20_000, 80_000] if is_full else [10_000, 40_000, 160_000]
by_n = sweep("size", lms, grid(n=sorted([*sizes, 100_000, 500_000]), steps=lengths))

# %% tags=["hide-input"]
four(
    by_n.assign(length=by_n.steps.map("{:,} steps".format)),
    "n",
    "training rows",
    "After short training, size changes nothing. After longer training, some seeds "
    "with many rows reach a higher validation and S-randomised accuracy.",
    panel="length",
    log="x",
)

# %% tags=["hide-input"]
escaped = by_n.assign(escaped=(by_n.validation > 1 - by_n.noise / 4).astype(float))
escaped = escaped.pivot_table("escaped", "n", "steps")
report.grid(
    ["Seeds that escape, %", *(f"{steps:,} steps" for steps in escaped)],
    [[f"n = {n:,}", *(f"{100 * x:.0f}" for x in row)] for n, row in escaped.iterrows()],
)

# %% [markdown]
# A seed *escapes* if it gets rid of half of the mistakes that S alone would make. Stop early, and
# size looks irrelevant. Train for longer, and it matters. A small set is soon learnt by heart, and
# then nothing is left to push the network on. A large one cannot be, so the noisy rows keep
# pulling, and some seeds find the slabs. Even those still read S wherever it is clear.
#
# ## The outer slabs
#
# By default the outermost slabs are rare, with P⁺ = 1/8. The poster's Figure 4 raises P⁺, and finds
# that the bias weakens with any activation function.

# %%
sides = [0.02, 0.0625, 0.125, 0.25, 0.375, 0.5, 0.7, 0.9]
by_side = sweep("side", lms, grid(activation=["relu", "tanh", "sigmoid"], side=sides))

# %% tags=["hide-input"]
four(
    by_side.replace(dict(activation=dict(relu="ReLU"))),
    "side",
    "P⁺",
    "S-randomised accuracy rises with P⁺ for ReLU and tanh, and later for sigmoid. "
    "For ReLU and tanh it also rises below the default.",
    panel="activation",
)

# %% [markdown]
# It does weaken, though sigmoid units need a larger change. But notice the left end: making the
# outer slabs *rarer* helps as well.
#
# ### Balance, or a leak?
#
# The poster puts the effect down to balance between the slabs. There is another suspect. The
# default P⁺ is the one at which the two classes have the same variance. Any other value **leaks**
# the label: one class lies further from the centre, so the length of Sᶜ becomes a feature, and a
# simple one.
#
# To separate the two, we use the other class's freedom. Let $q$ be the chance that a row of class 0
# lands in its own outer slabs, which is 1/2 by default. Number the slabs 0, ±1, ±2 and ±3. Class 1
# then has a mean square of $1 + 8\,\mathrm{P}^+$, and class 0 of $4q$. So we can raise P⁺ and
# cancel the leak by raising $q$ (*balance only*), or keep P⁺ and make the same difference in
# variance by lowering $q$ (*leak only*). Beside each we score a threshold on the length of Sᶜ,
# which measures the leak.


# %%
def three_ways(p):
    """The poster's change to P⁺ = p, and its two halves."""
    return [
        dict(name="both", side=p, next_side=0.5),
        dict(name="balance only", side=p, next_side=round((1 + 8 * p) / 4, 6)),
        dict(name="leak only", side=0.125, next_side=round(0.75 - 2 * p, 6)),
    ]


def with_leak(train, validation, runs, device):
    S = ldsb.Subspace(train.direction[:, None])
    spread = train.map(lambda x: S.remove(x).square().sum(1, keepdim=True))
    cut = spread.class_means().mean()
    leak = ldsb.accuracy(lambda x: S.remove(x).square().sum(1) - cut, validation)
    for row in accuracies(train, validation, runs, device):
        yield row | dict(leak=leak)


doses = [0.125, 0.2, 0.25, 0.3, 0.35]
ways = sweep("leak", lms, [way for p in doses for way in three_ways(p)], with_leak)

# %% tags=["hide-input"]
leaked = ((0.75 - ways.next_side) / 2).round(6)
ways["dose"] = ways.side.where(ways.name != "leak only", leaked)
PANELS = dict(leak="A threshold on the length of Sᶜ", s_randomised="S-randomised")
report.plot(
    ways.rename(columns=PANELS).melt(["name", "dose", "seed"], list(PANELS.values())),
    "dose",
    "value",
    hue="name",
    panel="variable",
    percent="y",
    share_y=False,
    labels=("the P⁺ that is imitated", "accuracy"),
    alt="The leak alone raises S-randomised accuracy most. Balance alone raises it "
    "less, and leaves the threshold at chance.",
)

# %% [markdown]
# At the largest dose, the poster's change raises S-randomised accuracy by {glue:text}`gain_both`
# points. The leak alone raises it by {glue:text}`gain_leak`, with the slabs *less* balanced than
# before. Balance alone raises it by {glue:text}`gain_balance` here, and by only
# {glue:text}`gain_full` [at the poster's size](#at-the-posters-size). So **the leak does most of
# the work**: balance is not needed, and in the large networks it is not enough. The two effects do
# not add up, because the controls are not perfectly clean. Each also moves class 0's slabs, the
# classes always differ in higher moments, and the same gap in variance is easier to see when class
# 0 is bunched in the middle.
#
# ## Noise in the simple coordinate
#
# How wrong must S be before a network gives it up? The poster's Figure 5 raises ρ on MS-(5,7), at
# two training sizes. We use twice the seeds, and {glue:text}`small_ms` for the larger set.

# %%
twice = [seed + 1000 * i for i in range(2) for seed in chapter.seeds]
shares = [0.1, 0.125, 0.15, 0.175, 0.2, 0.25, 0.3, 0.35, 0.4]
two_sizes = [ms["n"] * 2 // 5, ms["n"]]
by_noise = sweep("noise", ms, grid(n=two_sizes, noise=shares), seeds=twice)

# %% tags=["hide-input"]
SWITCH = 0.75
by_noise["switched"] = (by_noise.s_randomised > SWITCH).astype(float)
rows = by_noise.assign(
    rows=by_noise.n.map("n = {:,}".format),
    at=by_noise.noise + 0.0012 * (by_noise.groupby(["n", "noise"]).cumcount() - 4.5),
)
report.plot(
    rows,
    "at",
    "s_randomised",
    kind="points",
    panel="rows",
    percent="y",
    labels=("noise ρ, with the seeds set slightly apart", "S-randomised accuracy"),
    alt="Nearly every run lies at chance or at 100%. More noise moves runs to the top.",
)

# %% tags=["hide-input"]
switched = rows.groupby(["rows", "noise"], sort=False, as_index=False).switched.mean()
report.plot(
    switched,
    "noise",
    "switched",
    hue="rows",
    percent="y",
    labels=("noise ρ", "share of the seeds that switched"),
    alt="The share that switched rises with noise, and sooner with more rows.",
)

# %% [markdown]
# Each dot is a run, and there is almost nothing between the two extremes: a mean would describe no
# network at all. Call a run *switched* if its S-randomised accuracy is above 75%. The jump is
# abrupt for one run, but the *chance* of it rises gradually.
#
# We estimate the point of the switch as the lowest ρ plus the area above the curve (the
# Spearman–Kärber estimate), with its standard error. Where a curve has not reached the top, the
# true point is later.


# %% tags=["hide-input"]
def switch_point(curve):
    widths = np.convolve(np.diff(curve.noise), [0.5, 0.5])
    variances = curve.switched * (1 - curve.switched) / (len(twice) - 1)
    point = curve.noise.min() + widths @ (1 - curve.switched)
    return f"{point:.2f}", f"{(widths**2 @ variances) ** 0.5:.2f}"


report.grid(
    ["Training rows", "ρ at the switch", "Standard error"],
    [[name, *switch_point(x)] for name, x in switched.groupby("rows", sort=False)],
)

# %% tags=["hide-input"]
ends = by_noise[by_noise.noise.isin([0.1, 0.2, 0.4])].rename(columns=dict(noise="ρ"))
report.table(ends, ["n", "ρ"], **FOUR)

# %% [markdown]
# ## Corrupt it on purpose
#
# The poster ends by suggesting that spoiling a simple feature may be worth doing deliberately. It
# does not try it. We train with noise in S, and test on data that has none.

# %%
changes = grid(noise=[0, 0.1, 0.2, 0.4, 0.7, 1], test_noise=[0, 0.1])
both_sets = [base | change for base in (lms, ms) for change in changes]
corrupted = sweep("corruption", {}, both_sets)

# %% tags=["hide-input"]
NAMES = {"linear": "LMS-7", 5: "MS-(5,7)"}
corrupted["data"] = corrupted.simple.map(NAMES)
clean = corrupted[corrupted.test_noise == 0]
four(
    clean,
    "noise",
    "noise ρ in training",
    "On clean data, validation accuracy stays high and S-randomised accuracy rises "
    "with the noise in training.",
    panel="data",
)

# %% [markdown]
# On clean data S is perfect, so there is no accuracy to gain. What is gained is independence of S.
# From no noise to ρ = 0.4, S-randomised accuracy goes from {glue:text}`clean_before`% to
# {glue:text}`clean_after`%, over both sets. That pays as soon as S is a little unreliable: tested
# at ρ = 0.1, accuracy goes from {glue:text}`rough_before`% to {glue:text}`rough_after`%. With very
# much noise, some runs end short of a perfect score. And the method needs you to know which feature
# is the simple one.
#
# ## A good start
#
# The poster's abstract says that searching for a good initialisation is effective, and shows no
# experiment. We train {glue:text}`starts` seeds on one MS-(5,7) set at ρ = 0.15, where runs go
# either way. A seed also orders the batches, so we train each again with the rows reversed: the
# same initial weights, and other batches.


# %%
def two_orders(train, validation, runs, device):
    """Each seed twice: the same initial weights, with the rows in another order."""
    reverse = train.take(torch.arange(len(train)).flip(0))
    for order, rows in enumerate([train, reverse]):
        for row in accuracies(rows, validation, runs, device):
            yield row | dict(order=order)


many = [seed + 1000 * i for i in range(8) for seed in chapter.seeds]
stops = [ms["steps"] // 10, ms["steps"] // 4, ms["steps"]]
starts = sweep("seeds", ms | dict(noise=0.15), grid(steps=stops), two_orders, many)

# %% tags=["hide-input"]
early = starts.pivot_table("validation", ["order", "seed"], "steps")
final = starts[starts.steps == starts.steps.max()]
final = final.groupby(["order", "seed"]).s_randomised.mean()
won = final > SWITCH
picked = {
    steps: won[score.sort_values(kind="stable").index[-len(won) // 4 :]].mean()
    for steps, score in early.items()
}
looks = pd.concat(
    pd.DataFrame(dict(score=early[steps], when=f"after {steps:,} steps", end=final))
    for steps in early.columns[:2]
)
report.plot(
    looks,
    "score",
    "end",
    kind="points",
    panel="when",
    percent="xy",
    labels=("early validation accuracy", "S-randomised accuracy at the end"),
    alt="Runs that will switch and runs that will not mostly have the same early accuracy.",
)

# %% tags=["hide-input"]
report.grid(
    ["Runs kept", "Share that end switched, %"],
    [["all", report.formatted(won.mean())]]
    + [
        [f"the best quarter on validation at step {steps:,}", report.formatted(share)]
        for steps, share in picked.items()
    ],
)

# %% [markdown]
# Training many runs to the end and keeping the best does work. Picking a tenth of the way in is no
# better than chance. A quarter of the way in it helps somewhat, though by less than our rule asks.
# Nor is it clear that the *initial weights* are what is good. The two runs from one start end alike
# for {glue:text}`alike`% of the seeds, where chance would give {glue:text}`alike_by_chance`%.
#
# ## Back to the paper
#
# Is this the paper's low-dimensional bias? Pretend that we do not know S, and take $P$ to be the
# top singular direction of the first layer. Then train [OrthoP](orthop.ipynb)'s second network,
# $f_\text{proj}$, without $P$. As a control, we remove S itself.


# %%
def with_orthop(train, validation, runs, device):
    S = ldsb.Subspace(train.direction[:, None])
    for net in ldsb.sweep(train, runs, device=device):
        run, top = dict(vars(net.run)), ldsb.Subspace.top(net.weights[0], 1)
        seeds = [run.pop("seed"), net.run.seed + 100]
        pair = ldsb.train_orthop(
            train.features, train.labels, seeds=seeds, cached=True, device=device, **run
        )
        test = ldsb.mixing_test(net, validation, top)
        yield scores(net, train, validation) | dict(
            model="f",
            cosine=float(S.coordinates(top.basis.T).abs()),
            change=test["perp_prediction_change"],
        )
        yield scores(pair.members[1], train, validation) | dict(model="f_proj")
    without = train.map(S.remove), validation.map(S.remove)
    for row in accuracies(*without, runs, device):
        yield row | dict(model="S removed")


loop = sweep("orthop", {}, [lms, ms], with_orthop)

# %% tags=["hide-input"]
loop["data"] = loop.simple.map(NAMES)
firsts = loop[loop.model == "f"].reset_index(drop=True)
seconds = loop[loop.model == "f_proj"].reset_index(drop=True)
firsts["reads"] = seconds["reads"] = np.where(firsts.cosine > 0.7, "S", "a slab")
pairs = pd.concat([firsts, seconds]).rename(columns=dict(reads="P of f is"))
pairs["runs"] = pairs.groupby(["data", "P of f is", "model"]).seed.transform("size")
control = loop[loop.model == "S removed"].assign(runs=len(chapter.seeds))
report.table(
    pd.concat([pairs, control.assign(**{"P of f is": "(control)"})]).sort_values(
        ["data", "P of f is"], ascending=[True, False], kind="stable"
    ),
    ["data", "P of f is", "model"],
    runs=("Runs", ".0f"),
    effective_rank=("Effective rank", ".1f"),
    validation="Validation",
    s_randomised="S-randomised",
)

# %% [markdown]
# When $f$ has stayed on S, the top direction *is* S, with a cosine of at least {glue:text}`cosine`,
# and the mixing test changes at most {glue:text}`change`% of its predictions. The effective rank is
# a poorer guide, since the weights that learn noisy rows by heart inflate it. OrthoP then recovers
# the complex coordinates about as well as if we had known S. When $f$ has found a slab, OrthoP
# removes that, and the second network falls back on S.
#
# Look also at the rank of the networks that are denied S. Offered many equally good slab
# coordinates, they read **one direction**. Removing the simplest feature does not cure the bias; it
# moves it.
#
# ## See the decisions
#
# Here is one network for each setting of the two dials, on LMS-7. We slide S across the validation
# rows, and sort the rows by the slab that one complex coordinate is in. A network that reads only S
# splits the picture down the middle. One that reads the slabs draws stripes.


# %% tags=["hide-input"]
def with_votes(train, validation, runs, device):
    """Slide S across the validation rows, and count the votes for class 1 by slab."""
    x, S = validation.features, ldsb.Subspace(validation.direction[:, None])
    # The rotation is the same for every set of this d, so a clean pair reveals it.
    d = x.shape[1]
    turned, plain = (ldsb.make_slabs(4 * d, d=d, rotate=r) for r in (True, False))
    axis = torch.linalg.lstsq(turned.features, plain.features).solution[:, 1]
    slab = (x @ axis.to(x) * 7 / 2.2).round()
    rest = S.remove(x)
    for net in ldsb.sweep(train, runs, device=device):
        slid = (rest + s * S.basis.T.to(x) for s in np.linspace(-0.5, 0.5, 41))
        votes = torch.stack([net(rows).argmax(1).double() for rows in slid])
        shares = [votes[:, slab == j].mean(1).round(decimals=2) for j in range(-3, 4)]
        yield scores(net, train, validation) | dict(votes=torch.stack(shares))


first_seed = chapter.seeds[:1]
maps = sweep("maps", lms, grid(noise=NOISES, side=SIDES), with_votes, first_seed)


# %% tags=["hide-input"]
def network_frame(noise, side):
    row = maps[(maps.noise == noise) & (maps.side == side)].iloc[0]
    shown = {title: row[name] for name, title in list(FOUR.items())[1:]}
    listed = ", ".join(f"{name} {value:.1%}" for name, value in shown.items())
    alt = f"ρ = {noise:g} and P⁺ = {side:g}: {listed}."
    return slab_figures.votes(row.votes, 0.5, shown, alt)


explorer(network_frame, **DIALS)

# %% [markdown]
# ## At the poster's size
#
# Do the small networks mislead? These runs have the poster's size: {glue:text}`poster`, with three
# seeds. Each row changes one thing from the first. The last two are the controls for P⁺ = 0.3.

# %%
three = chapter.seeds[:3]
POINTS = [
    dict(name="as the poster's code"),
    dict(name="one hidden layer", depth=1),
    dict(name="d = 10", d=10),
    dict(name="d = 150", d=150),
    dict(name="n = 500,000", n=500_000),
    dict(name="P⁺ = 0.5", side=0.5),
    *three_ways(0.3)[1:],
]
full = sweep("full_lms", LMS | POSTER, POINTS, seeds=three)

# %% tags=["hide-input"]
report.table(full.rename(columns=dict(name="LMS-7")), "LMS-7", **FOUR)

# %% [markdown]
# The picture is the same, and sharper in two places. Ten times the rows change nothing in this many
# steps, so at its own size the poster is right about that. And balance alone now does next to
# nothing, while the leak alone does more than P⁺ = 0.5.
#
# Last comes MS-(5,7). The poster's logs have it switch between ρ = 0.2 and 0.225 with 100,000 rows,
# and not with 40,000.

# %%
decisive = [*grid(n=[100_000], noise=[0.1, 0.2, 0.3]), dict(n=40_000, noise=0.3)]
full_ms = sweep("full_ms", MS | POSTER, decisive, seeds=three)

# %% tags=["hide-input"]
full_ms["switched"] = (full_ms.s_randomised > SWITCH).astype(float)
counted = full_ms.groupby(["n", "noise"]).switched.transform("sum")
report.table(
    full_ms.assign(count=counted).rename(columns=dict(noise="ρ")),
    ["n", "ρ"],
    **FOUR,
    count=("Seeds that switch", ".0f"),
)

# %% [markdown]
# The ends agree with the logs. Between them the seed decides, at both sizes, so the switch has no
# sharp place. The poster's own text says that the smaller set switches occasionally.
#
# ## Claims
#
# "Small" is {glue:text}`small` on LMS-7, and {glue:text}`small_ms` on MS-(5,7). "Full size" is
# {glue:text}`poster`. A claim's own factor replaces that part of the size.


# %% tags=["hide-input"]
def mean_s(rows, by):
    return rows.groupby(by).s_randomised.mean()


def points(changes):
    """Changes of an accuracy, by case, in words."""
    return "; ".join(f"{report.formatted(v)} ({k})" for k, v in changes.items())


def thresholds(column):
    """How often the label changes along one coordinate."""
    return int(sample.labels[sample.features[:, column].argsort()].diff().abs().sum())


big, s_by_d = mean_s(full, "name"), mean_s(by_d, "d")
gains = ways.pivot_table("s_randomised", "dose", "name")
gains = (gains - gains.iloc[0]).iloc[1:]
reach = clean.pivot_table("s_randomised", "noise", "data")
kept = clean.pivot_table("validation", "noise", "data")
rough = corrupted[corrupted.test_noise > 0].groupby("noise").validation.mean()
on_s = firsts[firsts.reads == "S"]
ends = pd.crosstab(won[0], won[1]).reindex(index=[False, True], columns=[False, True])
ends = ends.fillna(0).astype(int)
p_value = fisher_exact(ends, alternative="greater").pvalue
alike = (won[0] == won[1]).mean()
by_chance = won[0].mean() * won[1].mean() + (1 - won[0].mean()) * (1 - won[1].mean())
ms_7 = shah[shah.name == "MS-7"].validation
report.glue(
    small=size(lms),
    small_ms=size(ms),
    poster=size(POSTER),
    **{
        name: f"{value:,g}" if value < 1e6 else f"{value:,}"
        for name, value in MINE.items()
    },
    learnt=(ms_7 > 0.98).sum(),
    tried=len(ms_7),
    few_d=report.formatted(by_d[by_d.d == by_d.d.min()].validation.mean()),
    many_d=report.formatted(by_d[by_d.d == by_d.d.max()].validation.mean()),
    **{f"gain_{k.split()[0]}": report.formatted(v) for k, v in gains.iloc[-1].items()},
    gain_full=report.formatted(big["balance only"] - big["as the poster's code"]),
    clean_before=report.formatted(reach.loc[0].mean()),
    clean_after=report.formatted(reach.loc[0.4].mean()),
    rough_before=report.formatted(rough[0]),
    rough_after=report.formatted(rough[0.4]),
    starts=len(many),
    alike=f"{100 * alike:.0f}",
    alike_by_chance=f"{100 * by_chance:.0f}",
    cosine=f"{on_s.cosine.min():.2f}",
    change=report.formatted(on_s.change.max()),
)

counts = {}
for simple in ("linear", 5):
    sample = ldsb.make_slabs(20_000, d=2, simple=simple, rotate=False)
    counts[NAMES[simple]] = thresholds(0), thresholds(1)
typical = {f"depth {k}, small": x for k, x in first.groupby("depth")}
typical |= {
    f"depth {k}, full size": x for k, x in full[: 2 * len(three)].groupby("depth")
}
typical = {name: x.s_randomised.median() for name, x in typical.items()}
falls = {"small": s_by_d.iloc[0] - s_by_d.iloc[-1]}
falls["full size"] = big["d = 10"] - big["d = 150"]
spans = {
    f"small, {k:,} steps": np.ptp(mean_s(x, "n")) for k, x in by_n.groupby("steps")
}
spans["full size"] = abs(big["n = 500,000"] - big["as the poster's code"])
sided = by_side.pivot_table("s_randomised", "side", "activation")
rises = {f"small, {k}": x[0.9] - x[0.125] for k, x in sided.items()}
rises["full size, at 0.5"] = big["P⁺ = 0.5"] - big["as the poster's code"]
lead = gains["balance only"] - gains["leak only"]
lead = {f"small, at {k:g}": x for k, x in lead.items()}
lead["full size, at 0.3"] = big["balance only"] - big["leak only"]
curves = {f"small, n = {k:,}": x for k, x in by_noise.groupby("n")}
curves["full size"] = full_ms[full_ms.n == 100_000]
more = {k: x.groupby("noise").switched.mean() for k, x in curves.items()}
more = {k: x.iloc[-1] - x.iloc[0] for k, x in more.items()}
between = {k: x.s_randomised.between(0.55, 0.95).mean() for k, x in curves.items()}
logged = full_ms.groupby(["n", "noise"]).switched.mean()
logged = {
    f"n = {rows:,} at ρ = {share:g}": (x, rows == 100_000 and share > 0.2)
    for (rows, share), x in logged.items()
}
freed = reach.loc[0.4] - reach.loc[0]
WORDS = "a figure, which we have only in words"

report.claims(
    report.Claim(
        source="Shah et al.'s results at d = 50",
        evidence="Is our set-up right?",
        statement="Networks read S alone, though they can learn seven slabs without it.",
        published="; ".join(
            f"{k} {' / '.join(map(report.formatted, v))}"
            for k, (_, v) in PUBLISHED.items()
        ),
        ours="; ".join(f"{x[0]} {' / '.join(x[1:])}" for x in lines if "*" not in x[0]),
        rule="every seed is within 2 points of each published value",
        holds=agrees,
    ),
    report.Claim(
        source="Poster, Figure 1",
        evidence="The data",
        statement="The simple coordinate needs a boundary of fewer pieces.",
        published="an illustration",
        ours="; ".join(f"{k}: {a} against {b}" for k, (a, b) in counts.items()),
        rule="in a sample, the label changes less often along S than along a complex coordinate",
        holds={name: a < b for name, (a, b) in counts.items()},
    ),
    report.Claim(
        source="Poster, set-up",
        evidence="The bias itself",
        statement="On noisy LMS-7 the network relies on S, with one hidden layer or two.",
        published="S-randomised accuracy near 50",
        ours=points(typical),
        rule="the median seed's S-randomised accuracy is below 55",
        holds={name: x < 0.55 for name, x in typical.items()},
    ),
    report.Claim(
        source="Poster, Figure 2",
        evidence="More complex coordinates",
        statement="More complex coordinates make the bias stronger.",
        published=WORDS,
        ours="the fall in S-randomised accuracy: " + points(falls),
        rule="its mean falls by 5 points or more, from the fewest coordinates to the most",
        holds={name: x >= 0.05 for name, x in falls.items()},
    ),
    report.Claim(
        source="Poster, Figure 3",
        evidence="More rows",
        statement="The number of training rows makes no difference to the bias.",
        published=WORDS,
        ours="the range of S-randomised accuracy: " + points(spans),
        rule="its mean varies by less than 2 points over the sizes",
        holds={name: x < 0.02 for name, x in spans.items()},
    ),
    report.Claim(
        source="Poster, Figure 4",
        evidence="The outer slabs",
        statement="Raising P⁺ weakens the bias, with any activation function.",
        published=WORDS,
        ours="the rise in S-randomised accuracy: " + points(rises),
        rule="its mean rises by 5 points or more, from the default P⁺ to the highest",
        holds={name: x >= 0.05 for name, x in rises.items()},
    ),
    report.Claim(
        source="Poster, Figure 4",
        evidence="Balance, or a leak?",
        statement="Raising P⁺ works because the slabs are better balanced.",
        published="an explanation, with no control",
        ours="balance alone, less the leak alone: " + points(lead),
        rule="balance alone gives at least the mean S-randomised accuracy of the leak alone",
        holds={name: x >= 0 for name, x in lead.items()},
    ),
    report.Claim(
        source="Poster, Figure 5",
        evidence="Noise in the simple coordinate",
        statement="Enough noise in S makes a network switch to the complex coordinates.",
        published=WORDS,
        ours="the rise in the share that switch: " + points(more),
        rule="it rises by 50 points or more, from the least noise to the most",
        holds={name: x >= 0.5 - 1e-9 for name, x in more.items()},
    ),
    report.Claim(
        source="Poster, Figure 5",
        evidence="Noise in the simple coordinate",
        statement="The switch is abrupt.",
        published=WORDS,
        ours="the share of runs in between: " + points(between),
        rule="at most a tenth of the runs have an S-randomised accuracy between 55 and 95",
        holds={name: x <= 0.1 for name, x in between.items()},
    ),
    report.Claim(
        source="Poster, Figure 5 and its logs",
        evidence="At the poster's size",
        statement="The switch comes just after ρ = 0.2 with 100,000 rows, and not with 40,000.",
        published="of these four points, a switch only at n = 100,000 and ρ = 0.3",
        ours="the share that switch: " + points({k: x for k, (x, _) in logged.items()}),
        rule="at full size, most seeds do as the logs do",
        holds={name: (x > 0.5) == theirs for name, (x, theirs) in logged.items()},
    ),
    report.Claim(
        source="Poster, conclusion",
        evidence="Corrupt it on purpose",
        statement="Corrupting the simple feature on purpose helps.",
        published="a suggestion, with no experiment",
        ours="at the small size, S-randomised accuracy rises: " + points(freed),
        rule="on clean data, training at ρ = 0.4 raises its mean by 5 points or more, "
        "and costs less than 1 point of accuracy",
        holds=(freed >= 0.05) & (kept.loc[0] - kept.loc[0.4] < 0.01),
    ),
    report.Claim(
        source="Poster, abstract",
        evidence="A good start",
        statement="Searching among seeds finds networks with less bias.",
        published="a statement, with no experiment",
        ours=f"at the small size {report.formatted(won.mean())} switch, and of the best "
        "quarter: " + points({f"at step {k:,}": x for k, x in picked.items()}),
        rule="the best quarter on validation switch at least 20 points more often than all",
        holds={
            f"picking at step {k:,}": x >= won.mean() + 0.2 for k, x in picked.items()
        },
    ),
    report.Claim(
        source="Poster, abstract",
        evidence="A good start",
        statement="What makes such a seed good is its initial weights.",
        published="a statement, with no experiment",
        ours=f"at the small size, two runs from one start end alike for {alike:.0%} of "
        f"{len(many)} seeds, against {by_chance:.0%} by chance (p = {p_value:.2f})",
        rule="Fisher's one-sided test gives p < 0.05; a weak effect could escape it",
        holds={"these seeds": p_value < 0.05},
    ),
)

# %% [markdown]
# ## Exercises
#
# **1.** Show that P⁺ = 1/8 gives the two classes the same variance on a 7-slab coordinate. Which P⁺
# does that for five slabs?

# %% tags=["hide-cell"]
flat = ldsb.make_slabs(200_000, d=2, slabs=5, side=0.25, rotate=False)
variances = [f"{flat.features[flat.labels == c, 1].var():.2f}" for c in (0, 1)]
report.Text(
    "Count in slabs from the middle. With seven, class 0 has a mean square of 4 × 1/2, "
    "and class 1 of 9 P⁺ + (1 − P⁺), which agree at 1/8. With five, class 1 has 1 and "
    f"class 0 has 4 P⁺, so P⁺ = 1/4. A sample then gives {' and '.join(variances)}."
)

# %% [markdown]
# **2.** A network reads the slabs only when S lies in its gap, and so makes no mistake. What are
# its two randomised accuracies at ρ = 0.2? Is it free of the bias?

# %% tags=["hide-cell"]
plain = ldsb.make_slabs(100_000, d=2, noise=0.2, rotate=False)


def fallback(x):
    by_slab = (x[:, 1] * 7 / 2.2).round() % 2 - 0.5
    return torch.where(x[:, 0].abs() > 0.1, x[:, 0], by_slab)


result = ldsb.mixing_test(fallback, plain, ldsb.Subspace(plain.direction[:, None]))
report.Text(
    "S-randomised accuracy is 1/2 + ρ/2, and Sᶜ-randomised accuracy 1 − ρ/2. We measure "
    f"{result['p_randomized_accuracy']:.0%} and {result['perp_randomized_accuracy']:.0%}. "
    "A perfect validation score can hide a network that nearly always follows S."
)
