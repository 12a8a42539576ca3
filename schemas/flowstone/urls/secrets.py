"""Tells which names, of a query parameter or a header, stand for a credential."""

import re
from collections.abc import Callable
from urllib.parse import unquote

MASK = re.compile(r"masked-[0-9a-f]{16}")

_SECRET = re.compile(
    r"token|secret|passw(?:or)?d|passphrase|passcode|credential|signature|bearer|jwt|hmac|authoriz|authentic"
    r"|(?:api|access|auth|app|client|private|license|subscription|session|master|user)-?(?:key|code)"
    r"|sess(?:ion)?-?id|\b(?:pwd?|otp|sig)\b"
)
# These name an ordinary thing as often, so the value decides.
_DOUBTFUL = re.compile(r"(?:key|auth|pass|sid|session|ticket|access)$")
_ORDINARY = re.compile(r"(?:page|next|continuation|pagination|sync|cursor)-?token|token-?(?:id|type)|tokeniz")
_RANDOM = re.compile(r"[A-Za-z][0-9]+[A-Za-z]|[0-9][A-Za-z]+[0-9]|[A-Za-z0-9]{20}")
_PARAMETER = re.compile(r"(?<=[?&#])([^=&#?\s]+)=([^&#]+)|(?<=;)(\w+)=([^&#?;/]+)")


def words_of(name: str) -> str:
    """ "apiKey", "api_key" and "API-Key" all give "api-key"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "-", name).lower().strip("-")


def is_secret(name: str, value: str) -> bool:
    words = words_of(unquote(name))
    if _ORDINARY.search(words) or MASK.fullmatch(value):
        return False
    return bool(
        _SECRET.search(words) or (_DOUBTFUL.search(words) and len(value) >= 8 and _RANDOM.search(value))
    )


def replace_secrets(url: str, replacement: Callable[[str, str], str]) -> str:
    """`replacement` is given each secret parameter's name and value, as they are spelled in the URL."""

    def replaced(match: re.Match[str]) -> str:
        name, value = match[1] or match[3], match[2] or match[4]
        return f"{name}={replacement(name, value)}" if is_secret(name, value) else match[0]

    return _PARAMETER.sub(replaced, url)


def split_userinfo(text: str) -> tuple[str, str]:
    """A typed URL without its "user:password@", and that part without the "@"."""
    match = re.match(r"(?is)\s*(https?://)([^/?#\\]*)@(.*)", text)
    return (match[1] + match[3], match[2]) if match else (text, "")
