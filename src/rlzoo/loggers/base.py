"""The base class of loggers."""

from collections.abc import Mapping

from rlzoo.core import Array


class Logger:
    """Receives the output of a run. Every method does nothing unless it is overridden."""

    def start(self, step: int) -> None:
        """Prepare to log, and discard what an earlier process logged from `step` on."""

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        """Record scalar `metrics` at `step`."""

    def log_image(self, step: int, name: str, image: bytes) -> None:
        """Record a PNG or an animated GIF."""

    def log_histograms(self, step: int, arrays: Mapping[str, Array]) -> None:
        """Record the distribution of the values in each array."""

    def close(self) -> None:
        """Flush and release all resources."""

    @property
    def supports_images(self) -> bool:
        """Whether `log_image` is overridden, so that rendering a video is worthwhile."""
        return type(self).log_image is not Logger.log_image


def escape_unencodable(text: str, encoding: str = "utf-8") -> str:
    """Return `text` with backslash escapes for what `encoding` lacks, as in a non-UTF-8 path."""
    return text.encode(encoding, "backslashreplace").decode(encoding)
