"""A trace of a stage's early steps, for TensorBoard's profile tab or Perfetto."""

import logging
import tempfile
from typing import Any

import jax

from data_prep.common import locations, writing
from data_prep.common.locations import Path

_log = logging.getLogger(__name__)

_STEPS = 20


class Profile:
    """Traces up to 20 steps after the first, which compiles. With no folder it does nothing."""

    def __init__(self, folder: Path | None, start: int, end: int) -> None:
        self._folder = folder
        self._first, self._last = start + 1, min(start + 1 + _STEPS, end)
        self._draft: tempfile.TemporaryDirectory[str] | None = None
        if folder and self._first >= self._last:
            _log.warning("No profile is written for this stage: it needs two steps or more still to run.")

    def after(self, step: int, running: Any) -> None:
        """Called once `step` has been launched. `running` is any of its results."""
        if self._folder and step == self._first < self._last:
            jax.block_until_ready(running)
            self._draft = tempfile.TemporaryDirectory()
            options = jax.profiler.ProfileOptions()
            options.python_tracer_level = 0  # It would slow the host, and show a device starved that is not.
            jax.profiler.start_trace(self._draft.name, profiler_options=options)
        elif self._draft and step == self._last:
            jax.block_until_ready(running)
            self.close()

    def close(self) -> None:
        if self._folder and self._draft:
            draft, self._draft = self._draft, None
            with draft as local, locations.explained("write", self._folder):
                jax.profiler.stop_trace()
                writing.copy_tree(Path(local), self._folder)
            _log.info("The profile is in %s.", self._folder / "plugins" / "profile")
