"""The whole loop on a synthetic landscape, with nothing to download."""
