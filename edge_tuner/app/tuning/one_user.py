"""The pace of a reply that has the device to itself, which is how speeds are usually published."""

from edge_tuner.app.project.setup import Setup
from edge_tuner.app.tuning.calibrations import CalibrationStatus
from edge_tuner.app.tuning.ranges import Outcomes, Range
from edge_tuner.schema.plan.model import CHAT
from edge_tuner.schema.plan.plan import Plan
from edge_tuner.schema.project.load import Load
from edge_tuner.schema.project.project import Project
from edge_tuner.schema.run.workload import Request, Workload
from edge_tuner.search.prediction.prediction import predict

_TOKENS = 128  # of the prompt, and of the reply
_PATIENCE_S = 86_400  # The usual deadlines would cut off a reply of under two tokens a second.
LONE_LOAD = Load(warmup=0, stall_s=_PATIENCE_S, drain_s=_PATIENCE_S)


def lone_reply(plan: Plan) -> Workload:
    tokens = min(_TOKENS, plan.first_stage.max_model_len // 4)
    return Workload(requests=(Request(0, tokens, tokens),))


def one_user_tokens_per_s(setup: Setup, status: CalibrationStatus) -> Range | None:
    """Returns a lone reply's tokens a second after its first. None unless a chat model is planned to fit."""
    plan = setup.plan
    if setup.task != CHAT or setup.attached or not plan.fits:
        return None
    workload = lone_reply(plan)
    project = Project(workload=LONE_LOAD)
    summaries = (predict(project, plan, workload, speeds) for speeds in status.three_speeds(plan))
    return Outcomes(*summaries).figure("user_tokens_per_s")
