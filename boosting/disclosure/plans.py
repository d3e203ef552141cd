"""The public facts of a job that opens a model's importance or the model itself."""

from typing import Annotated

from pydantic import Field

from veilboost.boosting.binning import MAX_CATEGORIES
from veilboost.boosting.model import ModelPart
from veilboost.boosting.plans import MAX_CANDIDATES, MAX_PARTIES, ModelShape, Public

SLOT_STEP = 32

Slots = Annotated[int, Field(ge=SLOT_STEP, le=MAX_CANDIDATES, multiple_of=SLOT_STEP)]


class DisclosurePlan(Public):
    shape: ModelShape
    label_party: int = Field(ge=0, lt=MAX_PARTIES)
    slots: tuple[Slots, ...] = Field(
        min_length=2, max_length=MAX_PARTIES, description="What `column_slots` gives at each party."
    )


def column_slots(part: ModelPart) -> int:
    """This party's columns, rounded up to SLOT_STEP.

    A continued model can name more categories in one column than any single job does, and then needs room
    for those too.
    """
    categories = max((len(feature.categories or ()) for feature in part.features), default=0)
    most = max(1, len(part.features), categories if categories > MAX_CATEGORIES else 0)
    return -(-most // SLOT_STEP) * SLOT_STEP
