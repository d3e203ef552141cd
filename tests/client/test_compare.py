"""Models side by side: in Python, in the terminal and on the web page, and who sees their metrics."""

import json

import httpx
import pytest
from playwright.sync_api import expect

import veilboost
from tests.browser import open_page
from tests.extent import long
from tests.servers import HUB
from veilboost.services.tokens import Tokens

PAIR = ("bank/people", "telco/people")


@pytest.fixture(scope="module")
def models(cluster):
    """The first two share their held-out rows. The last one's job is deleted."""
    for name, depth, seed in [("stump", 1, 0), ("deeper", 2, 0), ("reseeded", 1, 1)]:
        job = cluster.train(PAIR, {"rounds": 1, "max_depth": depth, "seed": seed}, holdout=0.1, model=name)
    cluster.api.delete_job(job.id)


def auc_of(cluster, model):
    whole = cluster.owner("bank").download(cluster.api.model(model).id, "validation.json")
    return f"{json.loads(b''.join(whole))['metrics']['auc']['joint']:.4f}"


def test_the_command_shows_metrics_and_settings_and_says_when_the_rows_differ(cli, at_bank, cluster, models):
    with cluster.policy("bank", release_scores=False):
        text = cli("models compare stump deeper shared").out
    lines = {line.split()[0]: line.split()[1:] for line in text.splitlines()}
    assert lines["max_depth"] == ["1", "2", "3"] and "eta" not in lines
    assert lines["AUC"][::2] == [auc_of(cluster, "stump"), auc_of(cluster, "deeper")]
    assert "No metrics of shared@1: no rows were held out" in text and "not known to share" not in text
    assert "not known to share" in json.loads(cli("models compare stump reseeded --json").out)["notes"][-1]
    assert "1 to 8 models" in cli("models compare" + " stump" * 9, code=1).err


@pytest.mark.parametrize(
    ("parties", "released", "says"),
    [
        (["bank"], True, None),
        (["bank"], False, "release_scores"),
        (["telco"], True, "label party"),
        ([], True, "no party"),
    ],
)
def test_metrics_pass_the_coordinator_only_if_released_and_to_the_label_partys_tokens(
    cluster, models, parties, released, says
):
    token = Tokens(cluster.config(HUB)).create(f"comparing-{''.join(parties)}-{released}", parties)
    card = cluster.config(HUB).cards / f"{HUB}.card"
    with (
        cluster.policy("bank", release_scores=released),
        veilboost.RemoteFederation(cluster.grpc, token, card=card) as federation,
    ):
        found = federation.compare("reseeded")
        address, headers = (
            f"http://{cluster.rest}/compare?model=reseeded",
            {"Authorization": f"Bearer {token}"},
        )
        page = httpx.get(address, headers=headers, trust_env=False).text
    for text in (str(found), page):
        assert (auc_of(cluster, "reseeded") in text) == (says is None)
        assert "reseeded@1" in text and (says or "AUC") in text


def test_what_is_released_names_no_column(cluster, models):
    released = json.loads(b"".join(cluster.api.download("stump", "metrics.json")))
    assert set(released) == {"metrics", "partners", "holdout_mark"}


@long
def test_ticking_models_in_a_browser(cluster, models):
    home = f"http://{cluster.rest}/"
    assert httpx.get(f"{home}compare?model=stump", trust_env=False).status_code == 401
    with open_page() as page:
        page.set_extra_http_headers({"Authorization": f"Bearer {cluster.token}"})
        page.goto(home)
        page.get_by_label("Compare stump@1").check()
        cluster.api.delete_model("reseeded")  # The page redraws itself, and keeps the tick.
        expect(page.get_by_label("Compare reseeded@1")).to_have_count(0, timeout=30_000)
        page.get_by_label("Compare deeper@1").check()
        page.get_by_role("button", name="Compare").click()
        expect(page.locator("#metrics th")).to_have_text(["Metric", "deeper@1", "stump@1"], timeout=30_000)
        page.goto(f"{home}compare?model=<b id=injected>")
        assert "<b id=injected>" in page.inner_text("main") and page.locator("#injected").count() == 0
        assert page.complaints == []
