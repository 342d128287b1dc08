"""The audit: does a model lean on a shortcut, and does it meet the paper's definition of bias?"""

from datetime import UTC, datetime
from typing import Any

from ldsb_lib._support import checks, devices
from ldsb_lib._support.jsonable import plain
from ldsb_lib.auditing import definition, finding, inputs, meaning
from ldsb_lib.auditing.result import Audit, deferred
from ldsb_lib.auditing.subject import Subject
from ldsb_lib.runs import Run


def audit(
    features: checks.ArrayLike,
    labels: checks.ArrayLike = None,
    *,
    model: Any = None,
    groups: checks.ArrayLike = None,
    predictions: checks.ArrayLike = None,
    edited: checks.ArrayLike = None,
    seed: int = 0,
    classes: checks.ArrayLike = None,
    steps: int = 2000,
    device: str = "auto",
) -> Audit:
    """Test whether a classifier leans on a shortcut, and whether it reads only a few directions.

    `features` is an (n, d) array, sparse matrix or data frame, with (n,) `labels` of any type; or
    it is the result of `load_features`, which brings those and any pictures or sentences. A frame
    may hold text, categories and missing values.

    `model` is a torch module, a fitted scikit-learn classifier or pipeline, or a function from
    rows to logits, and is left as it was. Give it rows that it was not trained on. `classes` lists
    the label of each output, if they are not in sorted order. A model that cannot be called may
    give its (n,) `predictions` instead. With neither, the audit trains classifiers of its own and
    judges those. Its heads take `steps` steps on `device`.

    The audit guesses at a cue by itself. To name one, give its (n,) values as `groups`, or give
    as `edited` the same rows with the cue changed.

    The verdict takes most of the time. With no `model` and no pictures, it is computed when the
    result is first shown or saved, or when a field other than those of the finding is first read.
    """
    run = Run(seed=seed, steps=checks.integer("steps", steps), balanced=True)
    devices.choose(device)
    rows = inputs.gather(features, labels, model, edited, groups=groups, predictions=predictions)
    subject = Subject(rows, model, classes, run, device)
    found, setting = finding.find(subject), _setting(subject)
    found["evidence"] = plain(found["evidence"])

    def judge() -> Audit:
        record = definition.judge(subject)
        record.notes, record.setting = subject.notes + record.notes, setting | record.setting
        return Audit(**found, **vars(record))

    # A model or a picture might be changed, or gone, by the time that the verdict is read.
    return judge() if model is not None or rows.source.pictures else deferred(found, judge)


def _setting(subject: Subject) -> dict[str, Any]:
    rows = subject.rows
    return {
        "name": rows.source.name,
        "date": datetime.now(UTC).date().isoformat(),
        "rows": len(rows),
        "distinct": len(rows.distinct),
        "scored": len(subject.scored),
        "held_out": len(subject.held),
        "classes": sorted(map(str, rows.classes)),
        "seed": subject.seed,
        "model": "your model" if subject.is_users else "a quick head",
        "imitated": subject.is_users and not subject.is_callable,
        "embedded": meaning.is_embedding(rows),
    }
