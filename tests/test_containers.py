"""The real docker-compose.yml: built, brought up, used as the README says, harmed, and taken down."""

import json
import os
import re
import secrets
import shlex
import shutil
import socket
import subprocess
from contextlib import closing

import docker
import httpx
import pytest
from sklearn.metrics import roc_auc_score

import veilboost
from tests.extent import long
from tests.servers import eventually
from tests.snippets import ROOT, blocks, run
from veilboost.demo.story import MODEL, PARAMS
from veilboost.demo.tables import PARTIES, make_population

pytestmark = [long, pytest.mark.timeout(900)]

CUSTOMERS, APPLICANTS = dict.fromkeys(PARTIES, "customers"), dict.fromkeys(PARTIES, "applicants")


def compose_command():
    if (
        shutil.which("docker")
        and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    ):
        return ["docker", "compose"]
    return ["docker-compose"] if shutil.which("docker-compose") else None


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Stack:
    def __init__(self, engine, command, folder):
        self.engine, self.folder = engine, folder
        self.project = f"veilboost-test-{secrets.token_hex(4)}"
        self.rest, self.grpc, self.endpoint = free_port(), free_port(), free_port()
        self.compose = shlex.join([*command, "-p", self.project, "-f", str(ROOT / "docker-compose.yml")])

    def shell(self, text):
        """Runs commands as the manual has them, against this stack's own name and ports."""
        text = text.replace("docker compose", self.compose)
        text = text.replace(":8080", f":{self.rest}").replace(":7443", f":{self.grpc}")
        text = text.replace(":8081", f":{self.endpoint}")
        ports = {"VEILBOOST_REST_PORT": str(self.rest), "VEILBOOST_GRPC_PORT": str(self.grpc)}
        ports["VEILBOOST_ENDPOINT_PORT"] = str(self.endpoint)
        return run("sh", text, self.folder, VEILBOOST_IMAGE="veilboost:test", **ports)

    def container(self, service):
        labels = [f"com.docker.compose.project={self.project}", f"com.docker.compose.service={service}"]
        (found,) = self.engine.containers.list(all=True, filters={"label": labels})
        return found

    def is_healthy(self, service):
        container = self.container(service)
        assert container.status == "running", container.logs().decode()
        return container.attrs["State"]["Health"]["Status"] == "healthy"

    def read(self, service, path):
        code, content = self.container(service).exec_run(["cat", path])
        assert code == 0, content
        return content.decode()


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    absent = pytest.fail if os.environ.get("CI") else pytest.skip
    try:
        engine = docker.from_env()
    except docker.errors.DockerException:
        absent("the container tests need a Docker engine, and none answers")
    with closing(engine):
        command = compose_command() or absent("the container tests need Docker Compose")
        stack = Stack(engine, command, tmp_path_factory.mktemp("compose"))
        try:
            stack.shell("docker compose up --build --detach")
            eventually(lambda: stack.is_healthy("analyst"), seconds=300)
            stack.token = stack.read("analyst", "/token/token")
            yield stack
        finally:
            stack.shell("docker compose down --volumes")


@pytest.fixture(scope="module")
def over_grpc(stack):
    card = stack.folder / "coordinator.card"
    card.write_text(stack.read("analyst", "/cards/coordinator.card"))
    with veilboost.RemoteFederation(f"127.0.0.1:{stack.grpc}", stack.token, card=card) as federation:
        yield federation


@pytest.fixture(scope="module")
def demo_scores(over_grpc):
    return over_grpc.model(MODEL).predict(APPLICANTS)["score"].dropna()


def test_the_demo_model_ranks_applicants_whom_it_has_not_seen(demo_scores):
    population = make_population()
    outcomes = dict(zip(population.ids, population.defaulted, strict=True))
    assert roc_auc_score(demo_scores.index.map(outcomes), demo_scores) > 0.8  # the bank's columns give 0.68


