"""Starts each run with the command that K8sRunLauncher gives a pod.

Unlike that one it never notices a lost worker, which leaves all of the work to dbt-obs.
"""

import multiprocessing

import machine
from dagster._core.launcher import RunLauncher
from dagster._grpc.types import ExecuteRunArgs
from dagster._serdes import ConfigurableClass

# Most of a small run goes on imports, so each pod is a fork of a process that has made them.
_FORKING = multiprocessing.get_context("forkserver")
_LOCATIONS = [
    f"dbt_obs_dagster.orchestration.{name}.definitions" for name in ("pipelines", "observer")
]
_FORKING.set_forkserver_preload(["dagster._cli", "dagster_postgres", *_LOCATIONS])


class PodLauncher(RunLauncher, ConfigurableClass):
    inst_data = None

    @classmethod
    def config_type(cls):
        return {}

    @classmethod
    def from_config_value(cls, inst_data, config_value):
        launcher = cls()
        launcher.inst_data = inst_data
        return launcher

    def launch_run(self, context):
        run = context.dagster_run
        command = ExecuteRunArgs(
            job_origin=run.job_code_origin, run_id=run.run_id, instance_ref=self._instance.get_ref()
        ).get_command_args()
        _FORKING.Process(target=machine.run, args=(run.run_id, *command)).start()

    def terminate(self, run_id):
        return False
