"""The settings of the report."""

from typing import Annotated

from pydantic import Field

from balearn.settings.section import Listed, Real, Section


class Report(Section):
    """How results are shown. Changing these never retrains."""

    thresholds: Annotated[list[Annotated[Real, Field(gt=0, le=1)]], Listed] | None = None
    """Accuracies, as fractions, to count labels to; null suits the dataset."""
    figures: bool = True
    """Draw figures; false leaves the tables and the page."""