def test_each_member_has_only_its_own_volume_and_key_and_is_not_root(stack):
    keys = set()
    for member in (*PARTIES, "coordinator"):
        container = stack.container(member)
        volumes = {mount["Name"].removeprefix(f"{stack.project}_") for mount in container.attrs["Mounts"]}
        assert volumes == {member, "cards"} | ({"token"} if member == "coordinator" else set())
        assert container.exec_run("id -u").output.strip() == b"10001"
        assert stack.is_healthy(member)
        published = [binding for bindings in container.ports.values() for binding in bindings or ()]
        assert [binding["HostIp"] for binding in published] == ["127.0.0.1"] * {
            "coordinator": 2,
            "bank": 1,
        }.get(member, 0)
        tables = container.exec_run(
            ["find", "/state", "/cards", "-name", "*.csv", "-printf", "%f "]
        ).output.split()
        assert {name.decode() for name in tables} <= {f"{member}.csv", f"new_{member}.csv"}
        assert container.exec_run(["grep", "-r", "PRIVATE", "/cards"]).exit_code == 1
        keys.add(stack.read(member, "/state/key.pem"))
    assert len(keys) == 4


def test_the_image_holds_no_state_and_every_kernel_that_the_demo_needs(stack):
    listing = ["/state", "/cards", "/token", "-type", "f"]
    assert not stack.engine.containers.run("veilboost:test", listing, entrypoint="find", remove=True)
    for member in ("bank", "coordinator"):
        compiled = ["find", "/opt/kernels", "-type", "f", "-newer", "/state/key.pem"]
        assert not stack.container(member).exec_run(compiled).output


def test_the_manuals_commands_work(stack, demo_scores):
    texts = [text for page in ("README.md", "docs/containers.md") for _, text in blocks(page)]
    output = "".join(stack.shell(text) for text in texts if "docker compose exec" in text)
    score = float(re.search(r'"id":"A1","matched":true,"scores":{"score":([^}]+)}', output)[1])
    assert score == pytest.approx(demo_scores["A1"], abs=1e-6)
    answer = json.JSONDecoder().raw_decode(output)[0]
    assert answer["version"] == 1 and "Debts are high" in [one["text"] for one in answer["rows"][0]["codes"]]
    assert answer["rows"][0]["scores"]["score"] > demo_scores.median()
    assert "A2860," not in stack.read("telco", "/state/tables/new_telco.csv")
    assert "succeeded" in output and "LABEL PARTY" in output


def test_rest_trains_and_scores_as_grpc_does(stack, over_grpc):
    def sources(tables):
        return [f"{party}/{name}" for party, name in tables.items()]

    headers = {"Authorization": f"Bearer {stack.token}"}
    with httpx.Client(base_url=f"http://127.0.0.1:{stack.rest}/v1", timeout=120, trust_env=False) as rest:
        assert rest.get("/models").status_code == 401
        rest.headers.update(headers)
        request = {
            "datasets": sources(CUSTOMERS),
            "model": "rest",
            "params": PARAMS | {"rounds": 10, "max_depth": 2},
        }
        assert rest.post("/train?wait=true", json=request).json()["state"] == "succeeded"
        job = rest.post("/score?wait=true", json={"model": "rest", "datasets": sources(APPLICANTS)}).json()
        sheet = rest.get(f"/jobs/{job['id']}/files/scores.json").json()
    expected = over_grpc.model("rest").predict(APPLICANTS)["score"].dropna()
    scores = {one: score for one, score in zip(sheet["ids"], sheet["scores"]["score"], strict=True) if score}
    assert scores == pytest.approx(expected.to_dict(), abs=1e-6)


def test_a_killed_party_fails_the_job_by_name_and_resuming_reaches_the_same_scores(
    stack, over_grpc, demo_scores
):
    telco = stack.container("telco")
    job = over_grpc.submit(CUSTOMERS, PARAMS, name="resumed", join="left")
    eventually(lambda: over_grpc.job(job).rounds_done >= 2, seconds=120)
    telco.kill()
    with pytest.raises(veilboost.UnavailableError, match="telco"):
        over_grpc.wait(job, progress=False)
    first_tree = over_grpc.job(job).trees[0]

    telco.start()
    eventually(lambda: all(party.reachable for party in over_grpc.parties()), seconds=120)
    report = json.loads(stack.shell(f"docker compose exec -T analyst veilboost jobs resume {job.id} --json"))
    assert report["seconds_per_tree"][0] == first_tree.seconds  # it was not grown again
    scores = over_grpc.model("resumed").predict(APPLICANTS)["score"].dropna()
    assert scores.to_dict() == pytest.approx(demo_scores.to_dict(), abs=1e-4)
