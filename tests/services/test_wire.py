"""What survives the trip through protobuf."""

from datetime import UTC, datetime

from veilboost.boosting.params import Params
from veilboost.services.api import OwnJob
from veilboost.services.specs import TrainSpec
from veilboost.services.stubs import owner_pb2
from veilboost.services.wire import from_message, to_message


def test_whole_numbers_stay_whole_and_exact():
    params = Params(seed=2**62 + 1, gamma=1e38)
    job = OwnJob(
        spec=TrainSpec(
            id="job", datasets=("bank/a", "telco/a"), label_party="bank", model="m", params=params
        ),
        state="running",
        created=datetime.now(UTC),
        summary={"rows": 569, "classes": ["0", "1"]},
    )
    back = from_message(to_message(job, owner_pb2.OwnJob), OwnJob)
    assert back == job
    assert type(back.summary["rows"]) is int
