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
# # The lazy regime: bias without learning features
#
# **If the hidden layer barely moves, can a network still favour one coordinate?** Its predictions
# can. Such a network is a kernel machine, and on the point-mass set $D$ we can solve it exactly.
# Its output depends on every coordinate, yet changing the first alone changes the label, however
# many others disagree. This is Theorem 4.2 of Morwani et al., who prove it for $\gamma \ge 7$ and
# large $d$. We find that as $d$ grows it needs just $\gamma > \sqrt{2\pi - 1} \approx 2.30$.
#
# As in [the previous chapter](ifm_theory.ipynb), $D$ holds the $2^{d-1}$ positives
# $(\gamma, \pm1, \dots, \pm1)$ and one negative, $(-\gamma, 0, \dots, 0)$. Everything is computed
# when the page runs, here with γ = {glue:text}`gamma` and d = {glue:text}`d`. Finite networks use d
# = {glue:text}`few`.

# %% tags=["parameters", "hide-input"]
gamma = 7.0  # half the gap along the linear coordinate, from 0 to 1000
d = 1_000_000  # coordinates, from 2 to 10^12
device = None  # cpu, cuda or auto; this chapter's small arrays stay on the CPU

# %% tags=["hide-input"]
import numpy as np
import pandas as pd
from ldsb_lib import report, theory
from ldsb_lib.report import parameters, theory_figures
from ldsb_lib.report.explorer import explorer
from ldsb_lib.theory import lazy, networks, rich, solvers

rules = {"gamma": parameters.real(0, 1000), "d": parameters.whole(2, lazy.MOST_D)}
chapter = report.Chapter("lazy_ntk", rules=rules, gamma=gamma, d=d, device=device)
gamma, d, few, seeds = chapter.gamma, chapter.d, min(chapter.d, 6), range(3)

# %% [markdown]
# ## From a network to a kernel
#
# If the weights $\theta$ stay close to their start, the output changes linearly with them, and
# training fits a linear model whose features are the gradients $\nabla_\theta f(x)$. Their inner
# product is the *neural tangent kernel* (NTK). At infinite width it is no longer random (**Theorem
# 3.2**, from Bietti and Mairal, 2019). With $\bar x = (x, 1)$, so that the bias is one more
# weight,
#
# $$K(x, z) = \lVert\bar x\rVert\,\lVert\bar z\rVert\,
# \kappa\big(\cos(\bar x, \bar z)\big),$$
#
# $$\kappa(u) = \frac{2u\,(\pi - \arccos u) + \sqrt{1 - u^2}}{\pi}.$$
#
# Two facts about $\kappa$ will matter: $\kappa(0) = 1/\pi$, so even orthogonal points resemble each
# other a little, and its slope there is 1.

# %% tags=["hide-input"]
u = np.linspace(-1, 1, 401)
theory_figures.curves(
    u,
    {"κ(u)": theory.kappa(u), "1/π + u": 1 / np.pi + u},
    labels=("the cosine u", "κ"),
    alt="κ is convex: it is 0 at −1, dips a little, and rises through 1/π to 2 at 1.",
)

# %% [markdown]
# ### Which networks have this kernel?
#
# We compare $K$ on $D$ with the exact gradients of finite networks, started in three ways.
#
# - **Random bias:** $f = \sqrt{2/m}\,\sum_j a_j\,\mathrm{relu}(w_j \cdot x + b_j)$ with $m$
#   neurons, and $w$, $b$ and $a$ all standard normal.
# - **Zero bias:** the same, with $b = 0$ at the start.
# - **Section 3.2:** the paper's description, read literally: no factor in front, variances $1/d$
#   for $w$ and $1/m$ for $a$, and $b = 0$.
#
# A kernel's scale does not affect its classifier, so we measure the distance to the nearest
# multiple of $K$. We fix $\gamma = 2$ here, since a wide gap dwarfs the bias and hides the
# difference.

