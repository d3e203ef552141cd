"""A service account, as an operations team sets one up."""

import sys

from tests.extent import long
from tests.faults.namespaces import isolated, shell
from tests.snippets import ROOT, run

COMMANDS = """
unset HOME NUMBA_CACHE_DIR XDG_CACHE_HOME
ulimit -n 128
veilboost demo --tables-only
veilboost local train bank=bank.csv telco=telco.csv --id id --label defaulted --rounds 1 -p max_depth=1
"""


@long
@isolated
def test_it_trains_with_a_read_only_install_and_no_home_locale_or_ipv6(tmp_path):
    for folder in (ROOT, sys.prefix):
        shell(f"mount --bind {folder} {folder} && mount -o remount,bind,ro {folder}")
    shell("mount --bind /dev/null /etc/passwd && echo 1 > /proc/sys/net/ipv6/conf/lo/disable_ipv6")
    (work := tmp_path / "données").mkdir()
    run("sh", COMMANDS, work, LC_ALL="C")
    assert [path.name for path in work.iterdir() if path.is_dir()] == ["run"]
    assert len(list(work.glob("run/members/*/state/models/*.part"))) == 2
