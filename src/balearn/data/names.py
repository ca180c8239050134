"""What the names of folders, files and cells usually mean."""

import re

SPLIT_NAMES = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "eval"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_SPLIT_WORDS = SPLIT_NAMES | {"trainval": "train", "evaluation": "validation", "holdout": "test"}
_UNLABELLED = {"nolabel", "nolabels", "unlabeled", "unlabelled", "unannotated", "unsorted", "unsup"}
_WRAPPERS = {"images", "image", "img", "imgs", "jpegimages", "data", "dataset"}
_MASKS = {"masks", "mask", "annotations", "labels", "segmentations", "groundtruth", "gt"}


def plain_split(name: str) -> str | None:
    """The split that `name` stands for and could hardly not: `train`, `Test set`."""
    return SPLIT_NAMES.get(re.sub(r"^seg_|[ _-]?(set|data(set)?|images|split)$", "", name.lower()))


def hinted_split(name: str) -> str | None:
    """The split that is a word of `name`: `cifar_train`, `test1`, but also `bullet train`."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    splits = {_SPLIT_WORDS.get(word.lower()) for word in words} - {None}
    return plain_split(name) or (splits.pop() if len(splits) == 1 else None)


def means_unlabelled(name: str) -> bool:
    return re.sub(r"(images|data|set)$", "", _letters(name)) in _UNLABELLED


def means_images(name: str) -> bool:
    return _letters(name) in _WRAPPERS and not re.search(r"\d", name)


def means_masks(name: str) -> bool:
    return _letters(name) in _MASKS


def _letters(name: str) -> str:
    return re.sub(r"[\W\d_]", "", name.lower())
