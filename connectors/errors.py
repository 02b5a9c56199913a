"""Defines errors whose messages name the file or server, the cause and the next step."""


class ConnectorError(Exception):
    """A file or server has a problem that the user can correct."""


class RasterError(ConnectorError):
    """A raster cannot be read or written, or is not georeferenced."""

    def __init__(self, file: object, problem: str) -> None:
        super().__init__(file, problem)
        self.file = str(file)

    def __str__(self) -> str:
        return " ".join(map(str, self.args))


class LandCoverError(ConnectorError):
    """A land-cover map cannot be used to find agriculture."""


class VectorError(ConnectorError):
    """A vector file cannot be read or written."""


class DownloadError(ConnectorError):
    """A published model cannot be downloaded."""


class LabelStudioError(ConnectorError):
    """Label Studio cannot be reached, or refused a request."""


class ProjectGoneError(LabelStudioError):
    """The round's project was deleted on the server."""


class TooLargeError(LabelStudioError):
    """The server, or a gateway in front of it, refused a request as too large."""


class CatalogueError(ConnectorError):
    """A STAC API cannot be reached, or has no usable imagery."""
