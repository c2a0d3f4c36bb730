"""Keep passwords and tokens out of messages, logs and artifacts."""

import re

_HIDDEN = "***"

# People paste passwords unescaped, so one runs to the URL's last "@". A port followed by a path is no password.
_PASSWORD = re.compile(r"(://[^\s:/\"']*:)(?!\d{1,5}/)[^\s\"]*(?=@)")
_TOKEN_AS_USER = re.compile(r"(\bhttps?://)[^\s:/@\"']+(?=@)", re.IGNORECASE)
_PARAMETER = re.compile(
    r"((?:password|passwd|pwd|secret|token|signature|credential|(?:api|access|account|secret)[_-]?key|\bsig)(?:=|%3D))"
    r"(?:'[^'\n]*'|\{[^}\n]*\}|[^\s&;\"'\\]+)",
    re.IGNORECASE,
)


def redact(text: str) -> str:
    """The text with `***` for every password, token and signature in a URL or connection string."""
    for pattern in (_PASSWORD, _TOKEN_AS_USER, _PARAMETER):
        text = pattern.sub(rf"\g<1>{_HIDDEN}", text)
    return text
