"""Defaults as they were when a study folder began, so that an upgrade never redoes its work.

A job is identified by where it departs from these. A later release may therefore change a default
or add a setting. If a new setting's default is not the old behaviour, `_BEFORE` says what is.
"""

from collections.abc import Mapping
from typing import Any

from balearn.settings.schema import Settings

# For a folder that began before the setting existed.
_BEFORE: dict[str, dict[str, Any]] = {
    "study": {"trunk_precision": "float"},
    "data": {"near_copies": "anywhere"},
    "frugal": {"cluster_by": "thumbnails"},
}


class Defaults:
    def __init__(self, stored: Mapping[str, Any] | None = None) -> None:
        self.values: dict[str, Any] = dict(stored or {})

    def pin(self, topic: str, current: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults for `topic`: today's, except where the folder holds earlier ones."""
        earlier = _BEFORE.get(topic, {}) | self.values[topic] if topic in self.values else {}
        self.values[topic] = {**current, **earlier}
        return self.values[topic]

    def settings(self) -> dict[str, Any]:
        current = Settings().model_dump(mode="json")
        sections = {key: value for key, value in current.items() if isinstance(value, dict)}
        plain = {key: value for key, value in current.items() if key not in sections}
        return self.pin("study", plain) | {key: self.pin(key, v) for key, v in sections.items()}

    def departures(self, topic: str, values: Mapping[str, Any]) -> dict[str, Any]:
        pinned = self.values[topic]
        return {key: v for key, v in values.items() if key not in pinned or pinned[key] != v}
