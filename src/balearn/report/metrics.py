"""What a verdict can be about: each metric's direction, range and units."""

from dataclasses import dataclass, replace
from math import inf


@dataclass(frozen=True)
class Metric:
    column: str  # of the results
    name: str  # in a sentence
    axis_label: str
    higher_is_better: bool
    most: float = 1  # the least is 0
    scale: float = 1  # from a stored value to one that is shown
    decimals: int = 4
    unit: str = ""  # of a difference, as shown

    @property
    def sign(self) -> int:
        """Turns a difference into a gain, which is positive when it is an improvement."""
        return 1 if self.higher_is_better else -1

    def number(self, difference: float, sign: str = "") -> str:
        shown = round(self.scale * difference, self.decimals) + 0.0  # never a negative zero
        return f"{shown:{sign}.{self.decimals}f}".replace("-", "−")

    def signed(self, difference: float) -> str:
        return self.number(difference, "+")

    def with_unit(self, number: str) -> str:
        return f"{number} {self.unit}".rstrip()

    def verb(self, gain: float) -> str:
        return "raises" if self.sign * gain > 0 else "lowers"

    @property
    def gain_meaning(self) -> str:
        change = "rise" if self.higher_is_better else "fall"
        unit = f", in {self.unit}" if self.unit else ""
        return f"{change} in mean test {self.name} along the learning curve{unit}"


ACCURACY = Metric(
    "accuracy",
    "accuracy",
    "Test accuracy, %",
    higher_is_better=True,
    scale=100,
    decimals=2,
    unit="points",
)
BALANCED = replace(
    ACCURACY,
    column="balanced_accuracy",
    name="balanced accuracy",
    axis_label="Balanced accuracy, %",
)
NLL = Metric("nll", "NLL", "Test NLL, nats", higher_is_better=False, most=inf, unit="nats")
ECE = Metric("ece", "calibration error", "Calibration error (ECE)", higher_is_better=False)
METRICS = {metric.column: metric for metric in (ACCURACY, BALANCED, NLL, ECE)}
