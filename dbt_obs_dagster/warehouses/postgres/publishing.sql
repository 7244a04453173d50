-- Functions that last as long as the session. dbt_obs_publish is the one that publishes.

-- Why the rows of a table cannot be replaced safely, or null.
create or replace function pg_temp.dbt_obs_obstacle(rel regclass) returns text language sql as $$
select case
    when relkind not in ('r', 'v') or relispartition or relhassubclass
        then 'it is neither a plain table nor a view'
    when not pg_has_role(relowner, 'usage') then 'it belongs to the role ' || relowner::regrole
    when row_security_active(rel) then 'its policies hide rows from dbt''s own role'
    when exists (select from pg_constraint where confrelid = rel)
        then 'a foreign key points at it, and would act on each replaced row'
    when exists (select from pg_trigger where tgrelid = rel and not tgisinternal)
        or (relkind = 'r' and exists (select from pg_rewrite where ev_class = rel))
        then 'it has a trigger or a rule, which would act on each replaced row'
    when exists (
        select from pg_attribute
        where attrelid = rel and attnum > 0 and not attisdropped and (
            attidentity != '' or attgenerated != ''
            or pg_get_serial_sequence(rel::text, attname) is not null))
        then 'it has a column that the database fills'
    end
from pg_class where oid = rel
$$;

create or replace function pg_temp.dbt_obs_columns(rel regclass) returns text[] language sql as $$
select coalesce(array_agg(
    format('%I %s', attname, format_type(atttypid, atttypmod)) || case
        when attcollation != typcollation then ' collate ' || attcollation::regcollation else '' end
    order by attnum), '{}')
from pg_attribute inner join pg_type on atttypid = pg_type.oid
where attrelid = rel and attnum > 0 and not attisdropped
$$;

-- All that a table has beside its rows, as the statements that give the same to `target`. Two parts
-- with one `key` do the same. `unnamed` is for a name that is taken.
create or replace function pg_temp.dbt_obs_parts(rel regclass, target text)
returns table (rank int, kind text, key text, ddl text, unnamed text) language sql as $$
with own as (
    select *, case relkind when 'v' then 'view' else 'table' end as noun from pg_class where oid = rel
),
columns as (select * from pg_attribute where attrelid = rel and attnum > 0 and not attisdropped),
indexes as (
    select indexrelid, indisclustered, relname, case when indisunique then 'unique' end as is_unique,
        substring(pg_get_indexdef(indexrelid) from ' USING .*') as tail
    from pg_index inner join pg_class on indexrelid = pg_class.oid
    where indrelid = rel and indisvalid
),
grants as (
    select '' as place, (aclexplode(relacl)).* from own
    union all select format('(%I)', attname), (aclexplode(attacl)).* from columns
),
plain (rank, kind, ddl) as (
    select 1, 'rule', format('alter table %s alter %I set not null', target, attname)
    from columns where attnotnull
    union all
    select 1, 'rule', format(
        'alter table %s alter %I set default %s', target, attname, pg_get_expr(adbin, adrelid))
    from columns inner join pg_attrdef on (adrelid, adnum) = (attrelid, attnum)
    union all
    select 4, 'comment', format('comment on %s %s is %L', noun, target, description)
    from own inner join pg_description on (classoid, objoid, objsubid) = ('pg_class'::regclass, rel, 0)
    union all
    select 4, 'comment', format('comment on column %s.%I is %L', target, attname, description)
    from columns
    inner join pg_description on (classoid, objoid, objsubid) = ('pg_class'::regclass, rel, attnum)
    union all
    select 4, 'option', format('alter %s %s set (%s)', noun, target, unnest(reloptions)) from own
    union all
    select 4, 'name', format('alter table %s cluster on %I', target, relname)
    from indexes where indisclustered
    union all
    select 4, 'name', format('comment on index %s.%I is %L', own.relnamespace::regnamespace, indexes.relname, said)
    from own, indexes, obj_description(indexrelid, 'pg_class') as said where said is not null
    union all
    select 4, 'name', format('comment on constraint %I on %s is %L', conname, target, said)
    from pg_constraint, obj_description(oid, 'pg_constraint') as said where conrelid = rel and said is not null
    union all
    select 4, 'name', pg_get_statisticsobjdef(oid) from pg_statistic_ext where stxrelid = rel
    union all
    select 4, 'option', format('alter table %s replica identity full', target)
    from own where relreplident = 'f'
    union all
    select 5, 'grant', format(
        'grant %s %s on %s to %s%s', privilege_type, place, target,
        case grantee when 0 then 'public' else grantee::regrole::text end,
        case when is_grantable then ' with grant option' end)
    from grants, own where grantee != relowner
    union all
    select 6, 'policy', format('alter table %s enable row level security', target)
    from own where relrowsecurity
    union all
    select 6, 'policy', format('alter table %s force row level security', target)
    from own where relforcerowsecurity
    union all
    select 6, 'policy', format(
        'create policy %I on %s as %s for %s to %s', policyname, target, permissive, cmd,
        (select string_agg(quote_ident(name), ', ') from unnest(roles) as name))
        || coalesce(' using (' || qual || ')', '') || coalesce(' with check (' || with_check || ')', '')
    from pg_policies, own where (schemaname, tablename) = (
        (select nspname from pg_namespace where oid = relnamespace), relname)
    union all
    select 7, 'grant', format('alter %s %s owner to %s', noun, target, relowner::regrole) from own
)
select rank, kind, ddl, ddl, null from plain
union all
select 2, 'rule', definition, format('alter table %s add constraint %I %s', target, conname, definition),
    format('alter table %s add %s', target, definition)
