"""The report: one HTML file that needs no network, and its metrics as CSV."""
