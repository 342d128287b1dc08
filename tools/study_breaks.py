"""For each stored table, faults in the study's own subject that its miniature must notice.

A break leaves the columns that label a row as they are, so that only a measurement can give it
away. Breaking the trainer would show in every table, and say nothing about any.
"""

from miniatures import Break


def _ignored(setting: str, always: object) -> Break:
    """Slab sets are drawn with one value of a setting, whatever their rows say."""
    shape = "make_slabs(n, **shape"
    wrong = f"{shape} | dict({setting}={always!r})"
    return Break(f"{setting} is ignored", "report/slabs:_draw", shape, wrong)


def _untrained(setting: str, always: object) -> Break:
    """Slab networks are trained with one value of a setting, whatever their rows say."""
    wrong = f"**recipe | dict({setting}={always!r})"
    return Break(f"{setting} is ignored", "report/slabs:trials", "**recipe", wrong)


# The method
NOT_REMOVED = Break(
    "the next member trains on the whole input",
    "orthop:train_orthop",
    "data.map(removed[-1].remove)",
    "data",
)
NOT_FOLDED = Break(
    "the projection is not put into the weights",
    "orthop:train_orthop",
    "_without(removed, head.weights[0].data)",
    "head.weights[0].data",
)
NOT_TOP = Break(
    "P misses the top singular direction",
    "subspace:Subspace.top",
    "eigenvectors.flip(1)",
    "eigenvectors.flip(1).roll(-1, 1)",
)
NOT_MIXED = Break(
    "P is not taken from the other row", "mixing:mix", "inside - inside[rows]", "inside"
)
NO_UNIFORMITY = Break("λ is always 1", "subspace_search:fit_subspace", "uniformity * ", "")
UNSQUARED = Break(
    "the effective rank takes singular values unsquared",
    "metrics:_shares",
    ".clamp(min=0)",
    ".clamp(min=0).sqrt()",
)
UNCENTRED = Break(
    "PCA is not centred", "subspace:Subspace.principal", " - data.features.mean(0)", ""
)
OWN_SEED = Break(
    "f_ind has the seed of f", "report/tuning:second_heads", "Run(seed=second,", "Run(seed=seed,"
)
HALF_NOISE = Break("the noise is halved", "geometry:with_noise", "* noise", "* noise / 2")
ONE_RATE = Break(
    "every run has the first one's rate", "training:Stack.__init__", "r.rate", "run.rate"
)
NO_DECAY = Break("decay is ignored", "training:Stack.__init__", "r.decay", "0")
FULL_CONTRAST = Break("the contrast is ignored", "data/faint:faint_part", "contrast * x", "x")
SHALLOW = Break(
    "layers past the first are linear",
    "heads:Head.forward",
    "layer < self.run.depth",
    "layer < 1",
)
OTHER_RANK = Break("rank 150 becomes 149", "paper_rank", "min(150", "min(149")

# The repair
UNWEIGHTED = Break(
    "the repair balances classes, not groups",
    "ridge:balancing",
    "** (-power)",
    "** 0.0",
)
NO_GUESS = Break(
    "the cue's clusters do not settle",
    "cues:_settled",
    "range(_ROUNDS)",
    "range(1)",
)
NO_BLEND = Break(
    "the blend ignores the attribute",
    "repair:_blended",
    "balancing(labels, attribute, power)",
    "balancing(labels, labels, power)",
)
DECLINING = [
    Break("a doubted repair is made", "repair:RobustClassifier.fit", "before if doubt else ", ""),
    Break(
        "a doubted cue is kept",
        "repair:_shortcuts",
        "(none, pointed, cue.doubt)",
        "(cue.attribute, pointed, '')",
    ),
    Break(
        "held-out rows never object",
        "repair:RobustClassifier.fit",
        "account.doubt(repair, is_guessed=groups is None)",
        "''",
    ),
    Break("the blend always wins", "refitting:Account.best", "if is_ahead and", "if True or"),
]
NOT_HELD_OUT = Break(
    "the ridge's scores are not held out",
    "ridge:Ridge.scores",
    "_left_out(fitted, self._leverages[penalty], centred)",
    "fitted",
)
UNEVEN = Break("retraining takes whole groups", "retrained", "[:size]", "")
NO_GROUPS = Break("the given groups are dropped", "repairs", "rows.labels, groups", "rows.labels")
FIRST_ALONE = Break(
    "OrthoP is scored as a plain head", "heads", "'OrthoP', orthop,", "'OrthoP', orthop.members[0],"
)
MATCH = [
    UNWEIGHTED,
    Break("XRM flips no label", "twins", "np.where(flips, held_out > 0, labels)", "labels"),
    Break("XRM's groups are the classes", "found_groups", ".any(0)", ".any(0) * 0"),
    Break("group DRO keeps equal weights", "group_dro", "np.exp(pulls *", "np.exp(0 *"),
]