from pg_constraint, pg_get_constraintdef(oid) as definition where conrelid = rel and contype != 'n'
union all
select 3, 'rule', concat(is_unique, tail), format('create %s index %I on %s %s', is_unique, relname, target, tail),
    format('create %s index on %s %s', is_unique, target, tail)
from indexes where not exists (select from pg_constraint where (conrelid, conindid) = (rel, indexrelid))
$$;

-- Gives `target` those of the parts that it lacks. A part goes with its column, unless it is a policy.
create or replace function pg_temp.dbt_obs_add(parts jsonb, target text) returns void language plpgsql as $$
declare
    part record;
begin
    for part in
        select distinct on (rank, key) * from jsonb_to_recordset(parts)
            as given (rank int, kind text, key text, ddl text, unnamed text)
        where key not in (select key from pg_temp.dbt_obs_parts(target::regclass, target))
        order by rank, key
    loop
        begin
            execute part.ddl;
        exception
            when duplicate_table or duplicate_object then
                if part.unnamed is null then raise; end if;
                execute part.unnamed;
            when undefined_column or undefined_object or undefined_table then
                if part.kind = 'policy' then raise; end if;
        end;
    end loop;
end $$;

-- The rules, comments and options of a table, which are all that pass to and from the stage.
create or replace function pg_temp.dbt_obs_design(rel regclass, target text) returns jsonb language sql as $$
select jsonb_agg(part) from pg_temp.dbt_obs_parts(rel, target) as part where kind not in ('grant', 'name')
$$;

create or replace function pg_temp.dbt_obs_copy(rel regclass, copy text) returns void language plpgsql
set row_security = off as $$
begin
    execute format('create table %s as table %s', copy, rel);
    perform pg_temp.dbt_obs_add(
        jsonb_path_query_array(pg_temp.dbt_obs_design(rel, copy), '$[*] ? (@.kind != "policy")'), copy);
    execute format('analyze %s', copy);
end $$;

-- Replaces the rows or the query and leaves the relation itself, so all that hangs on it stays. Readers
-- do not wait, and see the old rows until the commit. It returns false if the columns do not allow that.
create or replace function pg_temp.dbt_obs_refill(tested regclass, old regclass, query text, kept text)
returns boolean language plpgsql as $$
declare
    was text[] := pg_temp.dbt_obs_columns(old);
    now text[] := pg_temp.dbt_obs_columns(tested);
    shared int := least(cardinality(was), cardinality(now));
    own pg_class := (select pg_class from pg_class where oid = old);
    name text;
