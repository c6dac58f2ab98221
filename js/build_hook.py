"""Bundles the front end when a wheel is built or the project is installed for development. It needs no Node."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from deno import find_deno_bin
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUNDLED = ("notebooks", "sample_models")


class FrontEndHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        environment = os.environ | {"DENO_NO_UPDATE_CHECK": "1"}
        # pip's isolated build puts it on the PATH, in a place where its own package does not look.
        deno = shutil.which("deno") or find_deno_bin()
        subprocess.run([deno, "task", "--quiet", "build"], cwd=root / "js", env=environment, check=True)
        if version != "editable":  # which uses the checkout's own
            for file in (file for folder in BUNDLED for file in (root / folder).glob("[!.]*") if file.is_file()):
                build_data["force_include"][str(file)] = f"modeldbg/bundled/{file.relative_to(root).as_posix()}"