# %%
points, _ = rich.point_masses(few, 2)
K = lazy.gram(points, points)
rows = []
for start in networks.STARTS:
    for width in (100, 1000, 10_000, 100_000):
        for seed in seeds:
            network = networks.lazy_network(few, width, start=start, seed=seed)
            found = network.tangent_kernel(points)
            nearest = K * (found * K).sum() / (K * K).sum()
            error = np.linalg.norm(found - nearest) / np.linalg.norm(found)
            rows.append({"start": start, "width": width, "seed": seed, "error": error})
kernels = pd.DataFrame(rows)

# %% tags=["hide-input"]
widest = kernels[kernels.width == 100_000]
report.plot(
    kernels,
    "width",
    "error",
    hue="start",
    log="xy",
    percent="y",
    labels=("width", "relative distance from a multiple of K"),
    alt="Only with a random bias does the distance keep falling as the width grows.",
)

# %% tags=["hide-input"]
report.table(widest, "start", error="Distance at width 100,000, %")

# %% [markdown]
# Only the first converges to $K$. Appending a 1 treats the bias like any other weight, so it must
# be drawn like one. The rest of this chapter is about that kernel; the [errata](errata.ipynb) test
# Theorem 4.2's conclusion under the other two.
#
# ## The classifier, in closed form
#
# On separable data, gradient descent takes a linear model to the largest margin (Soudry et al.,
# 2018). Here that is a support vector machine with kernel $K$ and no intercept: a weighted sum of
# $K(\cdot, x)$ over the training points. There are $2^{d-1} + 1$ weights, but flipping the sign of
# a coordinate maps $D$ to itself, so all positives share one:
#
# $$f(x) = A\ \mathbb{E}_{x_+} K(x, x_+) + B\,K(x, x_-).$$
#
# Let $k_{++}$, $k_{+-}$ and $k_{--}$ be the mean kernel within and between the classes. Asking for
# $f = 1$ on the positives and $f = -1$ on the negative gives
#
# $$A = \frac{k_{--} + k_{+-}}{k_{++}k_{--} - k_{+-}^2},$$
#
# $$B = -\frac{k_{++} + k_{+-}}{k_{++}k_{--} - k_{+-}^2}.$$
#
# If $A > 0 > B$, every point pulls towards its own label and sits on the margin, which is the
# condition for the optimum. That all points are support vectors is **Claim A.7**.
#
# The kernel between two positives depends only on how many signs they share. So the mean over
# $2^{d-1}$ points is a mean over a binomial count, and at most 400 of its values give it to
# rounding error, whatever $d$ is. As a check, a general solver gets the whole kernel matrix, and no
# hint of the symmetry.

# %%
rows = []
for k, g in [(2, 0.5), (5, 2), (8, 7), (10, gamma)]:
    x, y = rich.point_masses(k, g)
    general = solvers.support_vector_machine(lazy.gram(x, x), y)
    f = lazy.Classifier(k, g)
    closed = np.where(y > 0, f.A / 2 ** (k - 1), f.B)
    gap = abs(general - closed).sum() / abs(closed).sum()
    rows.append([k, g, len(y), (y * general > 0).sum(), f.A, f.B, gap < 1e-6])
solved = pd.DataFrame(rows, columns=["d", "gamma", "n", "support", "A", "B", "agree"])

# %% tags=["hide-input"]
report.grid(
    ["d", "γ", "Points", "Support vectors", "A", "B", "Solver agrees to 1e-6"],
    [
        [
            *(r.d, f"{r.gamma:g}", r.n, r.support),
            *(report.formatted(value, ".4g") for value in (r.A, r.B)),
            "yes" if r.agree else "**no**",
        ]
        for r in solved.itertuples()
    ],
)

# %% [markdown]
# ## Where the label flips
#
# Take a point of $D$ and slide its first coordinate to $\zeta$. The output is $f_+(\zeta)$ if the
# other coordinates are a positive's, and $f_-(\zeta)$ if they are the negative's. Each crosses zero
# at a *flip point*, $\zeta_+$ or $\zeta_-$. Mixing two points of $D$ swaps $\gamma$ for $-\gamma$,
# so
#
# - **Theorem 4.2**, that a mixed point takes the label of its first coordinate, says
#   $f_+(-\gamma) < 0 < f_-(\gamma)$;
# - **Theorem A.6** says more: both flips lie between $-0.95\gamma$ and $0.73$.
#
# Both assume $7 \le \gamma < \epsilon\sqrt d$, for a small $\epsilon$ and a large $d$. Below, the
# theorem holds when both curves cross zero between the two vertical lines. Set $\gamma = 2$ and
# raise $d$ to see it fail.


