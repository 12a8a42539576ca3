"""What a page may not request: advertising, tracking, and the end of the crawl's own login."""

from urllib.parse import urlsplit

from flowstone.urls.identity import is_logout

_HOSTS = """
    2mdn.net adform.net adnxs.com adroll.com ads-twitter.com ads.linkedin.com adsafeprotected.com adsrvr.org
    amazon-adsystem.com analytics.tiktok.com api.amplitude.com api.mixpanel.com bat.bing.com carbonads.com
    casalemedia.com chartbeat.com clarity.ms cloudflareinsights.com connect.facebook.net crazyegg.com
    criteo.com criteo.net demdex.net doubleclick.net doubleverify.com fullstory.com google-analytics.com
    googleadservices.com googlesyndication.com googletagmanager.com googletagservices.com heapanalytics.com
    hm.baidu.com hotjar.com hs-analytics.net mc.yandex.ru moatads.com mouseflow.com nr-data.net omtrdc.net
    openx.net outbrain.com pubmatic.com quantserve.com rubiconproject.com scorecardresearch.com
    snap.licdn.com statcounter.com stats.wp.com taboola.com
"""
_SUFFIXES = tuple(f".{host}" for host in _HOSTS.split())
_LOGOUT_HINTS = ("out", "off", "session", "ausloggen", "abmeld", "connexion", "sesion")

# Only a request that matches one of these is paused, which takes time; `is_blocked` then decides.
GLOBS = [f"*{host}*" for host in _HOSTS.split()] + [
    f"*{spelling}*" for word in _LOGOUT_HINTS for spelling in (word, word.title(), word.upper())
]


def is_blocked(url: str, page_url: str) -> bool:
    """A tracker's own site may load its own files."""
    host, page_host = (f".{urlsplit(each).hostname}" for each in (url, page_url))
    if host.endswith(_SUFFIXES):
        return not any(host.endswith(suffix) and page_host.endswith(suffix) for suffix in _SUFFIXES)
    return url != page_url and is_logout(url)
