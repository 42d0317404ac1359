"""How llama.cpp is told to guess tokens ahead, and the memory in which it checks the guesses."""

from collections.abc import Sequence

from edge_tuner.kinds.llamacpp.extra.file_flags import names_a_draft
from edge_tuner.kinds.llamacpp.extra.flags import given, last_value
from edge_tuner.kinds.speculation import SpeculationFlags
from edge_tuner.schema.plan.engine_report import EngineReport
from edge_tuner.schema.project.project import DRAFT, NGRAM

_TYPE = "--spec-type"
_MODEL = "--model-draft"
_NGRAM_TYPE = "ngram-simple"  # It keeps nothing from one request to the next.
DRAFT_TYPE = "draft-simple"
KNOWS_DRAFT_TYPE = f"{_TYPE}={DRAFT_TYPE}"  # among a report's flags. Older builds take only the model.

MOST_GUESSES = {NGRAM: 48, DRAFT: 16}  # for one user in one step, by the engine's own defaults


class LlamaCppSpeculation(SpeculationFlags):
    vocabulary_slack = 128

    def for_ngram(self) -> tuple[str, ...]:
        return _TYPE, _NGRAM_TYPE

    def for_draft(self, draft: str, report: EngineReport) -> tuple[str, ...]:
        return _MODEL, draft, *(() if report.lacks(KNOWS_DRAFT_TYPE) else (_TYPE, DRAFT_TYPE))

    def is_on_in(self, flags: Sequence[str]) -> bool:
        has_type = last_value(flags, _TYPE) not in (None, "none")
        return has_type or names_a_draft(flags) or given(flags, "--spec-default")

    def is_own(self, flag: str, value: str) -> bool:
        if flag == _MODEL:
            return value.lower().endswith(".gguf") and not value.startswith("-")
        return flag == _TYPE and value in (_NGRAM_TYPE, DRAFT_TYPE)
