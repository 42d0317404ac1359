"""The answer to the page's question, above the table."""

from collections.abc import Callable

from PySide6.QtWidgets import QProgressBar

from edge_tuner.app.models.ranking.rows import Ranking, Row
from edge_tuner.gui.pages.models.table.columns import RECOMMENDED_SIGN
from edge_tuner.gui.widgets.building_blocks import Card, ElidedLabel, button, label, no_mnemonic, row
from edge_tuner.gui.widgets.clamped_label import ClampedLabel
from edge_tuner.gui.widgets.disabling import enable_unless

_BAR_STEPS = 100


class RecommendationCard(Card):
    """Names the recommended row with its reason. Its height is fixed, so the table under it never moves."""

    def __init__(self, on_take: Callable[[Row], object]) -> None:
        super().__init__()
        self.row: Row | None = None
        self.headline = ElidedLabel("brand")
        self.reason = ClampedLabel(3, "reason")
        self.take = button(
            "Take it",
            "Put the recommended row into the project. Undo takes it back.",
            lambda: self.row and on_take(self.row),
            "accent",
        )
        self.take.setMinimumWidth(130)
        self._working = label("Ranking…", "small")
        self._bar = QProgressBar()
        self._bar.setAccessibleName("Ranking's progress")
        self._bar.setTextVisible(False)
        self._bar.setRange(0, _BAR_STEPS)
        self._bar.setFixedWidth(60)
        heading = row(self.headline, self._working, self._bar, self.take, spacing=8)
        heading.setStretch(0, 1)
        self.body.setContentsMargins(14, 8, 10, 8)
        self.body.setSpacing(2)
        self.body.addLayout(heading)
        self.add(self.reason)

    def show_ranking(self, ranking: Ranking, name: str, take_text: str, why_not_taken: str) -> None:
        """`name` is that of the recommended row."""
        self.row = ranking.recommended
        self.headline.setText(f"{RECOMMENDED_SIGN} Recommended: {name}")
        self.reason.show_text(f"{ranking.reason} {ranking.caveat}".strip(), tip=ranking.conditions)
        self.take.setText(no_mnemonic(take_text))
        enable_unless(self.take, why_not_taken)

    def show_why_none(self, headline: str, ranking: Ranking) -> None:
        """Shows a ranking that has rows, but recommends none of them."""
        self.row = None
        self.headline.setText(headline)
        self.reason.show_text(ranking.reason, tip=ranking.conditions)
        self.take.setText("Take it")
        enable_unless(self.take, ranking.reason)

    def show_none(self, headline: str, text: str, tone: str = "") -> None:
        self.row = None
        self.headline.setText(headline)
        self.reason.show_text(text, tone)
        self.take.setText("Take it")
        enable_unless(self.take, "Nothing is recommended at the moment.")

    def show_busy(self, *, is_busy: bool) -> None:
        for part in (self._working, self._bar):
            part.setVisible(is_busy)
        if not is_busy:
            self._bar.setValue(0)

    def show_progress(self, share: float) -> None:
        self._bar.setValue(round(_BAR_STEPS * share))