# %% tags=["hide-input"]
def frame(gamma, d):
    f, zeta = lazy.Classifier(d, gamma), np.linspace(-1, 1, 121) * (gamma + 2)
    flips = [f.flip(1), f.flip(-1)]
    plus, minus = (report.formatted(flip, ".2f") for flip in flips)
    return theory_figures.curves(
        zeta,
        {"f₊": f(zeta, 1), "f₋": f(zeta, -1)},
        dots={"flip points": (flips, [0, 0])},
        marks={"−γ": -gamma, "γ": gamma},
        labels=("the first coordinate ζ", "output"),
        ylim=(-1.6, 1.6),
        alt=f"γ = {gamma:g}, d = {d:,}: the flips are at {plus} and {minus}, so "
        f"{'every' if f.mixed_margin() > 0 else 'not every'} mixed point takes the "
        "label of its first coordinate.",
    )


explorer(
    frame,
    gamma=("Half gap γ", [1, 2, 3, 7], 7),
    d=("Dimension d", [10, 100, 10_000, 1_000_000], 1_000_000),
)

# %% [markdown]
# The two curves differ, so the *output* does depend on the other coordinates. Only the *label* is
# unchanged by mixing, which is weaker than what the rich regime gives.
#
# ### Why the first coordinate wins
#
# In many dimensions, a point is nearly orthogonal to almost every positive. Its cosines with them
# are small, and the part of each that comes from the other coordinates is as often negative as
# positive. Near zero $\kappa$ is a straight line, so those parts cancel in the mean, and the
# positives together supply just $\kappa(0)$ times the point's length. **The $d - 1$ signs enter
# only through that length.** The kernel with the one negative point has such a term too, with the
# opposite sign in $f$, and $A$ and $B$ balance the two. What is left is the inner product with the
# negative point, and that reads nothing but $x_1$ and the bias.
#
# Putting $\kappa(u) \approx 1/\pi + u$ for the small cosines, with $\rho^2 = 1 + \gamma^2$, gives
# the limits as $d \to \infty$:
#
# $$f_+(\zeta) \to 1 + \frac{\pi\gamma\,(\zeta - \gamma)}{(2\pi - 1)\,\rho^2},$$
#
# $$f_-(\zeta) \to \frac{\sqrt{1 + \zeta^2}}{(2\pi - 1)\,\rho}\,\big(1 - \pi\,\kappa(u)\big),$$
#
# where $u = (1 - \gamma\zeta) / (\rho\sqrt{1 + \zeta^2})$ is the cosine with the negative point.
#
# The dimension has gone: a billion coordinates defend the label hardly better than a million. The
# zeros are
#
# $$\zeta_+ = -\left(1 - \frac1\pi\right)\gamma - \frac{2 - 1/\pi}{\gamma},$$
#
# $$\zeta_- = \frac1\gamma.$$
#
# Theorem 4.2 needs $\zeta_- < \gamma$, which is $\gamma > 1$, and $\zeta_+ > -\gamma$, which is
# $\gamma > \sqrt{2\pi - 1}$. The paper's proof has the first formula as a one-sided bound. That it
# is the exact limit, the limit of $\zeta_-$ and the threshold are derived here.

# %%
ds = np.unique(np.geomspace(2, 1e10, 60).astype(int))
flips = np.array([theory.ntk_flip_points(k, gamma) for k in ds])
own = theory.ntk_flip_points(d, gamma)
limits = [np.nan, np.nan]  # there are none without a gap
if gamma > 0:
    limits = [-(1 - 1 / np.pi) * gamma - (2 - 1 / np.pi) / gamma, 1 / gamma]

