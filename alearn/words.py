"""Wording that messages share."""


def counted(number: int, noun: str) -> str:
    """A number with its noun, which must take an s in the plural: 1 chip, 1,200 chips."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
