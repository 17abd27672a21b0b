"""Where Hydra looks for YAML files."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar, NamedTuple

from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.global_hydra import GlobalHydra
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin

from wgan._runtime import WganError


class _MoreFolders(SearchPathPlugin):
    """Unlike `hydra.searchpath` it also finds a primary config, and leaves that to the user."""

    folders: ClassVar[list[Path]] = []

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for folder in self.folders:
            search_path.append("wgan", f"file://{folder.as_posix()}")


class Sources(NamedTuple):
    """Hydra's --config-dir, --config-name and --config-path."""

    directory: str | Path | None = None
    name: str = "train"
    path: str | Path | None = None

    def folders(self) -> list[Path]:
        """Earlier ones win."""
        package = Path(__file__).resolve().parents[1]
        installed = package / "configs"  # Where a wheel has them; a clone has them one level up.
        built_in = installed if (installed / "train.yaml").exists() else package.parent / "configs"
        for flag, folder in (("--config-dir", self.directory), ("--config-path", self.path)):
            if folder and not Path(folder).is_dir():
                raise WganError(f"{flag} {folder} is not a folder.")
        return [Path(place).resolve() for place in (self.path, built_in, self.directory) if place]

    @contextlib.contextmanager
    def searched(self) -> Iterator[str]:
        """Yields the first folder to give to Hydra, which then finds the others too."""
        first, *others = self.folders()
        if _MoreFolders not in Plugins.instance().discover(SearchPathPlugin):
            Plugins.instance().register(_MoreFolders)
        # `wgan.fit` may run inside another Hydra application, as each job of a sweep does.
        before = GlobalHydra.instance().hydra, _MoreFolders.folders
        GlobalHydra.instance().clear()
        _MoreFolders.folders = others
        try:
            yield str(first)
        finally:
            GlobalHydra.instance().hydra, _MoreFolders.folders = before