# %% tags=["hide-input"]
plus, minus, far_plus, far_minus = (report.formatted(z, ".3f") for z in (*own, *limits))
theory_figures.curves(
    ds,
    {
        "ζ₊": flips[:, 0],
        "ζ₋": flips[:, 1],
        "A.6's bound 0.73": 0.73,
        "A.6's bound −0.95γ": -0.95 * gamma,
    },
    dots={"limits": ([ds[-1]] * 2, limits)},
    labels=("d", f"flip point, for γ = {gamma:g}"),
    xscale="log",
    alt=f"As d grows, the flip points approach {far_plus} and {far_minus}.",
)

# %% [markdown]
# At our $d$ the flips are at {glue:text}`plus` and {glue:text}`minus`, and their limits are
# {glue:text}`far_plus` and {glue:text}`far_minus`. So a move of {glue:text}`move` changes the
# negative point's label, while [the most robust classifier](ifm_theory.ipynb#the-price) withstands
# any move shorter than {glue:text}`radius` in L2.
#
# ### Where the theorem holds
#
# The map shows the *worst mixed margin*, the smaller of $-f_+(-\gamma)$ and $f_-(\gamma)$. Theorem
# 4.2's conclusion holds where that is positive: in the orange, above the solid line. The proof
# covers only the part of the dashed wedge where $d$ is large and $\gamma/\sqrt d$ small. At finite
# $d$, the map is numerical evidence and not a proof. The table closes in on the threshold.

# %%
ds, gammas = np.unique(np.geomspace(2, 1e8, 30).astype(int)), np.geomspace(0.2, 100, 45)
margins = np.array([[lazy.Classifier(k, g).mixed_margin() for k in ds] for g in gammas])

# %% tags=["hide-input"]
theory_figures.mixing_map(
    ds,
    gammas,
    margins,
    f"The conclusion holds at {(margins > 0).sum()} of {margins.size} grid points. The "
    f"largest γ at which it fails is {gammas[(margins <= 0).any(1)].max():.2f}.",
)

# %% tags=["hide-input"]
report.grid(
    ["Worst mixed margin", "d = 10", "d = 10³", "d = 10⁶", "d = 10¹²"],
    [
        [f"γ = {g:g}"]
        + [
            report.formatted(lazy.Classifier(k, g).mixed_margin(), ".4f")
            for k in (10, 1000, 10**6, 10**12)
        ]
        for g in (1, 2, 2.29, 2.31, 7)
    ],
)

# %% [markdown]
# ## A real network, trained lazily
#
# Does a finite network end at this classifier? We train $\alpha\,(h - h_0)$, where $h$ is a network
# with a random bias and $h_0$ is its output at the start, by the normalised descent of the previous
# chapter. Each ingredient has a job, and we take them away one at a time.
#
# - **Width** brings the network's own kernel close to $K$.
# - A large **scale** $\alpha$ lets tiny moves of the weights fit the data, so the kernel stays put.
# - **Centring** removes the random function $h_0$, which the scale would magnify and which training
#   corrects only at the points of $D$.
#
# The error is the relative L2 distance from $f_+$ and $f_-$ over $-\gamma \le \zeta \le \gamma$ (at
# least $\pm1$), after scaling the network's mean absolute output on $D$ to one. We cap $\gamma$ at
# 2: in so few dimensions a wider gap makes even the rich network resemble the kernel, and agreement
# would show nothing.

# %%
capped = min(gamma, 2)
x, y = rich.point_masses(few, capped)
f, zeta = lazy.Classifier(few, capped), np.linspace(-1, 1, 21) * max(capped, 1)
slid = np.repeat(x[[0, -1]], len(zeta), axis=0)  # a positive, then the negative
slid[:, 0] = np.tile(zeta, 2)
predicted = np.append(f(zeta, 1), f(zeta, -1))

