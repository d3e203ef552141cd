"""Regenerate the committed Python stubs from the .proto files. With --check, fail if they are stale."""

import re
import sys
import tempfile
from pathlib import Path
from subprocess import run

PROTOS = Path(__file__).resolve().parent
STUBS = PROTOS.parent / "services" / "stubs"

# Stubs refuse a grpcio or protobuf older than their compiler, so this matches the minimums in pyproject.toml.
# It asks for an older protobuf than the tests use, and so has a folder of its own.
COMPILER_VERSION = "1.66.2"
COMPILER = PROTOS.parent / "build" / f"grpcio-tools-{COMPILER_VERSION}"


def generate() -> dict[str, str]:
    """The text of each stub, by file name."""
    if not COMPILER.exists():
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", str(COMPILER)]
        run([*install, f"grpcio-tools=={COMPILER_VERSION}"], check=True)
    sources = sorted(str(path) for path in PROTOS.rglob("*.proto"))
    plugins = Path(sys.executable).parent
    with tempfile.TemporaryDirectory() as out:
        options = [f"--{kind}_out={out}" for kind in ("python", "grpc_python")]
        for kind in ("mypy", "mypy_grpc"):
            options += [
                f"--plugin=protoc-gen-{kind}={plugins}/protoc-gen-{kind}",
                f"--{kind}_out=quiet:{out}",
            ]
        command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTOS}", *options, *sources]
        run(command, cwd=COMPILER, check=True)
        return {
            path.name: _relocate(path.read_text())
            for path in Path(out).rglob("*_pb2*")
            if not path.name.startswith("common_pb2_grpc")
        }


def _relocate(text: str) -> str:
    """Point Python imports at the package that holds the stubs. The wire package stays veilboost.v1."""
    return re.sub(r"veilboost\.v1(?= import |\.\w+_pb2\b)", "veilboost.services.stubs", text)


def stale() -> list[str]:
    wanted, found = generate(), {path.name: path.read_text() for path in STUBS.glob("*_pb2*")}
    return sorted(name for name in wanted | found if wanted.get(name) != found.get(name))


if __name__ == "__main__":
    if sys.argv[1:] == ["--check"]:
        names = stale()
        sys.exit(f"stale stubs: {', '.join(names)}; run python protos/generate.py" if names else 0)
    for name, text in generate().items():
        (STUBS / name).write_text(text)