begin
    if was[:shared] != now[:shared] or (own.relkind = 'v') != (query is not null) then
        return false;
    elsif query is not null then
        perform pg_temp.dbt_obs_redefine(old, query) where query != pg_temp.dbt_obs_query(old, '{}');
        return true;
    elsif kept is not null then
        execute format('create table %s as table %s', kept, old);
    end if;
    foreach name in array now[shared + 1:] loop
        execute format('alter table %s add column %s', old, name);
    end loop;
    for name in
        select attname from pg_attribute where attrelid = old and attnum > 0 and not attisdropped
        order by attnum offset cardinality(now)
    loop
        execute format('alter table %s drop column %I', old, name);
    end loop;
    execute format('delete from %s', old);
    execute format('insert into %s table %s', old, tested);
    return true;
exception when dependent_objects_still_exist or invalid_table_definition then
    return false;
end $$;

create or replace function pg_temp.dbt_obs_redefine(rel regclass, query text) returns void language plpgsql as $$
begin
    execute (
        select format('create or replace view %s %s as %s',
            rel, 'with (' || array_to_string(reloptions, ', ') || ')', query)
        from pg_class where oid = rel);
end $$;

-- Moves the old relation to the stage, and returns what the new one must be given.
create or replace function pg_temp.dbt_obs_retire(old regclass, target text, kept text, out parts jsonb, out views jsonb)
language plpgsql as $$
declare
    statement text;
begin
    select jsonb_agg(part) into parts from pg_temp.dbt_obs_parts(old, target) as part;
    select jsonb_object_agg(ev_class::bigint, pg_get_viewdef(ev_class)) into views
    from pg_depend
    inner join pg_rewrite on (classid, objid) = ('pg_rewrite'::regclass, pg_rewrite.oid)
    where (refclassid, refobjid) = ('pg_class'::regclass, old) and ev_class != old;
    -- The names of its indexes and statistics must be free in both schemas.
    for statement in
        select format('alter table %s drop constraint %I', old, conname) from pg_constraint
        where conrelid = old and contype != 'n'
        union all
        select format('drop index if exists %s', indexrelid::regclass) from pg_index where indrelid = old
        union all
        select format('drop statistics %s.%I', stxnamespace::regnamespace, stxname) from pg_statistic_ext
        where stxrelid = old
    loop
        execute statement;
    end loop;
    execute format('alter table %s rename to %I', old, (parse_ident(kept))[3]);
    execute format('alter table %s set schema %I', old, (parse_ident(kept))[2]);
end $$;

-- Views follow a renamed table, so each is made again. Anything else that does so stops the publication.
create or replace function pg_temp.dbt_obs_follow(old regclass, target text, views jsonb, rebuilt text[])
returns void language plpgsql as $$
declare
    own record;
begin
    for own in select key::oid::regclass as rel, value as query from jsonb_each_text(views) loop
        begin
            perform pg_temp.dbt_obs_redefine(own.rel, own.query);
        exception when syntax_error_or_access_rule_violation then
            if not exists (select from unnest(rebuilt) as name where to_regclass(name) = own.rel) then
                raise 'dbt-obs: Its columns have changed, and the view % cannot follow: %. Drop the view, or build it in the same run.',
                    own.rel, sqlerrm;
            end if;
        end;
    end loop;
    for own in
        select pg_describe_object(classid, objid, objsubid) as name from pg_depend as link
        where classid = 'pg_publication_rel'::regclass and refobjid = old
            or deptype = 'n' and classid != 'pg_rewrite'::regclass
            and (refclassid, refobjid) in (
                ('pg_class'::regclass, old), ('pg_type'::regclass, (select reltype from pg_class where oid = old)))
            and not exists (
                select from pg_depend
                where (classid, objid, refobjid, deptype) = (link.classid, link.objid, old, 'a'))
    loop
        raise 'dbt-obs: Its columns have changed, and the % would be left with the old table. Drop that first.',
            replace(own.name, old::text, target);
    end loop;
end $$;

-- The SQL of a view, with production's schemas in place of the stage's. It is null for a table.
create or replace function pg_temp.dbt_obs_query(rel regclass, schemas jsonb) returns text language plpgsql
set search_path = pg_catalog as $$
declare
    query text := pg_get_viewdef(rel);
    pair record;
begin
    for pair in select * from jsonb_each_text(schemas) loop
        query := replace(query, pair.key || '.', quote_ident(pair.value) || '.');
    end loop;
    return (query);
end $$;

