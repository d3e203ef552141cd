"""Metrics, early stopping and validation. Only rounded aggregates are opened, to the label party alone."""
