"""The image sets as the heads see them: frozen features, in three splits."""

import torch
from torch import Tensor

from ldsb_lib._support import checks
from ldsb_lib.data.dataset import Dataset, Task

DEFAULT_BACKBONE = "timm/resnet50.a1_in1k"
DATASETS = ("b-imagenette", "imagenette", "waterbirds", "mnist-cifar")
MANY_CLASSES = ("tiny-imagenet", "imagenet")


def load_task(
    name: str,
    *,
    backbone: str = DEFAULT_BACKBONE,
    image_size: int | None = None,
    device: str = "auto",
    pictures: int | None = None,
) -> Task:
    """An image set as (n, d) features of a frozen backbone, which are cached.

    `name` is "b-imagenette", "imagenette", "waterbirds", "mnist-cifar", "tiny-imagenet" or
    "imagenet". `image_size` is in pixels, and by default the backbone's own. `pictures` is the most
    to take from each split, at even spaces, so that the classes keep their shares.

    A set with no validation split of its own gives up every tenth training row to make one.
    Waterbirds' validation and test rows are weighted by their group's share of the training set.
    """
    checks.choice("The data set", name, DATASETS + MANY_CLASSES)
    # Imported here because timm alone takes as long to import as torch does.
    from ldsb_lib.data.backbone import Backbone  # noqa: PLC0415
    from ldsb_lib.data.images import IMAGE_SETS  # noqa: PLC0415

    whole = IMAGE_SETS[name]()  # first, so that a missing set is reported at once
    model = Backbone(backbone, size=image_size, device=device)
    splits = {}
    for split, images in whole.items():
        rows = spaced(len(images.labels), pictures)
        features = model.features([images.pictures[i] for i in rows])
        groups = None if images.groups is None else images.groups[rows]
        splits[split] = Dataset(features, images.labels[rows], groups)
    train = splits.pop("train")
    if "validation" not in splits:
        held_out = torch.arange(len(train)) % 10 == 0
        train, splits["validation"] = train.take(~held_out), train.take(held_out)
    return _task(name, train, splits["validation"], splits["test"])


def spaced(count: int, most: int | None) -> Tensor:
    """The places of at most `most` of `count` rows, evenly spread. None takes them all."""
    kept = count if most is None else min(count, checks.integer("pictures", most, 2))
    return torch.arange(kept) * count // kept


def miniature_task(name: str, *, shortcut: float = 1, columns: int = 64) -> Task:
    """A small float64 stand-in for an image set, on which a study runs in a moment.

    Its classes overlap, so that heads make mistakes, and a second attribute follows the label in
    training but not elsewhere, as the background does in Waterbirds. `shortcut` is how many times
    further apart its means lie than the classes' do.
    """
    classes = 12 if name in MANY_CLASSES else 3 if name == "imagenette" else 2
    generator = torch.Generator().manual_seed(0)
    means = torch.randn(2, classes, columns, generator=generator, dtype=torch.float64) / 5
    means[1] *= shortcut

    def split(n: int, agreement: float) -> Dataset:
        labels = torch.arange(n) % classes
        agrees = torch.rand(n, generator=generator, dtype=torch.float64) < agreement
        places = torch.where(agrees, labels, (labels + 1) % classes)
        noise = torch.randn(n, columns, generator=generator, dtype=torch.float64)
        return Dataset(means[0, labels] + means[1, places] + noise, labels, 2 * labels + agrees)

    return _task(name, split(240, 0.85), split(90, 0.5), split(120, 0.5))


def _task(name: str, train: Dataset, validation: Dataset, test: Dataset) -> Task:
    return Task(name, train, validation.weighted_like(train), test.weighted_like(train))
