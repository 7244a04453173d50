"""Runs in OpenMetadata's environment, and reports what its dbt workflow makes of each bundle.

Every class is OpenMetadata's own but the client of its server. In its place is one that has
every table and owner that is asked for, and notes the test results that it is sent.
"""

import json
import logging
import os
import sys
import uuid
from pathlib import Path
from types import SimpleNamespace

from collate_dbt_artifacts_parser.parser import parse_manifest
from metadata.config.common import load_config_file
from metadata.generated.schema.entity.data.table import Table
from metadata.generated.schema.type.entityReferenceList import EntityReferenceList
from metadata.ingestion.api.parser import parse_workflow_config_gracefully
from metadata.ingestion.source.database.dbt.metadata import DbtSource
from pydantic import ValidationError


class Server:
    client = SimpleNamespace(get=lambda _: None)

    def __init__(self):
        self.results = {}

    def es_search_from_fqn(self, entity_type, fqn_search_string, **_):
        name = fqn_search_string
        table = Table(id=uuid.uuid4(), name=name[-200:], fullyQualifiedName=name, columns=[])
        return [table] if entity_type is Table else []

    def get_reference_by_name(self, name, **_):
        return EntityReferenceList([{"id": uuid.uuid4(), "type": "team", "name": name}])

    def get_by_name(self, *_, **__):
        return None

    def add_test_case_results(self, test_results, **_):
        self.results[test_results.testResultValue[0].name] = test_results.testCaseStatus.value


class Complaints(logging.Handler):
    """It logs, and goes on, when it has to drop a column or a node's meta."""

    def __init__(self, errors):
        super().__init__(logging.WARNING)
        self.errors = errors

    def emit(self, record):
        if record.getMessage().startswith(("Failed to", "Unable to ingest")):
            self.errors.append(record.getMessage()[:300])


def read_workflow(path):
    return parse_workflow_config_gracefully(load_config_file(Path(path)))


def read_bundle(path):
    server, errors = Server(), []
    logging.getLogger("metadata").handlers = [Complaints(errors)]
    source = DbtSource(read_workflow(path).source, server)

    def made(outcomes):
        outcomes = list(outcomes)
        errors.extend(outcome.left.error[:300] for outcome in outcomes if outcome.left)
        return [outcome.right for outcome in outcomes if outcome.right]

    [files] = source.get_dbt_files()
    source.validate_dbt_files(files)
    [objects] = source.get_dbt_objects()
    tags = [tag.tag_request.name.root for tag in made(source.yield_dbt_tags(objects))]
    links = made(source.yield_data_models(objects))
    for test in source.get_dbt_tests():
        made(source.create_dbt_tests_definition(test))
        made(source.create_dbt_test_case(test))
        source.add_dbt_test_result(test)
    tables = {link.table_entity.fullyQualifiedName.root: link.datamodel for link in links}
    return {
        "tags": tags,
        "tables": {
            n: describe(model, source.extracted_domains.get(n)) for n, model in tables.items()
        },
        "results": server.results,
        "errors": errors + [failure.error[:300] for failure in source.status.failures],
        "original_rejected": is_rejected(source, Path(path).parents[1] / "original"),
    }


def describe(model, domain):
    model = model.model_dump(mode="json")
    return {
        "kind": model["resourceType"],
        "description": model["description"],
        "sql": model["sql"],
        "upstream": model["upstream"],
        "owners": [owner["name"] for owner in model["owners"] or ()],
        "domain": domain,
        "columns": {
            column["name"]: {"description": column["description"], "type": column["dataType"]}
            for column in model["columns"]
        },
    }


def is_rejected(source, target):
    if not target.exists():
        return None
    manifest = json.loads((target / "manifest.json").read_text())
    source.remove_manifest_non_required_keys(manifest)
    try:
        parse_manifest(manifest)
    except ValidationError:
        return True
    return False


def read_bucket_workflow(path):
    workflow = read_workflow(path)
    files = workflow.source.sourceConfig.config.dbtConfigSource
    token = workflow.workflowConfig.openMetadataServerConfig.securityConfig.jwtToken
    where = files.dbtPrefixConfig
    return [
        files.dbtConfigType.value,
        where.dbtBucketName,
        where.dbtObjectPrefix,
        token.get_secret_value(),
    ]


if __name__ == "__main__":
    os.environ["OPENMETADATA_JWT_TOKEN"] = "a.token"
    request = json.loads(sys.argv[1])
    seen = {
        "bundles": {name: read_bundle(path) for name, path in request["bundles"].items()},
        "workflows": {n: read_bucket_workflow(path) for n, path in request["workflows"].items()},
    }
    Path(sys.argv[2]).write_text(json.dumps(seen))
