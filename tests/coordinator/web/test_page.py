import subprocess
import sys

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser import open_page
from tests.servers import HUB
from veilboost.services.tokens import Tokens

MARKUP = '"><script>document.title="changed"</script><b id="injected">'
PATIENCE = {"timeout": 30_000}


@pytest.fixture
def http(cluster):
    with httpx.Client(base_url=f"http://{cluster.rest}", trust_env=False) as client:
        yield client


def test_nothing_shows_without_a_live_token(cluster, trained, http):
    for path in ("/", f"/jobs/{trained.id}"):
        for headers in (
            {},
            {"Authorization": "Bearer wrong"},
            {"Cookie": f"veilboost_visit={cluster.token}"},
        ):
            answer = http.get(path, headers=headers)
            assert answer.status_code == 401
            assert "telco" not in answer.text
        assert "telco" in http.get(path, headers={"Authorization": f"Bearer {cluster.token}"}).text
    for body in (b"", b"token=wrong", b"\xff=%ff&token=%ff", b"token=" + b"x" * 100_000):
        assert http.post("/login", content=body).status_code == 401
    assert not http.cookies


def test_the_cookie_opens_the_page_alone_and_ends_with_its_token(cluster, http):
    tokens = Tokens(cluster.config(HUB))
    token = tokens.create("visitor")
    answer = http.post("/login", data={"token": f" {token}\n", "job": "../elsewhere"})
    assert (answer.status_code, answer.headers["location"]) == (303, "./")
    cookie = answer.headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and token not in cookie
    assert (http.get("/").status_code, http.get("/v1/jobs").status_code) == (200, 401)
    proxied = httpx.post(
        f"{http.base_url}/login",
        data={"token": token},
        headers={"X-Forwarded-Proto": "https"},
        trust_env=False,
    )
    assert "Secure" in proxied.headers["set-cookie"]
    tokens.revoke("visitor")
    assert http.get("/").status_code == 401


def test_a_coordinator_without_rest_loads_none_of_it():
    code = "import sys, veilboost.coordinator.server, veilboost.party.server; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "veilboost.coordinator.service" in loaded.split()
    assert not {"jinja2", "fastapi", "veilboost.coordinator.web"} & set(loaded.split())


def test_a_visit_in_a_browser(cluster, trained):
    home = f"http://{cluster.rest}/"
    with open_page() as page:

        def sign_in(token):
            page.get_by_label("API token").fill(token)
            page.get_by_role("button", name="Sign in").click()

        page.goto(f"{home}jobs/{trained.id}")
        sign_in("not-a-token")
        expect(page.get_by_role("alert")).to_contain_text("unknown")
        sign_in(cluster.token)
        expect(page.get_by_role("heading", level=1)).to_contain_text("shared")
        expect(page.locator("#datasets")).to_contain_text("holds the label")

        page.get_by_role("link", name="Veilboost").click()
        expect(page.locator("#parties .state")).to_have_text(["healthy"] * 3, **PATIENCE)
        expect(page.locator("#models")).to_contain_text("binary:logistic")

        # From here on the page has to keep itself up to date.
        job = cluster.submit(cluster.datasets, {"rounds": 5000}, holdout=0.25, model="watched")
        try:
            page.get_by_role("link", name=job.id).click(**PATIENCE)
            curves = page.get_by_role("img", name="logloss").locator("polyline")
            expect(curves).to_have_count(2, **PATIENCE)
            done = page.locator("progress").get_attribute("value")
            expect(page.locator("progress")).not_to_have_attribute("value", done, **PATIENCE)
        finally:
            cluster.api.cancel(job.id)
        expect(page.locator("h1 .state")).to_have_text("cancelled", **PATIENCE)

        page.goto(home)
        cluster.kill("shop")
        try:
            expect(page.locator("#parties .failed")).to_have_text("unreachable", **PATIENCE)
        finally:
            cluster.start("shop")

        name = MARKUP.replace("/", "")
        page.goto(f"{home}jobs/{name}")
        expect(page.get_by_role("heading", level=1)).to_contain_text(name)
        page.get_by_role("button", name="Sign out").click()
        page.goto(f"{home}jobs/{name}")
        assert page.locator("[name=job]").input_value() == name
        assert page.locator("#injected").count() == 0

        assert page.complaints == []
        assert all(address.startswith(home) for address in page.requested)
