"""A network of its own for a command: only loopback, at full speed or as one shared slow link."""

SHAPE = "tc qdisc add dev lo root tbf rate 200mbit burst 256kb latency 50ms"


def isolated(*command: object, shaped: bool = False) -> list[str]:
    """`command` in a new network namespace. If `shaped`, all its traffic together gets 200 Mb/s."""
    script = " && ".join(["ip link set lo up", *[SHAPE] * shaped, 'exec "$@"'])
    return ["unshare", "--map-root-user", "--net", "sh", "-c", script, "sh", *map(str, command)]
