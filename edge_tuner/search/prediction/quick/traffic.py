"""A workload in the form that a quick replay takes. It is made once, and replayed on many plans."""

from typing import NamedTuple

from edge_tuner.routing.prefixes import prefix_keys_of_request
from edge_tuner.scheduling.job import Job
from edge_tuner.schema.plan.speeds import Speeds
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.run.workload import Workload
from edge_tuner.search.prediction.jobs import PromptJobs
from edge_tuner.workloads.reshape import fit_to_context


class Tokenization(NamedTuple):
    """All that a workload's jobs depend on. Most models of a ranking have the same."""

    context_tokens: int
    block_tokens: int
    speeds: Speeds  # without any cost: only what a calibration has learnt of the template and the tokenizer


class ReusableTokens(dict[int, int]):
    """For one request, the tokens of its prompt that an earlier request leaves behind, by that one's index.

    Each pair is worked out when it is first looked up.
    """

    def __init__(self, job: Job, all_jobs: list[Job], block_tokens: int) -> None:
        self._job = job
        self._all_jobs = all_jobs
        self._block_tokens = block_tokens

    def __missing__(self, index: int) -> int:
        earlier = self._all_jobs[index]
        kept_blocks = (earlier.prompt_tokens + earlier.output_tokens - 1) // self._block_tokens
        blocks = 0
        for ours, theirs in zip(self._job.prefix_keys, earlier.prefix_keys[:kept_blocks], strict=False):
            if ours != theirs:
                break
            blocks += 1
        self[index] = blocks * self._block_tokens
        return self[index]


class PreparedTraffic:
    """A workload's requests as an engine gets them. A replay only reads the jobs."""

    def __init__(self, workload: Workload, load: Load, tokenization: Tokenization) -> None:
        context_tokens, block_tokens, speeds = tokenization
        self.load = load
        self.workload = fit_to_context(workload, context_tokens, load.too_long)
        requests = self.workload.requests
        maker = PromptJobs(self.workload, load, speeds, context_tokens, block_tokens)
        self.jobs = [maker.job_of(request) for request in requests]
        self.reusable = [ReusableTokens(job, self.jobs, block_tokens) for job in self.jobs]
        self.routing_prefixes = [prefix_keys_of_request(request) for request in requests]
