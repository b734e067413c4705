-- The undo log of one private database. Triggers log each row as it is written, and undo() puts
-- back what the log names. A row that a trial wrote is known by its place, so no key is needed.

CREATE SCHEMA autodebugger;
CREATE UNLOGGED TABLE autodebugger.log (
    relation oid, file oid, place tid, old_row text, new_row text, event text
);
CREATE TABLE autodebugger.sequences (relation oid, value bigint, called boolean);
CREATE TABLE autodebugger.small_tables (relation oid PRIMARY KEY, pages int, rows text[]);

CREATE FUNCTION autodebugger.log_row() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET row_security = off {portable} AS $$
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        EXECUTE format(
            'INSERT INTO autodebugger.log (relation, old_row, event)
            SELECT $1, format(''%%s'', t.*), ''truncate'' FROM ONLY %s t', TG_RELID::regclass
        ) USING TG_RELID;
    ELSIF TG_OP = 'DELETE' THEN
        INSERT INTO autodebugger.log (relation, old_row) VALUES (TG_RELID, format('%s', OLD));
    ELSE
        INSERT INTO autodebugger.log VALUES (
            TG_RELID, pg_relation_filenode(TG_RELID), NEW.ctid,
            CASE TG_OP WHEN 'UPDATE' THEN format('%s', OLD) END, format('%s', NEW)
        );
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION autodebugger.log_schema() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF TG_EVENT = 'sql_drop' THEN
        INSERT INTO autodebugger.log (new_row, event)
        SELECT object_identity, 'schema' FROM pg_event_trigger_dropped_objects()
        WHERE original AND NOT is_temporary;
    ELSE
        INSERT INTO autodebugger.log (new_row, event)
        SELECT coalesce(object_identity, command_tag), 'schema' FROM pg_event_trigger_ddl_commands()
        WHERE schema_name IS DISTINCT FROM 'pg_temp';
    END IF;
END $$;

-- The rows that are there and were not, and those that were there and are not.
CREATE FUNCTION autodebugger.changes(OUT relation oid, OUT line text, OUT times bigint)
RETURNS SETOF record LANGUAGE sql AS $$
    SELECT relation, line, sum(sign) FROM autodebugger.log,
        LATERAL (VALUES (old_row, -1), (new_row, 1)) v(line, sign)
    WHERE relation IS NOT NULL AND line IS NOT NULL GROUP BY 1, 2 HAVING sum(sign) <> 0
$$;

CREATE FUNCTION autodebugger.put(target regclass, lines text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    columns text := (
        SELECT string_agg(quote_ident(attname), ', ') FROM pg_attribute
        WHERE attrelid = target AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    );
BEGIN
    EXECUTE format(
        'INSERT INTO %1$s (%2$s) OVERRIDING SYSTEM VALUE SELECT %2$s FROM unnest($1::%1$s[])',
        target, columns
    ) USING lines;
END $$;

-- A row that is put back moves to the table's end, which a query with no ORDER BY shows. So a small
-- table is emptied instead and returned, to be vacuumed and then given to refill().
CREATE FUNCTION autodebugger.undo() RETURNS SETOF regclass LANGUAGE plpgsql AS $$
DECLARE
    written record;
    removed text[];
    lost text[];
BEGIN
    FOR written IN
        SELECT relation::regclass AS target, array_agg(place) FILTER (WHERE place IS NOT NULL) places,
            array_agg(old_row) FILTER (WHERE old_row IS NOT NULL) AS old_rows,
            array_agg(new_row) FILTER (WHERE new_row IS NOT NULL) AS new_rows
        FROM autodebugger.log WHERE relation IS NOT NULL GROUP BY relation
    LOOP
        EXECUTE format(
            'WITH gone AS (DELETE FROM ONLY %s t WHERE ctid = ANY($1) RETURNING format(''%%s'', t.*))
            SELECT array_agg(line) FROM gone g(line)', written.target
        ) INTO removed USING written.places;
        lost := ARRAY(SELECT unnest(removed || written.old_rows) EXCEPT ALL SELECT unnest(written.new_rows));
        CONTINUE WHEN cardinality(lost) = 0;
        IF EXISTS (SELECT FROM autodebugger.small_tables WHERE relation = written.target) THEN
            EXECUTE format('DELETE FROM ONLY %s', written.target);
            RETURN NEXT written.target;
        ELSE
            PERFORM autodebugger.put(written.target, lost);
        END IF;
    END LOOP;
    DELETE FROM autodebugger.log;
END $$;

CREATE FUNCTION autodebugger.refill(target regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM autodebugger.put(target, rows) FROM autodebugger.small_tables WHERE relation = target;
    UPDATE pg_class SET relpages = pages, reltuples = cardinality(rows)
    FROM autodebugger.small_tables WHERE relation = target AND oid = target;
END $$;

DO $$
DECLARE
    found record;
BEGIN
    FOR found IN
        SELECT oid::regclass AS target, relkind, relpages, reltuples FROM pg_class
        WHERE oid >= 16384 AND relkind IN ('r', 'S') AND pg_has_role(relowner, 'USAGE')
            AND relnamespace <> 'autodebugger'::regnamespace
    LOOP
        IF found.relkind = 'S' THEN
            EXECUTE format(
                'INSERT INTO autodebugger.sequences SELECT $1, last_value, is_called FROM %s',
                found.target
            ) USING found.target;
            CONTINUE;
        END IF;
        -- Triggers fire by name, and a user's own may write the row again: ours goes first.
        EXECUTE format(
            'CREATE TRIGGER " autodebugger" AFTER INSERT OR UPDATE OR DELETE ON %1$s
            FOR EACH ROW EXECUTE FUNCTION autodebugger.log_row();
            CREATE TRIGGER "~autodebugger" BEFORE TRUNCATE ON %1$s
            EXECUTE FUNCTION autodebugger.log_row()', found.target
        );
        IF found.reltuples BETWEEN 2 AND {small_rows} THEN
            EXECUTE format(
                'INSERT INTO autodebugger.small_tables
                SELECT $1, $2, ARRAY(SELECT format(''%%s'', t.*) FROM ONLY %s t)', found.target
            ) USING found.target, found.relpages;
        END IF;
    END LOOP;
    IF current_setting('is_superuser')::boolean THEN
        CREATE EVENT TRIGGER autodebugger_changed ON ddl_command_end
        EXECUTE FUNCTION autodebugger.log_schema();
        CREATE EVENT TRIGGER autodebugger_dropped ON sql_drop
        EXECUTE FUNCTION autodebugger.log_schema();
    END IF;
END $$;
