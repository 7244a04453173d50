models:
  - name: fct_bottlenecks
    description: One row for each attempt, with what held it up and its job's SLA.
    columns:
      - name: attempt_id
        description: Our id, which exists before dbt starts. An ingested run has dbt's id.
        data_tests:
          - unique
          - not_null
      - name: invocation_id
        description: dbt's own id for the invocation. NULL if dbt never started.
      - name: project_name
        description: The dbt project.
      - name: target_name
        description: The dbt target. NULL if an ingested run did not name it.
      - name: job_name
        description: The Dagster job; `ad_hoc` for a Materialize click. NULL for an ingested
          run.
      - name: command
        description: build, run, source freshness, docs generate and so on. NULL if the run
          ended before it chose one.
      - name: status
        description: success, failed, timed_out, canceled or killed.
      - name: error_message
        description: What ended the attempt, or its first failed node.
      - name: dagster_run_id
        description: The Dagster run. NULL for an ingested run.
      - name: full_refresh
        description: Whether dbt ran with --full-refresh.
      - name: is_ingested
        description: Whether it came from `dbt-obs ingest`.
      - name: started_at
        description: When it started, in UTC, after any wait for another run.
      - name: finished_at
        description: When it ended, in UTC. For a killed attempt, its last sign of life.
      - name: duration_s
        description: Seconds from start to end.
      - name: node_count
        description: How many nodes and sources it has results for, reused ones included.
        data_tests:
          - not_null
      - name: threads
        description: The threads that dbt had, or else those that it used.
      - name: busy_s
        description: The nodes' durations added up. Hooks are left out.
      - name: overhead_s
        description: Seconds before the first node and after the last, spent on parsing, hooks
          and artifacts.
      - name: thread_utilization
        description: The share of the threads' time, from the first node to the last, in which
          they were busy, from 0 to 1.
      - name: critical_path
        description: The longest chain of nodes that each wait for the one before, tests included,
          joined by ' > '. NULL without a manifest.
      - name: critical_path_s
        description: Their durations added up.
      - name: shortest_possible_s
        description: The overhead and the critical path, which is what more threads could
          give if no node got slower.
      - name: sla_s
        description: The job's SLA in today's settings.
      - name: sla_breached
        description: Whether its run had taken longer by its end. NULL without an SLA.
      - name: run_duration_s
        description: Its duration with the earlier tries of its run, and their waits.
      - name: try_number
        description: 1, or more for a further try within the same run.
      - name: first_attempt_id
        description: The attempt of its run's first try, which may be its own.
      - name: has_next_try
        description: Whether a further try followed. Leave those out to count each run once, with
          its ending.
