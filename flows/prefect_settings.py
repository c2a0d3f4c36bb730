"""Prefect connects before a flow's first line runs, so `import whybox.flows` is the last chance to set it up."""

import os
import sys

from whybox.system.environment import STARTUP_TIMEOUT, bypass_proxy_for_loopback


def prepare_prefect() -> None:
    bypass_proxy_for_loopback()
    if "prefect.context" in sys.modules:  # if that came before whybox, it has read its settings without our timeout
        from prefect.settings import get_current_settings

        ephemeral = get_current_settings().server.ephemeral
        if "startup_timeout_seconds" not in ephemeral.model_fields_set:
            ephemeral.startup_timeout_seconds = int(os.environ[STARTUP_TIMEOUT])
