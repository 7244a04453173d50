"""The YAML that `metadata ingest` takes. It names the token's variable, and holds no secret."""

import uuid
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import yaml

from dbt_obs_dagster.catalog.rules import files as catalog_files
from dbt_obs_dagster.domain.errors import InputError
from dbt_obs_dagster.settings.sections.catalog import TOKEN_VARIABLE, Catalog

FILE_NAME = "workflow.yaml"
LATEST = "latest"

# Where OpenMetadata's own quick start puts its server.
_DEFAULT_SERVER = "http://localhost:8585/api"
_HEADING = "# Tables in these files: "
_PATH_KEYS = {
    catalog_files.MANIFEST: "dbtManifestFilePath",
    catalog_files.RUN_RESULTS: "dbtRunResultsFilePath",
    catalog_files.CATALOG: "dbtCatalogFilePath",
    catalog_files.SOURCES: "dbtSourcesFilePath",
}


def workflow_yaml(
    settings: Catalog,
    service: str,
    folder: str,
    files: Mapping[str, Any],
    environ: Mapping[str, str],
) -> str:
    """`folder` is the path or URL of `latest`, and `files` are its documents by name."""
    token = uuid.uuid4().hex
    config = {
        "type": "DBT",
        "dbtConfigSource": _source(folder, files, environ),
        "dbtUpdateDescriptions": settings.overwrite,
        # Without this option OpenMetadata sets no owner at all.
        "dbtUpdateOwners": True,
        "includeTags": True,
    }
    workflow = {
        "source": {"type": "dbt", "serviceName": service, "sourceConfig": {"config": config}},
        "sink": {"type": "metadata-rest", "config": {}},
        "workflowConfig": {
            "loggerLevel": "INFO",
            "openMetadataServerConfig": {
                "hostPort": settings.server or _DEFAULT_SERVER,
                "authProvider": "openmetadata",
                "securityConfig": {"jwtToken": f"t{token}"},
            },
        },
    }
    # OpenMetadata expands variables in the whole text, so a $ in a name or path is escaped.
    style = '"' if "$" in repr(workflow) else None
    text = yaml.safe_dump(workflow, sort_keys=False, default_style=style, width=2**30)
    text = text.replace("$", r"\x24").replace(f"t{token}", f"${{{TOKEN_VARIABLE}}}")
    return f"{_HEADING}{len(_tables(files.get(catalog_files.MANIFEST, {})))}\n{text}"


def table_count(workflow: str) -> int:
    """How many tables the workflow will look for in OpenMetadata, as its first line says."""
    return int(workflow.partition("\n")[0].removeprefix(_HEADING))


def _tables(manifest: Mapping[str, Any]) -> set[str]:
    """Returns the table names that OpenMetadata looks up. A source that is a seed counts once."""
    return {
        f"{node.get('database')}.{node.get('schema')}.{node.get('alias') or node['name']}".lower()
        for node in (manifest.get("nodes", {}) | (manifest.get("sources") or {})).values()
        if node.get("resource_type") != "test" and node["config"].get("materialized") != "ephemeral"
    }


def _source(folder: str, files: Collection[str], environ: Mapping[str, str]) -> dict[str, Any]:
    scheme, is_url, rest = folder.partition("://")
    if not is_url:
        paths = {key: str(Path(folder, name)) for name, key in _PATH_KEYS.items() if name in files}
        return {"dbtConfigType": "local", **paths}
    bucket, _, prefix = rest.partition("/")
    # Each of these leaves the credentials to the cloud's own client.
    security: dict[str, Any]
    if scheme in ("s3", "s3a"):
        region = environ.get("AWS_REGION") or environ.get("AWS_DEFAULT_REGION") or "us-east-1"
        kind, security = "s3", {"awsRegion": region}
    elif scheme in ("gs", "gcs"):
        kind, security = "gcs", {"gcpConfig": {"type": "gcp_adc"}}
    elif scheme in ("az", "abfs", "abfss"):
        bucket, _, host = bucket.partition("@")
        account = host.partition(".")[0] or environ.get("AZURE_STORAGE_ACCOUNT_NAME")
        kind, security = "azure", {"accountName": account}
    else:
        raise InputError(
            f"{folder}: OpenMetadata cannot read from there. Set catalog.location to a folder, "
            "or to a URL that starts with s3://, gs:// or az://."
        )
    return {
        "dbtConfigType": kind,
        "dbtSecurityConfig": security,
        "dbtPrefixConfig": {"dbtBucketName": bucket, "dbtObjectPrefix": prefix},
    }
