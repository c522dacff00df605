"""Plans that force each way of scoring, whatever the planner would pick."""

from gbdtlr_export.scoring.planning import Plan
from gbdtlr_export.scoring.program.jobs import NEVER

PLANS = {
    "a block by circuit": Plan(False, 2, 2, 1),
    "a block by walking": Plan(False, 2, NEVER, 1),
    "a block by either": Plan(False, 2, 100, 1),
    "a row by masks": Plan(True, NEVER, NEVER, 1),
    "a row by walking": Plan(False, NEVER, NEVER, 1),
}