recipes = {
    "width 16,384": (16_384, "random bias", {}),
    "width 4,096": (4096, "random bias", {}),
    "width 256": (256, "random bias", {}),
    "4,096, scale 1": (4096, "random bias", {"scale": 1}),
    "4,096, scale 0.1": (4096, "random bias", {"scale": 0.1}),
    "4,096, not centred": (4096, "random bias", {"centred": False}),
    "4,096, zero bias": (4096, "zero bias", {}),
}
rows = []
for seed in seeds:
    trained = {}
    for name, (width, start, changes) in recipes.items():
        first = networks.lazy_network(few, width, start=start, seed=seed)
        trained[name] = first, networks.train_lazy(first, x, y, **changes)
    trained["rich"] = [networks.train_rich(x, y, steps=n, seed=seed) for n in (0, 1000)]
    for name, (first, last) in trained.items():
        outputs = last(slid) / abs(last(x)).mean()
        error = np.linalg.norm(outputs - predicted) / np.linalg.norm(predicted)
        moved = np.linalg.norm(last.theta - first.theta) / np.linalg.norm(first.theta)
        rows.append([name, seed, error, moved, last.linear_share, outputs])
finite = pd.DataFrame(
    rows, columns=["network", "seed", "error", "moved", "share", "outputs"]
)

# %% tags=["hide-input"]
report.plot(
    finite,
    "error",
    "network",
    kind="dots",
    log="x",
    percent="x",
    labels=("distance from the kernel's classifier, one dot a seed", ""),
    alt="The error of each recipe, as in the table below.",
)

# %% tags=["hide-input"]
report.table(
    finite.assign(moved=np.log10(finite.moved)),
    "network",
    error="Error, %",
    moved=("Relative move of the weights, log₁₀", "z.1f"),
    share="Weight on x₁, %",
)

# %% [markdown]
# The scale is 1,000 unless stated. Below, the widest lazy network stands beside the kernel's
# prediction and beside a rich network of width 64, on the same data. In the rich regime, once
# $\gamma > 1/\sqrt{11}$, the two curves merge, because the weights have left the other coordinates.
# In the lazy regime they stay apart, and the weights still look random, with $1/d$ of their square
# on $x_1$: the bias of so lazy a network cannot be read from its weight matrix.

# %% tags=["hide-input"]
panels = {"width 16,384": "lazy network", "rich": "rich network"}
drawn = [("the kernel", 0, predicted)] + [
    (panels[r.network], r.seed, r.outputs)
    for r in finite.itertuples()
    if r.network in panels
]
rests = np.repeat(["f₊", "f₋"], len(zeta))
sections = pd.concat(
    pd.DataFrame(dict(model=name, seed=seed, zeta=slid[:, 0], output=out, rest=rests))
    for name, seed, out in drawn
)
apart = {
    name: np.ptp(out.reshape(2, -1), axis=0).max() for name, s, out in drawn if s == 0
}
kernel_gap, lazy_gap, rich_gap = (f"{gap:.2f}" for gap in apart.values())
report.plot(
    sections,
    "zeta",
    "output",
    hue="rest",
    panel="model",
    columns=3,
    labels=("the first coordinate ζ", "output"),
    alt=f"The two curves differ by at most {kernel_gap}, {lazy_gap} and {rich_gap}.",
)

# %% [markdown]
# The two curves differ by at most {glue:text}`kernel_gap` for the kernel. For the first seed, that
# is {glue:text}`lazy_gap` in the lazy network and {glue:text}`rich_gap` in the rich one.
#
# ## Claims

