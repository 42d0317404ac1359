"""Fits profiles/rates.yaml to the published rows that are not held out. It needs ../shared.

Usage: python -m benchmarks.published.fit

It minimises the errors' logarithms, and counts wild ones for little. Each level is drawn
toward the one above it, so that a chip with few rows stays close to its back end.
"""

import math
from typing import NamedTuple

import msgspec
import numpy as np

from benchmarks.bench import scratch_home
from benchmarks.published.rows import Row, own_rows, share_of, shared_rows
from benchmarks.published.setups import OUTPUT_TOKENS, SHORT_PROMPT_TOKENS, setup_of
from edge_tuner.schema.plan.rates import Rates, Spread, Terms
from edge_tuner.simulation.rough.processors import Processor
from edge_tuner.simulation.rough.steps import Pace, stage_processors, step_cost
from edge_tuner.simulation.rough.work import StageWork, stage_work
from edge_tuner.storage.files.document import to_yaml
from edge_tuner.storage.places import bundled

START = Terms(bandwidth=0.8, narrow=0.3, wide=1, layer_us=60, state=0.2)
# How far each level's terms are expected to stray, as logarithms, in the order of `Processor.levels`.
STRAY = (
    Terms(0.3, 1, 1, 1, 1, 1, 1, 1.5),
    Terms(0.2, 0.7, 0.7, 0.4, 0.4, 0.4, 0.6, 1.5),
    Terms(0.1, 0.4, 0.2, 0.4, 0.1, 0.1, 0.5, 0.4),
    Terms(0.12, 0.25, 0.3, 0.1, 0.1, 0.1, 0.3, 0.2),
)
# A CPU attends with quite other code than a GPU, so its back end may stray further in that.
CPU_STRAY = msgspec.structs.replace(STRAY[1], narrow_attention=1.5, wide_attention=1)
CPU_BACKENDS = ("cpu-arm", "cpu-x86")
NOISE = 0.12  # of one published speed
COVERAGE = 0.9
FOLDS = 5
ROUNDS = 12
TERMS = len(Terms.__struct_fields__)
_STEP = 1e-4
_HEADER = "# Written by `python -m benchmarks.published.fit`. See docs/rough-predictions.md.\n"


class Case(NamedTuple):
    """A row, planned once, so that trying other terms on it is quick."""

    row: Row
    work: StageWork
    main: Processor
    cores: Processor
    uploads: bool

    @property
    def levels(self):
        """A chip that is not in the table has no level of its own."""
        levels = self.main.levels(self.row.engine)
        return levels if self.main.chip else levels[:-1]

    def errors(self, main_logs, core_logs):
        """Returns the logarithm of predicted over published speed: for decoding, and for a prompt if any."""
        row = self.row
        main = Pace(self.main, Terms(*map(math.exp, main_logs)))
        cores = Pace(self.cores, Terms(*map(math.exp, core_logs)))
        cost = step_cost(self.work, main, cores, uploads=self.uploads)
        attended = (row.context_tokens or SHORT_PROMPT_TOKENS) + OUTPUT_TOKENS / 2
        token_s = cost.time_s(1) + cost.sequence_s + attended * cost.decode_pair_s
        errors = [-math.log(token_s * row.decode_tok_s)]
        if row.prompt_tok_s:
            passes_s = row.prompt_tokens / row.pass_tokens * cost.time_s(row.pass_tokens)
            prompt_s = passes_s + cost.prefill_pair_s * row.prompt_tokens**2 / 2
            errors.append(math.log(row.prompt_tokens / prompt_s / row.prompt_tok_s))
        return np.array(errors)

    def logs_in(self, logs):
        """Returns the logarithms of the terms for its main processor, and for its cores."""
        return tuple(
            sum(logs.get(level, 0) for level in processor.levels(self.row.engine))
            for processor in (self.main, self.cores)
        )


def case_of(row):
    plan = setup_of(row).plan
    work = stage_work(plan, plan.first_stage, 0)
    return Case(row, work, *stage_processors(plan, plan.engines[0], 0), not plan.device.has_unified_gpu)


def fitted_logs(cases):
    """Returns the logarithms of each level's terms, by damped Gauss-Newton steps."""
    depths = {level: depth for case in cases for depth, level in enumerate(case.levels)}
    columns = {level: slice(TERMS * index, TERMS * (index + 1)) for index, level in enumerate(depths)}
    strays = [CPU_STRAY if level in CPU_BACKENDS else STRAY[depth] for level, depth in depths.items()]
    pull = np.concatenate([msgspec.structs.astuple(stray) for stray in strays]) ** -2.0
    start = np.zeros(len(pull))
    start[columns["all"]] = np.log(msgspec.structs.astuple(START))
    values = start.copy()
    for _ in range(ROUNDS):
        logs = {level: values[where] for level, where in columns.items()}
        errors, slopes = map(
            np.concatenate, zip(*(_linearised(case, logs, columns) for case in cases), strict=True)
        )
        weighted = slopes.T / (NOISE**2 + errors**2 / 2)
        gradient = weighted @ errors + pull * (values - start)
        values = values - 0.7 * np.linalg.solve(weighted @ slopes + np.diag(pull), gradient)
    return {level: values[where] for level, where in columns.items()}


def _linearised(case, logs, columns):
    main_logs, core_logs = case.logs_in(logs)
    errors = case.errors(main_logs, core_logs)
    by_term = [(case.errors(main_logs + step, core_logs) - errors) / _STEP for step in _STEP * np.eye(TERMS)]
    slopes = np.zeros((len(errors), TERMS * len(columns)))
    for level in case.levels:
        slopes[:, columns[level]] = np.transpose(by_term)
    return errors, slopes


def left_out_errors(cases, names_of):
    """Returns each case's errors in a fit that has left out all cases with the same names."""
    errors = {}
    for fold in range(FOLDS):
        left_out = [case for case in cases if share_of(("fold", *names_of(case.row)), FOLDS) == fold]
        logs = fitted_logs([case for case in cases if case not in left_out])
        errors |= {case: case.errors(*case.logs_in(logs)) for case in left_out}
    return errors


def spread_of(errors):
    def factor(index):
        sizes = [abs(pair[index]) for pair in errors.values() if len(pair) > index]
        return round(math.exp(np.quantile(sizes, COVERAGE)), 2)

    return Spread(prompt=factor(1), decoding=factor(0))


def main():
    with scratch_home():
        cases = [case_of(row) for row in own_rows() + shared_rows() if not row.is_held_out]
    by_group = left_out_errors(cases, lambda row: row.group)
    on_known_chips = {case: errors for case, errors in by_group.items() if case.main.chip}
    rates = Rates(
        fitted_chip_spread=spread_of(on_known_chips),
        other_chip_spread=spread_of(left_out_errors(cases, lambda row: (row.chip,))),
        levels={
            level: Terms(*(float(f"{math.exp(log):.3g}") for log in logs))
            for level, logs in sorted(fitted_logs(cases).items(), key=lambda item: item[0].split()[::-1])
        },
    )
    bundled("profiles/rates.yaml").write_text(_HEADER + to_yaml(msgspec.to_builtins(rates)), encoding="utf-8")
    print(f"Fitted {len(cases)} rows. {rates.fitted_chip_spread}; other chips: {rates.other_chip_spread}")


if __name__ == "__main__":
    main()
