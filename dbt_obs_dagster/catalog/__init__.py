"""Publishes models, lineage and test results to OpenMetadata."""
