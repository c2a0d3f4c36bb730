"""Keep requests to this machine's own servers away from a proxy, which could not reach them."""

import os
from urllib.request import getproxies_environment

LOOPBACK = ("127.0.0.1", "localhost")


def bypass_for_loopback() -> None:
    proxies = getproxies_environment()
    exempt = [host.strip() for host in proxies.pop("no", "").split(",") if host.strip()]
    # On macOS and Windows, NO_PROXY alone would switch off the system's own proxy settings.
    if proxies.keys() & {"http", "https", "all", "ws", "wss"} and exempt != ["*"]:
        os.environ["NO_PROXY"] = os.environ["no_proxy"] = ",".join(dict.fromkeys([*exempt, *LOOPBACK]))
