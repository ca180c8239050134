"""The trunk that suits a user's images, when the settings name none."""

from balearn.base.errors import InputError, MissingLibraryError
from balearn.data.defaults import stored_size
from balearn.learner.options import Options
from balearn.learner.sources.source import Survey
from balearn.models.trunks.pretrained import fetch
from balearn.settings.methods import NO_TRUNK, PRETRAINED_SIDE, TRUNKS, find_model
from balearn.settings.pairs import model_misfit
from balearn.settings.resolver import TrunkChoice

PRETRAINED = "facebook/dinov2-small"
_PHOTOGRAPH_SIDE = 32  # smaller pictures, and grey ones of this size, are nothing like its training


def choose_trunk(options: Options, survey: Survey | None) -> tuple[TrunkChoice, str]:
    """The trunk, and why. There is no survey of inputs that are used as they are."""
    trunk, why = options.resolver.given_trunk(options.recipe), "as you asked"
    is_default = trunk is None
    if trunk is None:
        trunk, why = _by_default(options, survey)
    elif survey is None and (trunk.pretrained or trunk.name in TRUNKS):
        raise InputError(f"trunk {trunk.name} takes images, and these are features")
    if problem := model_misfit(options.model.method, trunk):
        raise InputError(f"{options.model.name} cannot go with {trunk.name}: {problem}")
    options.check_recipe_applies(options.methods(trunk)[0])
    if is_default and trunk.pretrained:
        _fetch_default()
    return trunk, why


def _fetch_default() -> None:
    try:
        fetch(PRETRAINED)
    except InputError as error:
        by_hand = (
            f"Or run `hf download {PRETRAINED} --local-dir dinov2` on another machine, copy that "
            "folder here, and set trunk=dinov2. "
        ) * (not isinstance(error, MissingLibraryError))
        raise InputError(
            f"{error}. {by_hand}Or set trunk=small to train from scratch, which on photographs "
            "takes many more labels"
        ) from error


def _by_default(options: Options, survey: Survey | None) -> tuple[TrunkChoice, str]:
    if survey is None:
        return TrunkChoice(NO_TRUNK, NO_TRUNK), "since the inputs are features already"
    small, model = options.resolver.trunk("small"), options.model
    if find_model(model.method.base).throughout:
        return small, f"since {model.name} trains its trunk"
    if max(stored_size(survey.sizes, None, PRETRAINED_SIDE)) < _PHOTOGRAPH_SIDE + survey.grey:
        return small, "since pretraining on photographs does not suit such small images"
    return options.resolver.trunk(PRETRAINED), "which suits photographs"
