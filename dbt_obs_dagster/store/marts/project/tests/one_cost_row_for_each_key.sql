{%- set keys = {
    'cost_rates': 'rate_name, warehouse_name',
    'fct_node_costs': 'attempt_id, node_id',
    'cost_by_day': 'cost_date, used_by, project_name, target_name, job_name, domain',
    'cost_by_domain': 'project_name, target_name, domain',
    'cost_by_job': 'project_name, target_name, job_name',
    'cost_by_project': 'project_name, target_name'
} -%}

{% for mart, key in keys.items() %}
    select '{{ mart }}' as mart
    from {{ ref(mart) }}
    group by {{ key }}
    having count(*) > 1
    {% if not loop.last %}union all{% endif %}
{% endfor %}
