"""Keep passwords and tokens out of messages, logs and artifacts."""

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

HIDDEN = "***"
MIN_SECRET_NUMBER = 100_000  # YAML reads a password of digits as a number, but `max_token: 512` is no secret

# People paste passwords unescaped, so one runs to the URL's last "@". A port followed by a path is no password.
_PASSWORD = re.compile(r"(://[^\s:/\"']*:)(?!\d{1,5}/)[^\s\"]*(?=@)")
_TOKEN_AS_USER = re.compile(r"(\bhttps?://)[^\s:/@\"']+(?=@)", re.IGNORECASE)
_PARAMETER = re.compile(
    r"((?:password|passwd|pwd|secret|token|signature|credential|(?:api|access|account|secret)[_-]?key|\bsig|[?&]key)"
    r"(?:=|%3D))(?:'[^'\n]*'|\{[^}\n]*\}|[^\s&;\"'\\]+)",
    re.IGNORECASE,
)
# The punctuation of a sentence around a URL is no part of its query.
_QUERY = re.compile(r"(?P<address>(?P<web>https?)?://[^\s?#\"]*\?)(?P<query>[^\s\"]*[^\s\"'.,:;)\]>])", re.IGNORECASE)
_REDACTED = re.compile(r"^\*{3}$|(?:[:=/?&]|%3D)\*{3}", re.IGNORECASE)
_HARMLESS_VALUE = re.compile(r"\d{0,3}|true|false", re.IGNORECASE)
# Matched against a name's words joined by "_". A word such as `token` must come last: `token_pattern` is no secret.
_SECRET_NAME = re.compile(
    r"password|passwd|passphrase|secret|credential|(api|access|account|private|license)_?key"
    r"|(^|_)(pwd|pass|key|auth|authorization|bearer|cookie|signature|(api|auth|access)?token)$"
)


def redact(text: str) -> str:
    """The text with `***` for every password, token and query value in a URL or connection string."""
    for pattern in (_PASSWORD, _TOKEN_AS_USER, _PARAMETER):
        text = pattern.sub(rf"\g<1>{HIDDEN}", text)
    return _QUERY.sub(_without_query_values, text)


def _without_query_values(url: re.Match[str]) -> str:
    """A server may call its key anything, so no name is trusted."""

    def hidden(item: str) -> str:
        name, equals, value = item.partition("=")
        if not equals or (len(name) >= 16 and not value.strip("=")):  # a bare token, perhaps with Base64's padding
            return HIDDEN if url["web"] else item  # elsewhere "?" is a glob's
        return item if _HARMLESS_VALUE.fullmatch(value) else f"{name}={HIDDEN}"

    return url["address"] + "&".join(map(hidden, url["query"].split("&")))


def is_secret_name(name: object) -> bool:
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(name))
    return bool(_SECRET_NAME.search("_".join(words).lower()))


def redact_data(value: Any, *, by_name: bool, secret: bool = False) -> Any:
    """Plain data with all its text redacted. `by_name` also hides what stands under a key such as `api_key`."""
    if isinstance(value, dict):
        return {
            key: redact_data(item, by_name=by_name, secret=secret or (by_name and is_secret_name(key)))
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return type(value)(redact_data(item, by_name=by_name, secret=secret) for item in value)
    if secret and (value if isinstance(value, str) else isinstance(value, int) and value >= MIN_SECRET_NUMBER):
        return HIDDEN
    return redact(value) if isinstance(value, str) else value


def hidden_values(value: Any, redacted: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each value that `redact_data` changed, with the environment variable that can stand in for it."""
    if isinstance(value, dict | list | tuple):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from hidden_values(value[key], redacted[key], f"{name}_{key}")
    elif isinstance(redacted, str) and redacted != value:
        yield _variable(name), value


def restored(redacted: Any, secrets: dict[str, Any], name: str = "") -> Any:
    """Redacted data with the secrets put back. A KeyError names the variable of one that is absent."""
    if isinstance(redacted, dict):
        return {key: restored(item, secrets, f"{name}_{key}") for key, item in redacted.items()}
    if isinstance(redacted, list | tuple):
        return type(redacted)(restored(item, secrets, f"{name}_{at}") for at, item in enumerate(redacted))
    return secrets[_variable(name)] if isinstance(redacted, str) and _REDACTED.search(redacted) else redacted


def _variable(name: str) -> str:
    return "WHYBOX_SECRET" + re.sub(r"\W+", "_", name).upper()


def without_values(text: str, secrets: Iterable[Any]) -> str:
    """The text less these secrets, for messages that someone else's code wrote."""
    for secret in secrets:
        text = text.replace(str(secret), HIDDEN)
    return redact(text)


@contextmanager
def kept_out_of_errors(secrets: Collection[Any]) -> Iterator[None]:
    """Replace an error that quotes one of these secrets, since errors are logged and stored."""
    try:
        yield
    except Exception as error:
        if not any(str(secret) in str(error) for secret in secrets):
            raise
        raise RuntimeError(without_values(f"{type(error).__name__}: {error}", secrets)) from None
