"""Defaults as they were when a study folder began, so that an upgrade never redoes its work.

A job is identified by where it departs from these. A later release may therefore change a default
or add a setting, provided that a new setting's default keeps the old behaviour.
"""

from collections.abc import Mapping
from typing import Any

from balearn.settings.schema import Settings


class Defaults:
    def __init__(self, stored: Mapping[str, Any] | None = None) -> None:
        self.values: dict[str, Any] = dict(stored or {})

    def pin(self, topic: str, current: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults for `topic`: today's, except where the folder holds earlier ones."""
        self.values[topic] = {**current, **self.values.get(topic, {})}
        return self.values[topic]

    def settings(self) -> dict[str, Any]:
        current = Settings().model_dump(mode="json")
        sections = {key: value for key, value in current.items() if isinstance(value, dict)}
        plain = {key: value for key, value in current.items() if key not in sections}
        return self.pin("study", plain) | {key: self.pin(key, v) for key, v in sections.items()}

    def departures(self, topic: str, values: Mapping[str, Any]) -> dict[str, Any]:
        pinned = self.values[topic]
        return {key: v for key, v in values.items() if key not in pinned or pinned[key] != v}
