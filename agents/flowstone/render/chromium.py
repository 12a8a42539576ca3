"""Finds Chromium, and names what it can do without. Light to import."""

import glob
import itertools
import os
import shutil

from flowstone.settings import Settings

HINT = "Chromium was not found: install it (apt install chromium), or set FLOWSTONE_CHROMIUM to its path."
# The browser is driven through two pipes, which a Windows program does not inherit from WSL.
_IN_WSL = " Windows' own Chrome cannot be driven from WSL, so install one inside WSL."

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
    "/opt/google/chrome/chrome",
    "/snap/bin/chromium",
    *(
        f"{folder}/{name}.app/Contents/MacOS/{name}"
        for name in ("Chromium", "Google Chrome", "Microsoft Edge")
        for folder in ("/Applications", "~/Applications")
    ),
    "microsoft-edge",
)
# What `playwright install chromium` leaves, which needs no root.
_DOWNLOADED = (
    "~/.cache/ms-playwright/chromium-*/chrome-linux*/chrome",
    "~/Library/Caches/ms-playwright/chromium-*/chrome-mac*/*.app/Contents/MacOS/*",
)


def find_chromium(settings: Settings) -> str | None:
    """A setting that names no program gives None, rather than some other browser."""
    downloaded = (path for each in _DOWNLOADED for path in sorted(glob.glob(os.path.expanduser(each)))[::-1])
    names = (settings.chromium,) if settings.chromium else itertools.chain(_NAMES, downloaded)
    return next(filter(None, (shutil.which(os.path.expanduser(name)) for name in names)), None)


def hint(settings: Settings) -> str:
    """One line on what to do when `find_chromium` finds nothing."""
    if settings.chromium:
        return f"FLOWSTONE_CHROMIUM={settings.chromium} is not a program: set it to Chromium's path."
    return HINT + _IN_WSL * ("WSL_DISTRO_NAME" in os.environ)
