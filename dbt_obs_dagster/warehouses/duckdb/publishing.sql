-- Gives the statements that make the target anew from the source. It keeps those of its own
-- constraints, indexes and comments that the source lacks, unless they are on a column that is gone.
with relations as (
    select database_name, schema_name, table_name, 'table' as noun, comment, sql from duckdb_tables()
    union all
    select database_name, schema_name, view_name, 'view', comment, sql from duckdb_views()
),
own as (select *, {is_source} as is_new from relations where {is_source} or {is_target}),
new as (from own where is_new),
columns as (from duckdb_columns() join (select * exclude (comment) from own) using ({names})),
gone as (select column_name from columns group by all having not bool_or(is_new)),
rules as (
    select constraint_text, arg_max(constraint_type, is_new) as kind,
        any_value(constraint_column_names) as names, bool_or(is_new) as is_new
    from duckdb_constraints() join own using ({names})
    where not exists (from gone where column_name in constraint_column_names)
    group by constraint_text, constraint_column_names
),
indexes as (
    select is_unique, substr(indexes.sql, strpos(indexes.sql, '(')) as tail,
        arg_min(index_name, is_new) as name, bool_or(is_new) as is_new,
        arg_max(indexes.comment, is_new) as said
    from duckdb_indexes() as indexes join own using ({names})
    where not exists (
        from gone where regexp_matches(expressions, '\b' || regexp_escape(column_name) || '\b'))
    group by all
),
steps (rank, statement) as (
    select 0, error('The tested table is missing.') where not exists (from new)
    union all select 1, {keeping} from own where not is_new and noun = 'table' and {keeping} != ''
    union all select 2, 'drop ' || noun || ' ' || {target} from own where not is_new
    union all select 3, 'create view ' || {target} || {query} from new where noun = 'view'
    union all
    select 3, concat(
        'create table ', {target}, regexp_extract(sql, '(?s)\(.*\)')[:-2],
        (select string_agg(', ' || constraint_text, '') from rules
            where not is_new and kind != 'NOT NULL'
                and not (kind = 'PRIMARY KEY' and exists (from rules as other
                    where other.is_new and other.kind = 'PRIMARY KEY'))), ')')
    from new where noun = 'table'
    union all
    select 4, 'alter table ' || {target} || ' alter ' || {first_name} || ' set not null'
    from rules, new where not rules.is_new and kind = 'NOT NULL' and noun = 'table'
    union all select 5, 'insert into ' || {target} || ' from ' || {source} from new where noun = 'table'
    union all
    select 6, 'comment on ' || new.noun || ' ' || {target} || ' is ' || {comment}
    from new, (select arg_max(comment, is_new) as said from own) where said is not null
    union all
    select 6, 'comment on column ' || {target} || '.' || {column} || ' is ' || {comment}
    from (select column_name, arg_max(comment, is_new) as said from columns
        group by all having bool_or(is_new)) where said is not null
    union all
    select 7, concat('create ', if(is_unique, 'unique ', ''), 'index ', {index}, ' on ', {target}, tail,
        '; comment on index ' || {schema} || '.' || {index} || ' is ' || {comment})
    from (from indexes qualify row_number() over (partition by name order by is_new desc) = 1), new
    where noun = 'table'
)
select statement from steps order by rank, statement
