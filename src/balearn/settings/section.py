"""What every group of settings has in common."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number, not true or false")
    return value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | dict | int | float) else value


def as_text(value: Any) -> Any:
    return str(value) if type(value) is int else value


Name = Annotated[str, BeforeValidator(as_text), Field(min_length=1)]
Listed = BeforeValidator(_as_list)
Whole = Annotated[int, BeforeValidator(_not_a_flag)]
Real = Annotated[float, BeforeValidator(_not_a_flag)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class RecipeSection(Section):
    trunk: str | None = None
    """This recipe's trunk, when it should differ from the study's `trunk`."""


class Convergence(RecipeSection):
    min_epochs: Whole = Field(15, ge=1)
    """Train at least this many epochs."""
    max_epochs: Whole = Field(1000, ge=1)
    """Stop here even if the validation loss still falls."""
    patience: Whole = Field(5, ge=1)
    """Converged once this many epochs in a row fail to beat the best validation loss."""
    tolerance: Real = Field(5e-5, ge=0)
    """An epoch beats the best if it is lower by a factor of 1 + this."""
    exact_validation: bool = False
    """Draw whole weight matrices to validate, not hidden units from their mean and variance."""
