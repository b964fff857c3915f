"""The hook that compiles the kernel while pip builds the package.

It uses the machine's C compiler. Where there is none, or the wheel is for another platform, it asks for `ziglang`.
"""

import os
import re
import runpy
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KERNEL = runpy.run_path(str(Path(__file__).parent.parent / "streammerge/kernel/build.py"))
ZIGLANG = "ziglang>=0.13"
ZIG_TARGETS = {  # by the platform tag of the wheel
    "manylinux_2_17_x86_64": "x86_64-linux-gnu.2.17",
    "manylinux_2_17_aarch64": "aarch64-linux-gnu.2.17",
    "macosx_11_0_x86_64": "x86_64-macos.11.0",
    "macosx_11_0_arm64": "aarch64-macos.11.0",
}


class KernelHook(BuildHookInterface):
    platform = os.environ.get("STREAMMERGE_PLATFORM")

    def dependencies(self) -> list[str]:
        return [ZIGLANG] if self.platform or not KERNEL["system_compiler"]() else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            KERNEL["build"]()
            return
        self._folder = tempfile.TemporaryDirectory()
        library = Path(self._folder.name, KERNEL["library"]().name)
        if self.platform:
            KERNEL["compile_to"](library, KERNEL["ZIG"], ["-target", ZIG_TARGETS[self.platform]])
        else:
            KERNEL["compile_to"](library, KERNEL["system_compiler"]() or KERNEL["ZIG"])
        here = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        here = re.sub(r"^macosx_(?!10_)([0-9]+)_[0-9]+", r"macosx_\1_0", here)  # from 11 on, pip takes no other minor
        build_data["force_include"][str(library)] = f"streammerge/kernel/{library.name}"
        build_data |= {"tag": f"py3-none-{self.platform or here}", "pure_python": False}
