"""Makes headless Chromium look like the desktop Chrome that the fetcher impersonates.

The two must agree, because a clearance cookie is often good only for the user agent that earned it.
Flags and DevTools overrides come first, as a page cannot inspect them. A script does only the rest.
"""

import json
from typing import Any

from curl_cffi.requests.impersonate import DEFAULT_CHROME

_MAJOR = "".join(filter(str.isdigit, DEFAULT_CHROME))
_BRANDS = {"Chromium": _MAJOR, "Google Chrome": _MAJOR, "Not A(Brand": "99"}

USER_AGENT = (
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/537.36 (KHTML, like Gecko) "
    f"Chrome/{_MAJOR}.0.0.0 Safari/537.36"
)

FLAGS = (
    "--disable-blink-features=AutomationControlled",
    f"--user-agent={USER_AGENT}",  # shared workers get no override
    "--accept-lang=en-US,en",
    "--window-size=1440,900",
    "--screen-info={1920x1080 workAreaTop=25}",
    "--use-angle=swiftshader",  # WebGL with no graphics card
)
UNWANTED_FLAGS = ("--enable-automation", "--hide-scrollbars")

# For Emulation.setUserAgentOverride.
OVERRIDE: dict[str, Any] = {
    "userAgent": USER_AGENT,
    "platform": "MacIntel",
    "userAgentMetadata": {
        "brands": [{"brand": brand, "version": major} for brand, major in _BRANDS.items()],
        "fullVersionList": [
            {"brand": brand, "version": f"{major}.0.0.0"} for brand, major in _BRANDS.items()
        ],
        "fullVersion": f"{_MAJOR}.0.0.0",
        "platform": "macOS",
        "platformVersion": "15.6.0",
        "architecture": "arm",
        "bitness": "64",
        "model": "",
        "mobile": False,
    },
}

_DISGUISE = """(({userAgent, platform, userAgentMetadata: hints}) => {
    const wrap = (owner, name, apply, part = "value") => {
        const property = owner && Object.getOwnPropertyDescriptor(owner, name);
        if (!property) return;
        Object.defineProperty(owner, name, {...property, [part]: new Proxy(property[part], {apply})});
    };
    // A wrapped function, ours or the tab's, would print with no name.
    wrap(Function.prototype, "toString", (real, self) => {
        const text = Reflect.apply(real, self, []);
        const isWrapped = text === "function () { [native code] }" && !/^bound /.test(self.name);
        return isWrapped ? `function ${self.name}() { [native code] }` : text;
    });

    // UNMASKED_VENDOR_WEBGL and UNMASKED_RENDERER_WEBGL, which would name the software renderer.
    const card = {
        37445: "Google Inc. (Apple)",
        37446: "ANGLE (Apple, ANGLE Metal Renderer: Apple M2, Unspecified Version)",
    };
    for (const kind of [globalThis.WebGLRenderingContext, globalThis.WebGL2RenderingContext])
        wrap(kind?.prototype, "getParameter", (real, self, names) => {
            const value = Reflect.apply(real, self, names);
            return value && (card[names[0]] ?? value);
        });

    // A frame from another site runs in a process that the override does not reach.
    if (navigator.userAgent === userAgent) {
        const give = value => (real, self) => Reflect.apply(real, self, []) && structuredClone(value);
        const mend = found => Object.fromEntries(
            Object.entries(found).map(([key, value]) => [key, hints[key.replace("uaF", "f")] ?? value]));
        if (navigator.platform !== platform) wrap(Navigator.prototype, "platform", give(platform), "get");
        const data = navigator.userAgentData;
        if (data && JSON.stringify(data.brands) !== JSON.stringify(hints.brands)) {
            wrap(NavigatorUAData.prototype, "brands", give(hints.brands), "get");
            wrap(NavigatorUAData.prototype, "toJSON", (...call) => mend(Reflect.apply(...call)));
            wrap(NavigatorUAData.prototype, "getHighEntropyValues",
                (...call) => Reflect.apply(...call).then(mend));
        }
    }

    // A service worker would answer requests unseen, and Playwright's way to block one carries its name.
    wrap(globalThis.ServiceWorkerContainer?.prototype, "register", () => new Promise(() => {}));
})"""
SCRIPT = f"{_DISGUISE}({json.dumps(OVERRIDE)})"
