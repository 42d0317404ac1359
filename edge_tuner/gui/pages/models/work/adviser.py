"""Works out the recommendation among the rows that are listed. Its caveat takes a simulation."""

from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QObject, Signal

from edge_tuner.app.models.ranking.ranker import among
from edge_tuner.app.models.ranking.rows import Ranking, Row
from edge_tuner.gui.state.background import Background

_TOPIC = "recommending"


class Adviser(QObject):
    """The Models page makes it, and tells it the rows after every keystroke."""

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.advice: Ranking | None = None  # of those rows, or of earlier ones while it is busy
        self._ranking: Ranking | None = None
        self._references: list[str] = []
        self._background = Background(self)

    @property
    def is_busy(self) -> bool:
        return self._background.busy(_TOPIC)

    def advise_on(self, ranking: Ranking, rows: Sequence[Row]) -> None:
        references = [row.offer.reference for row in rows]
        if not rows:
            self.take(ranking._replace(rows=(), recommended=None))
        elif ranking is not self._ranking or references != self._references:
            self._ranking = ranking
            self._references = references
            self._background.start(
                _TOPIC, partial(among, ranking, rows), self._show, partial(self._fail, ranking)
            )

    def take(self, advice: Ranking | None) -> None:
        """Takes a ranking that needs no narrowing, or none."""
        self._background.cancel(_TOPIC)
        self._ranking = None
        self.advice = advice

    def _show(self, advice: Ranking) -> None:
        self.advice = advice
        self.changed.emit()

    def _fail(self, ranking: Ranking, problem: str) -> None:
        self._show(ranking._replace(recommended=None, reason=problem, caveat=""))