# %% tags=["hide-input"]
report.glue(gamma=f"{gamma:g}", d=f"{d:,}", few=few, plus=plus, minus=minus)
report.glue(kernel_gap=kernel_gap, lazy_gap=lazy_gap, rich_gap=rich_gap)
report.glue(far_plus=far_plus, far_minus=far_minus)
report.glue(
    move=report.formatted(gamma + own[1], ".2f"),
    radius=f"{np.sqrt(gamma**2 + (d - 1) / 4):.2f}",
)
covered = [(10**k, g) for k in range(4, 13) for g in (7, 10, 30, 100, 1000)]
covered = {
    f"d = {k}, γ = {g}": lazy.Classifier(k, g) for k, g in covered if 100 * g * g <= k
}
extremes = pd.DataFrame(
    {name: (c.flip(1) / c.gamma, c.flip(-1)) for name, c in covered.items()}
).T
line = np.geomspace(1, 1e4, 30)  # multiples of A.6's bounds
where = f"{len(covered)} pairs with 7 ≤ γ ≤ 1,000, γ ≤ √d/10 and d up to 10¹²"
distances = widest.groupby("start", sort=False).error
wide = finite[finite.network == "width 16,384"]
report.claims(
    report.Claim(
        source="Theorem 3.2",
        evidence="Which networks have this kernel?",
        statement="A wide lazy network has the kernel that Appendix A.2 analyses.",
        published="a cited theorem, for the start of Section 3.2",
        ours="; ".join(f"{name}: {report.spread(e)}% away" for name, e in distances),
        rule="at width 100,000, each seed is within 1% of a multiple of K",
        holds={f"the start “{name}”": e.max() <= 0.01 for name, e in distances},
    ),
    report.Claim(
        source="Equation 3",
        evidence="A real network, trained lazily",
        statement="A wide network trained lazily tends to the kernel's max-margin classifier.",
        published="an argument from cited results",
        ours=f"the error is {report.spread(wide.error)}% at width 16,384, centred and scaled",
        rule="each seed's error is at most 2%",
        holds={f"seed {r.seed}": r.error <= 0.02 for r in wide.itertuples()},
    ),
    report.Claim(
        source="Claim A.7",
        evidence="The classifier, in closed form",
        statement="Every point of D is a support vector.",
        published="a proof, for large d",
        ours=f"the solver uses {solved.support.sum()} of {solved.n.sum()} points; the signs "
        f"of A and B were checked at {where}",
        rule="the solver uses every point and agrees with the closed form, and A > 0 > B",
        holds={f"d = {r.d}": r.agree and r.support == r.n for r in solved.itertuples()}
        | {name: c.A > 0 > c.B for name, c in covered.items()},
    ),
    report.Claim(
        source="Theorem 4.2",
        evidence="Where the theorem holds",
        statement="A mixed point gets the label of its first coordinate.",
        published="a proof, for 7 ≤ γ < ε√d and large d",
        ours="the worst mixed margin is "
        f"{min(c.mixed_margin() for c in covered.values()):.3f} over {where}",
        rule="f₊(−γ) < 0 < f₋(γ) at each pair",
        holds={name: c.mixed_margin() > 0 for name, c in covered.items()},
    ),
    report.Claim(
        source="Theorem A.6",
        evidence="Where the label flips",
        statement="The label is positive for ζ ≥ 0.73, and negative for ζ ≤ −0.95γ.",
        published="a proof, for the same range",
        ours=f"the flips lie between {report.formatted(extremes[0].min(), '.3f')}γ and "
        f"{extremes[1].max():.3f} over the same pairs",
        rule="both outputs have that sign at each bound, and at 29 multiples of it up to 10,000",
        holds={
            name: all(
                c(0.73 * line, label).min() > 0 > c(-0.95 * c.gamma * line, label).max()
                for label in (1, -1)
            )
            for name, c in covered.items()
        },
    ),
)

# %% [markdown]
# ## Exercises
#
# **1.** At $\gamma = 2$, below the threshold, how many coordinates does it take to outvote the
# first?

# %% tags=["hide-cell"]
low, high = 2, 10**6  # the conclusion holds at the first, and not at the second
while high - low > 1:
    middle = (low + high) // 2
    holds = lazy.Classifier(middle, 2).mixed_margin() > 0
    low, high = (middle, high) if holds else (low, middle)
report.Text(
    f"The conclusion first fails at d = {high:,}. The flip approaches its limit only like "
    "1/√d, so an experiment in a few hundred dimensions would miss the failure."
)

# %% [markdown]
# **2.** Library SVMs fit an intercept that costs nothing. The kernel already has a bias, so does
# that matter? Imitate a free intercept by adding a large constant to the kernel.

# %% tags=["hide-cell"]
free = lazy.Classifier(11, 7, lambda *products: lazy.ntk(*products) + 1e6)
report.Text(
    f"At d = 11 and γ = 7, the positives' flip moves from "
    f"{report.formatted(theory.ntk_flip_points(11, 7)[0], '.3f')} to "
    f"{report.formatted(free.flip(1), '.3f')}. The network pays for its biases like any "
    "other weight, so an SVM with a free intercept is a different classifier."
)
