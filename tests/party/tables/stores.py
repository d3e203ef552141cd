"""A real PostgreSQL and a real S3 server on loopback. `.ci/sources` installs them."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from obstore.store import S3Store

PASSWORD = "s3cr%t p@ss/word"  # of both. It needs quoting in an address.
POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin/postgres"), default=None) or shutil.which("postgres")
MINIO = shutil.which("minio", path=f"{Path(__file__).parents[3]}/build/minio/bin:{os.environ['PATH']}")

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # On import, so that every server inherits it.


@contextmanager
def _reserved():
    """An address that only a server which asks for it by number can take."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@contextmanager
def _running(command, is_ready, **how):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **how) as server:
        try:
            while not is_ready():
                assert server.poll() is None, f"{command[0]} did not start"
                time.sleep(0.05)
            yield
        finally:
            server.send_signal(signal.SIGINT)


class Postgres:
    def __init__(self, address, folder):
        self.address, self._options = address, {"password": {"file": f"{folder}/password"}}
        self._client = ["-h", folder, "-p", address.partition(":")[2], "-U", "risk", "-d", "postgres"]

    def dataset(self, query, address=None):
        path = f"postgresql://risk@{address or self.address}/postgres"
        return {"path": path, "query": query, "options": self._options}

    def run(self, sql, given=None):
        command = [Path(POSTGRES).with_name("psql"), *self._client, "-XAtc", sql]
        return subprocess.run(command, stdin=given, stdout=subprocess.PIPE, text=True, check=True).stdout

    def is_ready(self):
        return not subprocess.call([Path(POSTGRES).with_name("pg_isready"), *self._client, "-q"])


@contextmanager
def postgres():
    with TemporaryDirectory() as folder, _reserved() as address:
        how = {"cwd": folder}
        if os.getuid() == 0:  # It refuses to run as root.
            shutil.chown(folder, how.setdefault("user", "nobody"))
        Path(folder, "password").write_text(PASSWORD)
        settings = "--username=risk --pwfile=password --auth-local=trust --auth-host=scram-sha-256"
        settings += " --no-sync --encoding=UTF8 --locale=C data"
        subprocess.check_output([Path(POSTGRES).with_name("initdb"), *settings.split()], **how)
        server, (host, number) = Postgres(address, folder), address.split(":")
        command = [POSTGRES, "-F", "-D", "data", "-k", folder, "-h", host, "-p", number]
        with _running(command, server.is_ready, **how):
            yield server


class Minio:
    """It has the bucket `lake`. Its clients are given all that they might otherwise look up elsewhere."""

    def __init__(self, address, folder):
        self._endpoint, self._secret = f"http://{address}", {"file": f"{folder}/password"}
        self._options = {"region": "us-east-1", "access_key_id": "risk", "allow_http": "true"}
        self._options |= {"endpoint": self._endpoint, "metadata_endpoint": self._endpoint}
        self.options = self._options | {"secret_access_key": PASSWORD}
        self.store = S3Store("lake", config=self.options)

    def dataset(self, key, **options):
        options = self._options | {"secret_access_key": self._secret} | options
        return {"path": f"s3://lake/{key}", "options": options}

    def is_ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self._endpoint}/minio/health/cluster", trust_env=False).is_success


@contextmanager
def minio():
    with TemporaryDirectory() as folder, _reserved() as address:
        Path(folder, "data", "lake").mkdir(parents=True)
        Path(folder, "password").write_text(PASSWORD)
        settings = {"ROOT_USER": "risk", "ROOT_PASSWORD": PASSWORD, "UPDATE": "off", "BROWSER": "off"}
        env = {"HOME": folder} | {f"MINIO_{name}": value for name, value in settings.items()}
        server, command = Minio(address, folder), [MINIO, "server", "--address", address, f"{folder}/data"]
        with _running(command, server.is_ready, env=env):
            yield server
