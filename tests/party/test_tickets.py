"""How the label party groups the lookups that wait."""

from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from types import SimpleNamespace

from tests.servers import eventually
from veilboost.party.tickets import Tickets
from veilboost.services.api import MAX_LOOKUP_IDS, LookupRequest
from veilboost.services.errors import ServiceError
from veilboost.services.metrics import WAITING_LOOKUPS


def request(people, model="risk"):
    return LookupRequest(model=model, datasets=["bank/a", "telco/a"], ids=["x"] * people)


def test_a_group_has_one_caller_and_kind_fits_a_pass_and_fails_whole():
    calls, answers = SimpleQueue(), []
    tickets = Tickets("bank", SimpleNamespace(lookup=lambda *call: calls.put(call)))
    asks = [(request(people), "loans") for people in (1, 2, 3, MAX_LOOKUP_IDS)]
    asks += [(request(7), "cards"), (request(9, "fraud"), "loans")]
    with ThreadPoolExecutor(len(asks)) as pool:
        for ask in asks:
            answers.append(pool.submit(tickets.lookup, *ask))
            eventually(
                lambda: calls.qsize() and WAITING_LOOKUPS.collect()[0].samples[0].value == len(answers)
            )
        for _ in range(5):
            asked, end = calls.get(timeout=30)
            end(ServiceError("refused", f"{asked.ask.asked_by} {asked.ask.rows}"))
    told = [answer.exception().message for answer in answers]
    assert told == ["loans 1", "loans 5", "loans 5", f"loans {MAX_LOOKUP_IDS}", "cards 7", "loans 9"]


def test_a_call_that_cannot_start_fails_its_lookups_and_holds_up_no_others():
    def lookup(*_):
        raise ServiceError("unavailable", "no way")

    tickets = Tickets("bank", SimpleNamespace(lookup=lookup))
    with ThreadPoolExecutor(4) as pool:
        answers = [pool.submit(tickets.lookup, request(1), "loans") for _ in range(20)]
    assert {answer.exception().message for answer in answers} == {"no way"}
