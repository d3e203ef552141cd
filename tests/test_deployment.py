"""docs/deployment.md, followed step by step on three hosts' names, with default policies."""

import re
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack

import pandas as pd

from tests.extent import long
from tests.faults.namespaces import isolated, shell
from tests.servers import eventually
from tests.snippets import ROOT, run

MEMBERS = ("bank", "telco", "hub")


def steps():
    """Each piece of code, with its language, for each member that its comment names."""
    page = (ROOT / "docs/deployment.md").read_text()
    for language, block in re.findall(r"^```(sh|toml)\n(.*?)^```$", page, re.DOTALL | re.MULTILINE):
        for where, text in re.findall(r"# at (.*)\n((?:(?!# at ).*\n)*)", block):
            yield from ((language, member, text) for member in MEMBERS if member in where)


def start(servers, role, folder):
    log = folder / "server.log"
    command = [sys.executable, "-m", "veilboost", role]
    server = subprocess.Popen(command, cwd=folder, stderr=servers.enter_context(log.open("w")))
    servers.enter_context(server)
    servers.callback(server.terminate)
    eventually(lambda: '"started"' in log.read_text(), seconds=60)


@long
@isolated
def test_the_page_leads_to_scores(tmp_path):
    names = "".join(f"127.0.0.{number} {member}.example\n" for number, member in enumerate(MEMBERS, 2))
    (tmp_path / "hosts").write_text(f"127.0.0.1 localhost\n{names}")
    shell(f"mount --bind {tmp_path}/hosts /etc/hosts")
    for member in MEMBERS:
        (tmp_path / member).mkdir()
        run("sh", "veilboost demo --tables-only", tmp_path / member)

    exported, output = defaultdict(str), ""
    with ExitStack() as servers:
        for language, member, text in steps():
            folder = tmp_path / member
            for file in {*re.findall(r"\w+\.card|(?<==)\w+\.token", text)}:  # sent by its maker
                shutil.copy(next(tmp_path.glob(f"*/**/{file}")), folder)
            if language == "toml":
                with (folder / "veilboost.toml").open("a") as config:
                    config.write(text)
            elif text.split()[1:] in (["party"], ["coordinator"]):
                start(servers, text.split()[1], folder)
            else:
                output = run("sh", exported[member] + text, folder)
                exported[member] += "".join(re.findall(r"^export .*\n", text, re.MULTILINE))
    score = pd.read_csv(tmp_path / "bank/scores.csv", index_col="id")["score"]["A1"]
    assert 0 < score < 1 and f"{score:.6f}"[:4] in output
