"""From a command's arguments to a config."""

from argparse import Namespace

from whybox.config import SUFFIXES, Config, load_config, make_config
from whybox.core.errors import InputError

OVERRIDES = ("target", "task", "drop", "time", "window", "name", "seed", "dask", "reference_rows", "trained_on")


def config_from(arguments: Namespace) -> Config:
    """The config file, or the data file alone, with the flags laid over it."""
    given = {key: value for key in OVERRIDES if (value := getattr(arguments, key, None)) is not None}
    if arguments.source.lower().endswith(SUFFIXES):
        config = load_config(arguments.source, **given)
    elif "target" not in given:
        raise InputError(f"Name the column of {arguments.source} to predict, with --target COL.")
    else:
        config = make_config({"data": arguments.source, **given})
    if (names := getattr(arguments, "models", None)) is None:
        return config
    # A model that the config describes keeps its parameters when the flag picks it.
    described = {model.name: model for model in config.models}
    return make_config(dict(config) | {"models": [described.get(name, name) for name in names]})
