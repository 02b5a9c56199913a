"""What the commands that take farms say of each."""

from alearn.base_result import Result


class FarmStatus(Result):
    """A farm's area, and the share of it that is `checked`.

    A farm that is given by a point has the `hectares` of its field, once that is checked.
    """

    name: str
    hectares: float | None
    checked: float