-- Whether publishing changes more than rows and comments, for which readers have to wait.
create or replace function pg_temp.dbt_obs_alters(tested regclass, old regclass, schemas jsonb)
returns boolean language sql as $$
select pg_temp.dbt_obs_columns(tested) != pg_temp.dbt_obs_columns(old)
    or pg_temp.dbt_obs_query(tested, schemas) is distinct from pg_temp.dbt_obs_query(old, '{}')
    or exists (
        select key from pg_temp.dbt_obs_parts(tested, old::text) where kind in ('rule', 'option', 'policy')
        except select key from pg_temp.dbt_obs_parts(old, old::text))
$$;

-- Takes all the locks of a publication at once. A reader may hold one of them and wait for another,
-- so it lets go of all well within the second after which Postgres would end that reader.
create or replace function pg_temp.dbt_obs_lock(tested regclass[], targets text[], schemas jsonb)
returns void language plpgsql set lock_timeout = '100ms' as $$
declare
    deadline timestamptz := clock_timestamp() + interval '60 seconds';
    statements text[];
    statement text;
begin
    with olds as (
        select to_regclass(target) as old, pg_temp.dbt_obs_alters(new, to_regclass(target), schemas) as alters,
            pg_temp.dbt_obs_columns(new) != pg_temp.dbt_obs_columns(to_regclass(target)) as reshapes
        from unnest(tested, targets) as pairs (new, target) where to_regclass(target) is not null
    ),
    wanted (rel, alters) as (
        select old, alters from olds
        union
        select ev_class, true from olds
        inner join pg_depend on (refclassid, refobjid) = ('pg_class'::regclass, old)
        inner join pg_rewrite on (classid, objid) = ('pg_rewrite'::regclass, pg_rewrite.oid)
        where reshapes
    )
    -- LOCK on a view would also lock all that it reads. The weaker mode keeps only writers out.
    select array_agg(case relkind
        when 'v' then format('alter view %s set schema %s', rel, relnamespace::regnamespace)
        else format('lock table %s in %s exclusive mode', rel, case when alters then 'access' end)
        end order by relkind desc)
    into statements from wanted inner join pg_class on rel = oid
    where relkind = 'r' or (relkind = 'v' and alters and pg_has_role(relowner, 'usage'));
    loop
        begin
            foreach statement in array coalesce(statements, '{}') loop
                execute statement;
            end loop;
            return;
        exception when lock_not_available then
            if clock_timestamp() > deadline then raise; end if;
            perform pg_sleep(random() / 5);
        end;
    end loop;
end $$;

-- Unless it `keeps` them, the old rows may or may not end up in `kept`.
create or replace function pg_temp.dbt_obs_publish(
    tested regclass, target text, schemas jsonb, kept text, keeps boolean, rebuilt text[]
) returns void language plpgsql set row_security = off set lock_timeout = '60s' as $$
declare
    query text := pg_temp.dbt_obs_query(tested, schemas);
    old regclass := to_regclass(target);
    obstacle text := coalesce(pg_temp.dbt_obs_obstacle(old), pg_temp.dbt_obs_obstacle(tested));
    parts jsonb;
    views jsonb;
begin
    if obstacle is not null then
        raise 'dbt-obs: It cannot be replaced safely, because %.', obstacle;
    end if;
    if old is null or not pg_temp.dbt_obs_refill(tested, old, query, case when keeps then kept end) then
        if old is not null then
            select * into parts, views from pg_temp.dbt_obs_retire(old, target, kept);
        end if;
        execute (
            select format('create %s %s as %s',
                case when relkind = 'v' then 'view' when relpersistence = 'u' then 'unlogged table' else 'table' end,
                target, coalesce(query, 'table ' || tested))
            from pg_class where oid = tested);
        -- What only a table can have is lost to a view, and the other way round.
        if (select count(distinct relkind) from pg_class where oid in (old, tested)) > 1 then
            parts := jsonb_path_query_array(parts, '$[*] ? (@.rank == 5 || @.kind == "policy")');
        end if;
        perform pg_temp.dbt_obs_add(parts, target);
        perform pg_temp.dbt_obs_follow(old, target, views, rebuilt);
    end if;
    perform pg_temp.dbt_obs_add(pg_temp.dbt_obs_design(tested, target), target);
end $$
