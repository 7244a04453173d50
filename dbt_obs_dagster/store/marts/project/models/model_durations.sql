{{ durations(ref('fct_node_executions'), ref('int_recent_attempts'), ref('int_thresholds')) }}
