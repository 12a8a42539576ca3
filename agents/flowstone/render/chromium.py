"""Finds Chromium, and names what it can do without. Light to import."""

import os
import shutil

from flowstone.settings import Settings

HINT = "Chromium was not found: install it (apt install chromium), or set FLOWSTONE_CHROMIUM to its path."

# Even headless, each window draws its toolbar and address box as web pages, for about 2 s of CPU.
_TOOLBARS = "WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,PreloadTopChromeWebUI,InitialWebUI"
# Chromium reads only the last such flag, so the features that Playwright needs off are named again.
_FOR_PLAYWRIGHT = (
    "AvoidUnnecessaryBeforeUnloadCheckSync,AvoidCorsURLLoaderRestartOnRedirect,DestroyProfileOnBrowserClose,"
    "HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,ThirdPartyStoragePartitioning,PaintHolding,LensOverlay,"
    "MediaRouter,OptimizationHints,NetworkTimeServiceQuerying,AimEnabled,PreconnectToSearch"
)
# A new frame for each document, and a renderer held in reserve, cost a sixth more.
_SPARES = "RenderDocument,SpareRendererForSitePerProcess"
LEAN = f"--disable-features={_TOOLBARS},{_SPARES},{_FOR_PLAYWRIGHT}"
CONFINED = (
    LEAN,
    "--disable-background-networking",
    "--disable-quic",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-pings",
)

_NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)


def find_chromium(settings: Settings) -> str | None:
    """A setting that names no program gives None, rather than some other browser."""
    names = (os.path.expanduser(settings.chromium),) if settings.chromium else _NAMES
    return next(filter(None, map(shutil.which, names)), None)


def hint(settings: Settings) -> str:
    """One line on what to do when `find_chromium` finds nothing."""
    if settings.chromium:
        return f"FLOWSTONE_CHROMIUM={settings.chromium} is not a program: set it to Chromium's path."
    return HINT
