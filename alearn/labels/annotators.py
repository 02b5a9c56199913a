"""Names the annotator of a label."""

from pathlib import Path

from alearn.store import Label, Store


def annotator_name(store: Store, label: Label) -> str | None:
    """Return the annotator's email if it is known, or else their Label Studio id or name."""
    emails: dict[str | None, str] = store.properties.get("annotators", {}).get(label.round_key, {})
    return emails.get(label.annotator, label.annotator)


def unique_annotator_name(store: Store, label: Label) -> str:
    """Return a name for a label's annotator that is unique across teams."""
    name = annotator_name(store, label) or ""
    if "@" in name or not label.brought_from:
        return name
    return f"{name} (in {Path(label.brought_from[0]).name})"
