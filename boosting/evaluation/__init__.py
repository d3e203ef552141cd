"""Metrics and validation on shares. Only rounded aggregates are opened, to the label party alone."""
