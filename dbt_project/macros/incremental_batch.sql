{#
    Selects the next batch of rows for an incremental model, oldest first, so that a large backlog
    is caught up over several runs. The file needs no package and no other macro of this project.

        {{ config(materialized='incremental', unique_key='event_id') }}

        with batch as (
            {{ incremental_batch(ref('stg_events'), 'loaded_at', 'event_id') }}
        )

        select * from batch

    relation          A ref(), a source() or the name of an earlier CTE.
    timestamp_column  Orders the rows. Its greatest value in the model is the watermark.
    key_column        Identifies a row. Never null.
    batch_size        Rows in a batch. Default: var('batch_size', 100000).

    What holds:
    - Every run loads one batch, the first run and a full refresh included.
    - A batch never ends inside a timestamp: it grows to take all rows that share its last one.
    - A row that arrives late with the watermark's own timestamp is found by its key and loaded by
      the next run, on top of that run's batch.
    - A row that arrives with a timestamp older than the watermark waits for a full refresh, so
      prefer a load time to an event time. A row with a null timestamp is never loaded.

    The model must output both columns unchanged, under the same names. Filter rows before the
    macro, in a CTE, and not after it: a batch that is filtered away whole cannot move the
    watermark, and would be selected again on every run.
#}
{% macro incremental_batch(relation, timestamp_column, key_column, batch_size=none) %}
    {%- set size = (var('batch_size', 100000) if batch_size is none else batch_size) | string -%}
    {%- if not size.isdigit() or size | int < 1 -%}
        {%- do exceptions.raise_compiler_error(
            "batch_size must be a whole number of at least 1, not '" ~ size ~ "'."
        ) -%}
    {%- endif -%}

    {#- dbt-obs reads this line to flag a model that fills its batch on every run. -#}
    {%- if execute %}{% do log('dbt_obs batch_size=' ~ size) %}{% endif -%}

    {%- set incremental = is_incremental() -%}
    {%- set watermark = '(select max(' ~ timestamp_column ~ ') from ' ~ this ~ ')' -%}
    {%- set pending_rows -%}
        select * from {{ relation }}
        where {{ timestamp_column }} is not null
        {%- if incremental %}
            and ({{ timestamp_column }} > {{ watermark }} or {{ watermark }} is null)
        {%- endif %}
    {%- endset %}

    select pending.*
    from ({{ pending_rows }}) as pending
    where pending.{{ timestamp_column }} <= (
        select max(oldest.{{ timestamp_column }})
        from (
            select candidates.{{ timestamp_column }}
            from ({{ pending_rows }}) as candidates
            order by candidates.{{ timestamp_column }}
            limit {{ size }}
        ) as oldest
    )

    {%- if incremental %}

    union all

    select tied.*
    from (select * from {{ relation }} where {{ timestamp_column }} = {{ watermark }}) as tied
    where not exists (
        select 1
        from {{ this }} as loaded
        where loaded.{{ key_column }} = tied.{{ key_column }}
            and loaded.{{ timestamp_column }} = tied.{{ timestamp_column }}
    )
    {%- endif %}
{% endmacro %}
