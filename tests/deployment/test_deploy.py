"""What can be checked of deploy/ with no container engine and no cluster."""

import re
import shlex
import tomllib
from unittest import mock

import dagster as dg
import yaml

from tests.support.cluster import DEPLOY
from tests.support.workspace import REPOSITORY

VALUES = yaml.safe_load((DEPLOY / "values.yaml").read_text())


def test_the_image_is_made_of_files_and_extras_that_exist():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    copies = (shlex.split(line) for line in re.findall(r"^COPY (?!--from)(.*)", dockerfile, re.M))
    sources = {source for words in copies for source in words[:-1]}
    admitted = re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.M)
    assert sources == set(admitted)
    assert [source for source in sources if not (REPOSITORY / source).exists()] == []
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    extras = re.search(r"^ARG EXTRAS=(.*)", dockerfile, re.M)[1].split(",")
    assert {"deploy", *extras} <= project["optional-dependencies"].keys()


def test_only_compose_finds_its_own_dagster_yaml_in_the_image():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    in_a_pod = re.search(r"DAGSTER_HOME=(\S+)", dockerfile)[1]
    copied_to = re.search(r"^COPY deploy/dagster.yaml .* (\S+)/$", dockerfile, re.M)[1]
    assert copied_to != in_a_pod
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    homes = {s["environment"]["DAGSTER_HOME"] for n, s in services.items() if n != "postgres"}
    assert homes == {copied_to}


def test_a_dagster_home_that_cannot_be_opened_is_named(workspace, tmp_path, monkeypatch):
    (tmp_path / "dagster.yaml").write_text((DEPLOY / "dagster.yaml").read_text())
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path))
    outcome = workspace.cli("record")
    assert (outcome.code, "DAGSTER_PG_" in outcome.err) == (2, True)


def test_the_chart_serves_the_locations_of_the_workspace():
    locations = yaml.safe_load((REPOSITORY / "workspace.yaml").read_text())["load_from"]
    modules = [location["python_module"] for location in locations]
    assert {
        deployment["name"]: deployment["dagsterApiGrpcArgs"]
        for deployment in VALUES["dagster-user-deployments"]["deployments"]
    } == {m["location_name"]: ["--module-name", m["module_name"]] for m in modules}


def test_dagsters_launcher_makes_a_job_with_no_disk_from_the_values():
    from dagster_k8s import K8sRunLauncher
    from dagster_k8s.job import construct_dagster_k8s_job

    given = VALUES["runLauncher"]["config"]["k8sRunLauncher"]
    # The chart renames only these keys, and passes on what is below them.
    renamed = {re.sub("[A-Z]", r"_\g<0>", k).lower(): v for k, v in given["runK8sConfig"].items()}
    with mock.patch("dagster_k8s.launcher.load_kubernetes_config"):
        launcher = K8sRunLauncher(
            "dagster",
            "instance",
            dagster_home="/opt/dagster/dagster_home",
            image_pull_policy=given["imagePullPolicy"],
            resources=given["resources"],
            run_k8s_config=renamed,
        )
    context = launcher.get_container_context_for_run(dg.DagsterRun("hourly"))
    job = construct_dagster_k8s_job(
        context.get_k8s_job_config("dbt-obs:1", launcher), [], "run", context.run_k8s_config
    )
    pod = job.spec.template.spec
    assert (pod.termination_grace_period_seconds, pod.volumes or []) == (60, [])
    # Kubernetes must not start a killed run again behind Dagster's back.
    assert (job.spec.backoff_limit, pod.restart_policy) == (0, "Never")
    assert pod.containers[0].resources.requests == given["resources"]["requests"]
