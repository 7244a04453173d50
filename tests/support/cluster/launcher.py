"""Starts each run with the command that K8sRunLauncher gives a pod.

Unlike that one it never notices a lost worker, which leaves all of the work to dbt-obs.
"""

import subprocess
import sys
from pathlib import Path

from dagster._core.launcher import RunLauncher
from dagster._grpc.types import ExecuteRunArgs
from dagster._serdes import ConfigurableClass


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
        machine = Path(__file__).with_name("machine.py")
        subprocess.Popen([sys.executable, machine, run.run_id, *command])

    def terminate(self, run_id):
        return False
