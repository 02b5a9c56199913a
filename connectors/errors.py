"""What can go wrong outside. Each message names the file or server, the cause and the next step."""


class ConnectorError(Exception):
    """Base of every error that a user can put right."""


class RasterError(ConnectorError):
    """A raster cannot be read or placed on the ground."""

    def __init__(self, file: object, problem: str) -> None:
        super().__init__(file, problem)
        self.file = str(file)

    def __str__(self) -> str:
        return " ".join(map(str, self.args))


class LandCoverError(ConnectorError):
    """A land-cover map cannot say where agriculture is."""


class VectorError(ConnectorError):
    """A vector file cannot be read or written."""


class DownloadError(ConnectorError):
    """A published model cannot be fetched."""


class LabelStudioError(ConnectorError):
    """Label Studio is out of reach, or refused a request."""


class ProjectGoneError(LabelStudioError):
    """The round's project was deleted on the server."""


class TooLargeError(LabelStudioError):
    """The server, or a gateway before it, takes no request of this size."""


class CatalogueError(ConnectorError):
    """A STAC API is out of reach, or has no imagery to give."""
