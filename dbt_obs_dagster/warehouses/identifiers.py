"""Quotes identifiers as standard SQL does, which suits every warehouse but BigQuery."""


def quoted(*identifiers: str) -> str:
    return ".".join('"' + identifier.replace('"', '""') + '"' for identifier in identifiers)
