"""A bank models loan defaults with a telco and a retailer, from screening to the validator's report.

Run `python examples/credit_risk.py` in an empty folder. It needs pandas. Each organisation gets a folder, a
key and a server, and keeps the default policy. On real hosts, each would type its own commands.
"""

import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pandas as pd

import veilboost
from veilboost.demo.tables import make_population

VEILBOOST = [sys.executable, "-m", "veilboost"]
PARTNERS = ("telco", "retailer")
ROLES = {"bank": "party", "telco": "party", "retailer": "party", "hub": "coordinator"}
OFFERS = {
    "bank": """
        label = "defaulted"
        holdout_by = "opened"
        segment_by = "sex"
        monotone_constraints = {debt_ratio = 1}
        partners = ["telco", "retailer"]
    """,
    "telco": """
        aliases = {late_bills = "T1", days_to_pay = "T2", tenure_months = "T3", plan = "T4"}
        partners = ["bank", "retailer"]
    """,
    "retailer": """
        partners = ["bank", "telco"]
    """,
}


def at(member: str, command: str) -> str:
    """Run a `veilboost` command in a member's folder."""
    return subprocess.check_output([*VEILBOOST, *command.split()], cwd=member, text=True)


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def wait_until(condition: Callable[[], bool]) -> None:
    for _ in range(240):
        with suppress(veilboost.UnavailableError):
            if condition():
                return
        time.sleep(0.5)
    sys.exit("A server does not answer. Read server.log in each member's folder.")


def set_up() -> None:
    """Each member makes its key and pins the others' cards. Each party offers a made-up table."""
    for member, role in ROLES.items():
        Path(member).mkdir()
        apis = f"--grpc {free_address()} --rest {free_address()}" if role == "coordinator" else ""
        at(member, f"init {member} --role {role} --address {free_address()} {apis}")
    for member in ROLES:
        at(member, "cards add " + " ".join(f"../{one}/cards/{one}.card" for one in ROLES if one != member))

    population, random = make_population(customers=6000), np.random.default_rng(0)
    for party, offer in OFFERS.items():
        table = pd.DataFrame(population.table(party))
        if party == "bank":
            table["opened"] = np.datetime64("2023-01-01") + random.integers(730, size=len(table))
            table["sex"] = random.choice(["female", "male"], len(table))
        table.to_csv(f"{party}/customers.csv", index=False)
        with open(f"{party}/veilboost.toml", "a") as config:
            config.write(f'[datasets.customers]\npath = "customers.csv"{offer}\n')


def start(servers: ExitStack) -> None:
    for member, role in ROLES.items():
        with open(f"{member}/server.log", "w") as log:
            server = servers.enter_context(subprocess.Popen([*VEILBOOST, role], cwd=member, stderr=log))
        servers.callback(server.terminate)


def approve(partner: str, job: veilboost.Job) -> None:
    """The partner's owner finds the request, reads it, and agrees."""
    wait_until(lambda: job.id in at(partner, "owner jobs"))
    print(
        f"At the {partner}:",
        at(partner, f"owner show {job.id}") + at(partner, f"owner approve {job.id}"),
        sep="\n",
    )


def model_defaults(federation: veilboost.Federation) -> None:
    """The work of the bank's modeller."""
    tables = dict.fromkeys(OFFERS, "customers")

    # 1. Which columns are worth having? By default, that needs each partner's approval.
    job = federation.submit_screening(tables)
    for partner in PARTNERS:
        approve(partner, job)
    screening = federation.screening(job)
    print(screening, end="\n\n")
    weak = screening.weak(below=0.03)

    # 2. Which parameters? The latest quarter of the loans stays out of the folds.
    params = {"objective": "binary:logistic", "rounds": 5, "eta": 0.5, "max_bin": 16}
    depths = [{"max_depth": 2}, {"max_depth": 3}]
    tuning = federation.cv(tables, params, folds=3, param_sets=depths, holdout=0.25, exclude=weak)
    print(tuning, end="\n\n")

    # 3. What does each partner add, on those latest loans? And would five columns do?
    best = tuning.best_params
    model = federation.train(tables, best, name="risk", holdout=0.25, exclude=weak, partner_gains=True)
    lean = federation.train(tables, best | {"max_columns": 5}, name="lean", holdout=0.25, exclude=weak)
    print(model.validation, federation.compare(model, lean), sep="\n\n", end="\n\n")

    # 4. The validator reads the report. The model scores once each partner has approved it.
    model.save_report("report.html")
    for partner in PARTNERS:
        at(partner, "owner approve --model risk --yes")
    scores = model.predict(tables, frame="pandas")["score"]
    print(f"Wrote report.html. The approved model scores {scores.count():,} of {len(scores):,} customers.")


if __name__ == "__main__":
    set_up()
    token = at("hub", "tokens create alice --party bank --role modeller")
    with ExitStack() as stack:
        start(stack)
        bank = stack.enter_context(veilboost.RemoteFederation(token=token, config="bank/veilboost.toml"))
        wait_until(lambda: all(party.reachable for party in bank.parties()))
        model_defaults(bank)
