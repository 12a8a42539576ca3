"""Desktop launchers for a packed executable, with the archive's title and icon. Titles stay text."""

import io
import plistlib
import re
import shutil
from pathlib import Path

from PIL import Image

from flowstone.viewer.running import title_of
from flowstone.zim.reader import Reader


def write(system: str, program: Path, reader: Reader) -> list[Path]:
    """The files written beside `program`."""
    writer = {"linux": _desktop_entry, "macos": _bundle, "windows": _shortcut_icon}[system]
    return writer(program, title_of(reader) or program.stem, _icon(reader))


def _icon(reader: Reader) -> Image.Image | None:
    data = reader.metadata("Illustration_48x48@1") or b""
    try:
        return Image.open(io.BytesIO(data)).convert("RGBA")
    except (OSError, Image.DecompressionBombError):
        return None


def _beside(program: Path, suffix: str) -> Path:
    return program.with_name(re.sub(r"\.(?:run|exe)$", "", program.name) + suffix)


def _desktop_entry(program: Path, title: str, icon: Image.Image | None) -> list[Path]:
    # A program's own name may hold neither "=" nor "%", so the shell gets it as an argument.
    quoted = re.sub(r'["`$\\]', r"\\\g<0>", str(program.absolute())).replace("%", "%%")
    command = rf'/bin/sh -c "exec \"\$0\"" "{quoted}"'
    fields = {"Type": "Application", "Name": title, "Exec": command, "Terminal": "false"}
    entry, picture = _beside(program, ".desktop"), _beside(program, ".icon.png")
    if icon:
        icon.save(picture)
        fields["Icon"] = str(picture.absolute())
    escapes = str.maketrans({"\\": r"\\", "\n": r"\n", "\r": r"\r", "\t": r"\t"})
    lines = "".join(f"{key}={value.translate(escapes)}\n" for key, value in fields.items())
    entry.write_bytes(f"[Desktop Entry]\n{lines}".encode(errors="surrogateescape"))
    entry.chmod(0o755)
    return [entry, picture] if icon else [entry]


def _bundle(program: Path, title: str, icon: Image.Image | None) -> list[Path]:
    bundle = _beside(program, ".app")
    contents = bundle / "Contents"
    for name in ("MacOS", "Resources"):
        (contents / name).mkdir(parents=True, exist_ok=True)
    # Its own copy, because a bundle gets dragged to Applications alone.
    shutil.copy(program, contents / "MacOS" / "viewer")
    info = {
        "CFBundleExecutable": "viewer",
        "CFBundleIdentifier": f"flowstone.archive.{re.sub(r'[^A-Za-z0-9]', '-', bundle.stem)}",
        "CFBundleName": title,
        "CFBundlePackageType": "APPL",
        "LSUIElement": True,  # it has no window, so its Dock icon would bounce for ever
    }
    if icon:
        icon.save(contents / "Resources" / "icon.icns")
        info["CFBundleIconFile"] = "icon.icns"
    (contents / "Info.plist").write_bytes(plistlib.dumps(info))
    return [bundle]


def _shortcut_icon(program: Path, title: str, icon: Image.Image | None) -> list[Path]:
    """Windows starts an .exe as it is, and a shortcut needs paths known only on that machine."""
    if not icon:
        return []
    icon.save(picture := _beside(program, ".ico"))
    return [picture]
