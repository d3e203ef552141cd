"""What a job will need, from its public plan. The constants are bytes, fitted to measured jobs."""

from dataclasses import dataclass

from veilboost.boosting.binning import partition_width
from veilboost.boosting.disclosure.codebook import CodesPlan
from veilboost.boosting.objectives import objective_class
from veilboost.boosting.plans import ScoringPlan, TrainingPlan
from veilboost.boosting.precision import Precision

_WORKING_BYTES = 600 << 20


@dataclass(frozen=True)
class Estimate:
    """Memory is for each party, beyond its table. Traffic is over all links and the whole job."""

    party_memory_bytes: int
    dealer_memory_bytes: int
    traffic_bytes: int


def _for_parties(parties: int) -> float:
    """Traffic against that of two parties. About half is the dealer's, which does not grow."""
    return 1.7 if parties == 3 else 0.45 + 0.55 * (parties - 1)


def estimate_training(plan: TrainingPlan) -> Estimate:
    parties, candidates, shape = len(plan.candidates), sum(plan.candidates), plan.shape
    matrices = candidates * Precision.of(plan).scheme.degree * 8
    histograms = candidates * shape.leaves * shape.leaf_size * 48
    rows = (plan.rows + sum(plan.evaluation_rows)) * (
        (96 + 48 * len(plan.metrics)) * shape.outputs + shape.leaves * shape.trees_per_round // 4
    )
    rounds = plan.params.rounds - plan.rounds_done
    return Estimate(
        party_memory_bytes=_WORKING_BYTES + 2 * matrices + histograms + rows + 32 * plan.rows,
        dealer_memory_bytes=_WORKING_BYTES + matrices + histograms + rows,
        traffic_bytes=matrices * (parties - 1) + int(rounds * _round_traffic(plan) * _for_parties(parties)),
    )


def _round_traffic(plan: TrainingPlan) -> float:
    """For two parties."""
    params, shape = plan.params, plan.shape
    layers = params.max_depth if params.growing_mode == "layer_by_layer" else 1
    per_output = objective_class(params.objective).gradient_bytes + 300 * plan.weighted
    per_leaf_output = 150 * layers + 30 * shape.leaves * min(layers, 2)
    per_row = shape.outputs * (per_output * layers + per_leaf_output * shape.parallel_trees)
    per_candidate = 5500 * shape.leaf_size if plan.fits_candidates else 1800
    if params.max_cat_to_onehot:
        per_candidate += 1200 + 80 * partition_width(params)
    search = shape.trees_per_round * shape.leaves * (sum(plan.candidates) * per_candidate + 30_000)
    judged = plan.rows + sum(plan.evaluation_rows)
    # Dart scores the trees that it drops twice, and on average drops a share of half the model.
    rescored = shape.outputs * (shape.leaves + 48) * params.rounds * params.rate_drop
    return plan.rows * per_row + search + judged * (1200 * len(plan.metrics) * shape.outputs + rescored)


def estimate_scoring(
    plan: ScoringPlan, parties: int, reasons: bool = False, codes: CodesPlan | None = None
) -> Estimate:
    """With `reasons`, every party's contribution is summed like one more score."""
    if codes:
        return _estimate_codes(plan, codes)
    shape, sums = plan.shape, 1 + parties * reasons
    per_row = sums * (shape.trees * (shape.leaves + 48 * shape.leaf_size) + 300 * shape.outputs)
    memory = _WORKING_BYTES + sums * (32 * plan.rows * shape.outputs + 200 * shape.trees * shape.leaves)
    return Estimate(memory, memory, int(max(plan.rows, 64) * per_row * _for_parties(parties)))


def _estimate_codes(plan: ScoringPlan, codes: CodesPlan) -> Estimate:
    leaves, slots, top = plan.shape.trees * plan.shape.leaves, sum(codes.slots), codes.options.top
    memory = _WORKING_BYTES + leaves * (2000 + 48 * slots) + plan.rows * (64 + 48 * top)
    traffic = leaves * (2000 + 50 * slots) + plan.rows * (30 * leaves + top * (200 * slots + 1000))
    return Estimate(memory, memory, int(traffic * _for_parties(len(codes.slots))))
