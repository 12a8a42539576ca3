"""A browser is shown a seed's secrets, as the page's scripts need them. What it hands back is masked."""

import dataclasses

from msgspec.structs import replace

from flowstone.content.media import is_text
from flowstone.events.work import Redirected
from flowstone.render.results import Received, Rendered
from flowstone.storage.credentials import Credentials

Result = Rendered | Received | Redirected


def revealed(
    credentials: Credentials, url: str, stored: tuple[bytes, str] | None
) -> tuple[str, tuple[bytes, str] | None]:
    """The URL and the stored page to give to a tab."""
    return credentials.reveal_url(url), stored and (credentials.reveal(stored[0], url), stored[1])


def masked(credentials: Credentials, result: Result) -> Result:
    if not credentials.secrets:
        return result
    if isinstance(result, Redirected):
        return replace(result, target=credentials.mask_text(result.target))
    if isinstance(result, Received):
        return _masked(credentials, result)
    return dataclasses.replace(
        result,
        html=credentials.mask(result.html),
        document=result.document and _masked(credentials, result.document),
        loaded={
            credentials.mask_text(url): _masked(credentials, each) for url, each in result.loaded.items()
        },
    )


def _masked(credentials: Credentials, received: Received) -> Received:
    body = credentials.mask(received.body) if is_text(received.body) else received.body
    return dataclasses.replace(received, headers=credentials.mask_headers(received.headers), body=body)
