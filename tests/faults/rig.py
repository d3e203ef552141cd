"""A federation whose every link can be cut, with one finished model, and the stages at which to harm it."""

from contextlib import contextmanager

import pytest

from tests.faults.traps import Point, trap
from tests.servers import HUB, Cluster, People, eventually
from tests.wrapped import PatchableChild, give_orders, order
from veilboost.party.audit import broken_lines
from veilboost.services.api import ScoreRequest

PARAMS = {"rounds": 4, "max_depth": 3}
PARTIES = ("bank", "telco", "shop")
LIMIT_SECONDS = 30

_EXCHANGE = "mpc.session:PartySession._exchange"
_DEALING = "services.streams:BoundedOutbox.send"

# For each stage: the kind of job, who can be stopped there, and where.
STAGES = {
    "admitting": ("train", PARTIES, Point("party.ledger:Ledger.charge_job")),
    "agreeing on the tag key": ("train", PARTIES, Point("party.links:Links.agree_keys")),
    "matching": ("train", [HUB], Point("coordinator.matching:Matcher.match")),
    "setting up": ("train", PARTIES, Point(_EXCHANGE, calls=4)),
    "in a tree": ("train", PARTIES, Point(_EXCHANGE, calls=400)),
    "dealing": ("train", [HUB], Point(_DEALING, calls=7)),
    "writing a checkpoint": ("train", PARTIES, Point("services.files:move", "before", 2)),
    "after a checkpoint": ("train", PARTIES, Point("party.models:ModelStore.save_checkpoint", calls=2)),
    "recording a tree": ("train", [HUB], Point("coordinator.store:Store.add_round", calls=4)),
    "about to seal": ("train", PARTIES, Point("party.checkpoints:Checkpoints.seal", "before")),
    "sealed": ("train", PARTIES, Point("party.checkpoints:Checkpoints.seal")),
    "committing": ("train", [HUB], Point("coordinator.store:Store.add_model")),
    "committed": ("train", [HUB], Point("coordinator.jobs:drive")),
    "kept by some": ("train", [HUB], Point("coordinator.store:Store.finish_order", "before", 2)),
    "about to keep": ("train", PARTIES, Point("party.models:ModelStore.keep", "before")),
    "just kept": ("train", PARTIES, Point("party.models:ModelStore.keep")),
    "scoring": ("score", PARTIES, Point(_EXCHANGE, calls=15)),
    "dealing for scores": ("score", [HUB], Point(_DEALING, calls=3)),
    "storing scores": ("score", PARTIES[:1], Point("services.files:move", "before")),
}


class Rig(Cluster):
    def __init__(self, root, **coordinator):
        super().__init__(
            root, PARTIES, proxied=[*PARTIES, HUB], child=PatchableChild, rest=None, **coordinator
        )

    def __enter__(self):
        super().__enter__()
        self.people = People()
        self.datasets = self.offer_all("people", self.people.tables)
        job = self.train(self.datasets, PARAMS, model="earlier")
        assert job.state == "succeeded", job.error
        self.expected = self.scores("earlier", self.datasets)
        assert self.expected == pytest.approx(self.people.xgboost_scores(PARAMS), abs=1e-4)
        return self

    def start_missing(self):
        if missing := self.cards.keys() - self.children.keys():
            self.start(*missing)

    @contextmanager
    def stopped_at(self, stage, member, number=0):
        """Yield a job that `member` has taken to this stage, and let it go on afterwards."""
        kind, _, point = STAGES[stage]
        marker = self.root / "stopped"
        give_orders(self, member, order(trap, str(marker), *point._replace(calls=number)))
        try:
            if kind == "train":
                job = self.submit(self.datasets, PARAMS)
            else:
                job = self.api.score(ScoreRequest(model="earlier", datasets=self.datasets))
            eventually(marker.exists)
            give_orders(self, member)
            yield job
        finally:
            give_orders(self, member)
            marker.unlink(missing_ok=True)

    def ended(self, job):
        eventually(lambda: self.api.job(job.id).ended, LIMIT_SECONDS)
        return self.api.job(job.id)

    def holders(self, job, folder="models"):
        return {path.parts[-4] for path in self.root.glob(f"*/state/{folder}/{job.id}.part")}

    def assert_recovers(self, job):
        """The job ends well, by itself or by one resume, and nothing is lost or left behind."""
        if (job := self.ended(job)).state == "failed":
            assert not self.holders(job)
            job = self.ended(self.api.resume(job.id))
        assert job.state == "succeeded", job.error
        if job.kind == "train":
            assert job.rounds_done == len(job.trees) == PARAMS["rounds"]
            eventually(lambda: self.holders(job) == set(PARTIES))
            eventually(lambda: {self.owner(party).job(job.id).state for party in PARTIES} == {"succeeded"})
            assert not self.holders(job, "checkpoints")
            for party in PARTIES:
                eventually(lambda p=party: "model kept" in [line["event"] for line in self.audit(p, job.id)])
            # Rounding on shares is random, by far less than this in a score.
            assert self.scores(job.model, self.datasets) == pytest.approx(self.expected, abs=1e-6)
        else:
            rows = b"".join(self.owner("bank").download(job.id)).decode().split()[1:]
            scores = {person: float(score) for person, score in (row.split(",") for row in rows)}
            assert scores == pytest.approx(self.expected, abs=1e-6)
        assert self.scores("earlier", self.datasets) == self.expected
        assert not list(self.root.rglob("*.partial"))
        for party in PARTIES:
            assert broken_lines(self.config(party).state / "audit.jsonl") == []
        for member in self.cards:
            assert "internal error" not in self.log(member)
