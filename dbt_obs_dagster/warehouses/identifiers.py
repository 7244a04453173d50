"""Names in standard SQL, which is all but BigQuery's."""


def quoted(*identifiers: str) -> str:
    return ".".join('"' + identifier.replace('"', '""') + '"' for identifier in identifiers)