# Slabs
NO_CORRUPTION = _ignored("noise", 0)
ONE_SIZE = Break("n is ignored", "report/slabs:_draw", "make_slabs(n,", "make_slabs(200,")
SMALL_SIZES = Break(
    "n is capped at the sweep's second size",
    "report/slabs:trials",
    "_training_sets(setting, seeds)",
    "_training_sets(setting | dict(n=min(setting['n'], "
    "sorted({x['n'] for x in settings})[1])), seeds)",
)
ONE_LENGTH = Break(
    "steps is ignored",
    "report/slabs:trials",
    "**recipe",
    "**recipe | dict(steps=settings[0]['steps'])",
)
CLEAN_TEST = Break(
    "validation has the training noise", "report/slabs:trials", "setting | noise", "setting"
)
NOT_EDITED = Break(
    "the training set is not edited", "report/slabs:retrained", "edit(trial)", "trial.train"
)

# Collages
NOT_SWAPPED = Break(
    "the digits are not swapped", "scores", "collages.swapped.test", "collages.plain.test"
)
KEPT = Break("P stays in the training rows", "without", ".map(P.remove)", "")

BREAKS = {
    "audit.benchmark": [
        Break(
            "the cue is not balanced away",
            "cues:examine",
            "labels, cue.attribute)",
            "labels, labels)",
        ),
        Break("no mark is planted", "case", "* bool(agreement)", "* 0"),
    ],
    "audit.datalab": [
        Break("the mark always agrees", "case", "< (agreement or 1)", "< 1"),
    ],
    "audit.detection": [
        Break("no mark is planted", "case", "* bool(agreement)", "* 0"),
    ],
    "audit.reseeding": [
        Break("the seed is ignored", "audited", "seed=seed", "seed=0"),
    ],
    "disagreements.contrast_search": [FULL_CONTRAST],
    "disagreements.faint_pictures": [
        FULL_CONTRAST,
        Break("f is not shaken", "shaken", "key=is_enough) * step", "key=is_enough) * 0"),
    ],
    "disagreements.other_recipes": [
        Break(
            "every recipe is rich", "other_recipes", "**recipe,", "**recipe | dict(regime='rich'),"
        ),
        Break("the bare head trains on the whole input", "compare", ".map(P.remove)", ""),
    ],
    "disagreements.small_pictures": [NOT_REMOVED, NOT_FOLDED],
    "lazy_empirics.initial_scale": [
        Break("the scale is ignored", "heads:Head.initialise", "self.run.scale * ", "")
    ],
    "lazy_empirics.rank_history": [
        UNSQUARED,
        Break(
            "lazy heads start too small", "heads:_draw", "drawn / inputs ** 0.5", "drawn / inputs"
        ),
    ],
    "lazy_empirics.sensitivity": [
        NO_UNIFORMITY,
        Break(
            "rank(P) is ignored", "sensitivity", "find_p(head, task, rank)", "find_p(head, task, 1)"
        ),
    ],
    "lazy_empirics.table_2": [
        Break("P is not searched for", "find_p", "head.run.regime == 'rich'", "True"),
        UNCENTRED,
    ],
    "lazy_empirics.tuning_grid": [
        ONE_RATE,
        NO_DECAY,
        Break("the test rows choose", "tuning_grid", "task.validation", "task.test"),
    ],
    "orthop.alignment": [
        Break("the scale is ignored", "alignment", "scale * x", "x"),
        Break(
            "c is no cosine", "geometry:alignment", "torch.cosine_similarity", "torch.linalg.vecdot"
        ),
    ],
    "orthop.boundaries": [
        NOT_REMOVED,
        Break(
            "the plane misses the mean", "geometry:margins_in_plane", "centre + points", "points"
        ),
        Break("few lines are tried", "geometry:linear_fit_accuracy", "arange(720", "arange(7"),
    ],
    "orthop.diversity": [
        NOT_REMOVED,
        OWN_SEED,
        Break("the worse model divides", "metrics:mistake_diversity", "min(", "max("),
    ],
    "orthop.members": [
        Break(
            "only the latest subspace is removed",
            "orthop:train_orthop",
            "data.map(removed[-1].remove)",
            "Dataset(x, indices).map(removed[-1].remove)",
        )
    ],
    "orthop.noise": [HALF_NOISE, NOT_REMOVED],
    "orthop.weaker": [NOT_REMOVED, NOT_MIXED],
    "repair.heads": [FIRST_ALONE, NOT_REMOVED],
    "repair.linear": [UNWEIGHTED, NO_GUESS, NO_BLEND, NOT_HELD_OUT, NO_GROUPS, UNEVEN],
    "repair.match": [*MATCH, NO_BLEND],
    "repair.match_dinov2": MATCH[:2],
    "repair.match_text": MATCH[:2],
    "repair.planted_heads": [FIRST_ALONE, NOT_REMOVED],
    "repair.planted_linear": [UNWEIGHTED, NO_BLEND, *DECLINING],
    "rich_empirics.controls": [
        UNCENTRED,
        Break(
            "the class means are not centred",
            "subspace:Subspace.class_means",
            " - means.mean(0)",
            "",
        ),
    ],
    "rich_empirics.features": [
        Break(
            "pictures are not cropped",
            "data/backbone:Backbone.__init__",
            "(**config)",
            "(**config | dict(crop_pct=1.0))",
        ),
        Break(
            "the size is ignored", "data/backbone:Backbone.__init__", "size is not None", "False"
        ),
        Break("the contrast is ignored", "data/backbone:Backbone.compute", "self._contrast * ", ""),
        Break(
            "arrays are not standardised",
            "data/backbone:Backbone._prepare",
            "*self._colours",
            "0, 1",
        ),
        Break("grey trucks keep their colour", "data/planted:picture", "if grey", "if False"),
    ],
    "rich_empirics.rank_curve": [
        Break("the rank is ignored", "rank_curve", "top.first(k)", "top.first(1)")
    ],
    "rich_empirics.rank_history": [UNSQUARED, NO_DECAY],
    "rich_empirics.spectra": [UNSQUARED],
    "rich_empirics.table_1": [NOT_TOP, NOT_MIXED],
    "scale_and_depth.class_counts": [
        Break("every class is kept", "class_counts", "order[:c]", "order"),
        Break("90% of the accuracy suffices", "sufficient_rank", "0.95", "0.9"),
    ],
    "scale_and_depth.deep_mixing": [SHALLOW],
    "scale_and_depth.figure_6": [UNSQUARED],
    "scale_and_depth.layer_ranks": [
        Break(
            "every layer gets the first one's rank",
            "training:Stack.record",
            "effective_ranks(weight)",
            "effective_ranks(self.weights[0])",
        )
    ],
    "scale_and_depth.ratios": [
        OTHER_RANK,
        Break("the mixed logit divides", "ratios", ") / mixed.logits", ") / after"),
    ],
    "scale_and_depth.table_5": [OTHER_RANK],
    "scale_and_depth.table_6": [
        OTHER_RANK,
        NOT_REMOVED,
    ],
    "scale_and_depth.tuning": [ONE_RATE, NO_DECAY],
    "slab_factors.dimension": [_ignored("d", 20)],
    "slab_factors.full_both": [_ignored("side", None), _ignored("next_side", 0.25)],
    "slab_factors.full_lms": [
        _ignored("d", 50),
        _ignored("next_side", None),
        _untrained("depth", 2),
    ],
    "slab_factors.full_ms": [_ignored("noise", 0.1), _ignored("simple", "linear")],
    "slab_factors.headline": [_untrained("depth", 2)],
    "slab_factors.leak": [
        _ignored("next_side", None),
        Break("the leak's length includes S", "with_leak", "S.remove(x)", "x"),
    ],
    "slab_factors.maps": [
        NO_CORRUPTION,
        _ignored("side", None),
        Break("the votes do not move S", "with_votes", "x[:, 0] = s", "pass"),
    ],
    "slab_factors.noise": [_ignored("noise", 0.1), ONE_SIZE],
    "slab_factors.side": [_ignored("side", None), _untrained("activation", "relu")],
    "slab_factors.size": [ONE_SIZE, SMALL_SIZES, ONE_LENGTH],
    "slab_law.blanking": [
        Break("no digit is blanked", "blanking", "blank.features", "plain.features"),
        Break("the set is not diluted", "blanking", "size or count", "count"),
    ],
    "slab_law.by_heart": [
        Break("the slabs stay with their rows", "without_slabs", "x.roll(1, dims=0)", "x")
    ],
    "slab_law.fresh": [NO_CORRUPTION, _untrained("decay", 5e-4)],
    "slab_law.full_size": [NO_CORRUPTION, _ignored("slabs", 7)],
    "slab_law.grid": [NO_CORRUPTION, _ignored("slabs", 7), _ignored("d", 10), ONE_SIZE, CLEAN_TEST],
    "slab_law.limits": [
        _ignored("rotate", True),
        _ignored("side", None),
        _ignored("simple", "linear"),
        _untrained("decay", 5e-4),
    ],
    "slab_law.outside": [NO_CORRUPTION, _ignored("d", 10)],
    "slab_law.sizes": [ONE_SIZE, SMALL_SIZES],
    "slab_remedies.corruption": [NO_CORRUPTION, CLEAN_TEST],
    "slab_remedies.orthop": [NOT_REMOVED, NOT_EDITED],
    "slab_remedies.seeds": [NOT_EDITED, ONE_LENGTH],
    "slab_remedies.shah": [
        _ignored("slabs", 7),
        Break("the AUC of S has the other row's labels", "with_auc", "y[mixed.partners[0]]", "y"),
    ],
    "which_cue.corrupted_digits": [
        Break("no digit is corrupted", "corrupted_digits", "lots < share", "lots < 0")
    ],
    "which_cue.more_members": [NOT_REMOVED],
    "which_cue.photograph_alone": [
        Break(
            "the digit is not blanked", "data/collages:_versions", "torch.zeros_like", "torch.clone"
        )
    ],
    "which_cue.pixel_directions": [
        NOT_REMOVED,
        Break("the wrong half is the digit's", "pixel_directions", "chunk(2)[0]", "chunk(2)[1]"),
    ],
    "which_cue.spectral_decoupling": [
        Break("the penalty is halved", "decoupled_head", "penalty / 2", "penalty / 4")
    ],
    "which_cue.swap_backgrounds": [
        Break("other groups are scored", "swap_backgrounds", "in (1, 2)", "in (0, 3)"),
        Break("the groups are not made equal", "one_cue_readers", "train.take(even)", "train"),
    ],
    "which_cue.swap_digits": [
        Break("digits stay in their class", "data/collages:_versions", "len(digits) // 2", "1"),
        NOT_REMOVED,
    ],
    "which_cue.twins": [
        Break("the twin has no covariance", "data/twins:gaussian_twin", "noise @ root", "noise")
    ],
    "which_cue.without_class_means": [KEPT],
    "which_cue.without_swap_directions": [
        KEPT,
        Break(
            "the swap is not subtracted",
            "without_swap_directions",
            " - collages.plain.train.features",
            "",
        ),
    ],
}
