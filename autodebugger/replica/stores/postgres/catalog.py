"""What a database holds, as its system catalogs tell."""

from dataclasses import dataclass

from autodebugger.replica.stores.postgres.client import Connection, literal, run

USERS_SCHEMA = """n.nspname !~ '^pg_' AND n.nspname NOT IN ('information_schema', 'autodebugger')
    AND has_schema_privilege(n.oid, 'USAGE')"""
_NAMES = """ARRAY(SELECT a.attname::text FROM unnest({}::int2[]) WITH ORDINALITY k(number, place)
    JOIN pg_attribute a ON a.attrelid = {} AND a.attnum = k.number ORDER BY k.place)"""


@dataclass(frozen=True)
class Relation:
    """A table or a materialized view. A partitioned table stands for its partitions."""

    oid: int
    sql: str
    """Its quoted name, with the schema."""
    label: str
    kind: str
    """`r`, `p` or `m`, as in `pg_class`."""
    columns: list[str]
    """Without the generated ones."""
    key: list[str]
    bytes: int
    rows: int
    readable: bool
    filtered: bool
    """Whether row security hides some of its rows from us."""
    extension: bool
    condition: str
    """For an extension's table, the `WHERE` of the rows that the extension did not make."""

    @property
    def only(self) -> str:
        return self.sql if self.kind == "p" else f"ONLY {self.sql}"


def relations(connection: Connection) -> list[Relation]:
    primary = "(SELECT conkey FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p')"
    text = f"""
    SELECT c.oid, format('%I.%I', n.nspname, c.relname),
        CASE n.nspname WHEN 'public' THEN '' ELSE n.nspname || '.' END || c.relname, c.relkind,
        ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0
            AND NOT attisdropped AND attgenerated = '' ORDER BY attnum),
        {_NAMES.format(primary, "c.oid")}, size.bytes, size.rows,
        has_table_privilege(c.oid, 'SELECT'), row_security_active(c.oid), e.oid IS NOT NULL,
        coalesce(e.extcondition[array_position(e.extconfig, c.oid)], '')
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    LEFT JOIN pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = c.oid AND deptype = 'e'
    LEFT JOIN pg_extension e ON e.oid = d.refobjid,
    LATERAL (
        SELECT coalesce(sum(pg_table_size(p.oid)), 0)::int8 AS bytes, coalesce(sum(CASE
            WHEN p.reltuples > 0 THEN p.reltuples ELSE pg_stat_get_live_tuples(p.oid) END), 0)
            ::int8 AS rows
        FROM pg_class p WHERE p.relkind <> 'p' AND p.oid = ANY(CASE c.relkind
            WHEN 'p' THEN ARRAY(SELECT relid::oid FROM pg_partition_tree(c.oid))
            ELSE ARRAY[c.oid] END)
    ) size
    WHERE c.relkind IN ('r', 'p', 'm') AND NOT c.relispartition AND c.relispopulated
        AND {USERS_SCHEMA} AND (e.oid IS NULL OR c.oid = ANY(e.extconfig))
    ORDER BY 2"""
    return [Relation(*row) for row in run(connection, text)]


def foreign_keys(connection: Connection) -> list[tuple[int, list[str], int, list[str]]]:
    """Each with its table and columns, then the table and columns that it refers to."""
    own, theirs = _NAMES.format("conkey", "conrelid"), _NAMES.format("confkey", "confrelid")
    text = f"SELECT conrelid, {own}, confrelid, {theirs} FROM pg_constraint WHERE contype = 'f'"
    return run(connection, text)


def unique_columns(connection: Connection, table: int) -> list[list[str]]:
    text = f"""SELECT {_NAMES.format("indkey", "indrelid")} FROM pg_index
        WHERE indrelid = {table} AND indisunique AND indexprs IS NULL AND indpred IS NULL"""
    return [columns for (columns,) in run(connection, text)]


def sequences(connection: Connection) -> list[str]:
    """Statements that put each sequence where it is now."""
    text = f"""
    SELECT format('%I.%I', n.nspname, c.relname), has_sequence_privilege(c.oid, 'SELECT'),
        CASE WHEN has_sequence_privilege(c.oid, 'USAGE') THEN pg_sequence_last_value(c.oid) END,
        (SELECT format('(SELECT max(%I) FROM %s)', attname, attrelid::regclass)
            FROM pg_depend JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
            WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype IN ('a', 'i'))
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE c.relkind = 'S' AND {USERS_SCHEMA} ORDER BY 1"""
    found = run(connection, text)
    readable = [each[0] for each in found if each[1]]
    # One that we may not read goes on after its column's highest value.
    states = [(each[0], each[2] or each[3] or "NULL", True) for each in found if not each[1]]
    for start in range(0, len(readable), 100):
        batch = readable[start : start + 100]
        reads = (f"SELECT {literal(each)}, last_value, is_called FROM {each}" for each in batch)
        states += run(connection, " UNION ALL ".join(reads))
    return [f"SELECT pg_catalog.setval({literal(n)}, {v}, {called})" for n, v, called in states]


def settings(connection: Connection) -> dict[str, str]:
    """What a session of this user starts with, where a new server's may differ."""
    text = r"""
    SELECT name, value FROM (
        SELECT name, current_setting(name) FROM pg_settings
        WHERE context = 'user' AND source NOT IN ('client', 'session', 'override')
            AND (source <> 'default' OR name = 'TimeZone')
        UNION
        SELECT name, current_setting(name, true)
        FROM pg_db_role_setting, unnest(setconfig) pair, split_part(pair, '=', 1) name
        WHERE name ~ '\.|^role$' AND setrole IN (0, to_regrole(quote_ident(session_user)))
            AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
    ) found(name, value)
    WHERE value IS NOT NULL AND name !~ 'tablespace|^synchronous_commit|^tcp_|^client_encoding'"""
    return dict(run(connection, text))


@dataclass(frozen=True)
class Role:
    name: str
    superuser: bool
    inherits: bool
    bypasses_row_security: bool
    member_of: list[str]


def roles(connection: Connection) -> list[Role]:
    text = """SELECT rolname, rolsuper, rolinherit, rolbypassrls,
        ARRAY(SELECT pg_get_userbyid(roleid)::text FROM pg_auth_members WHERE member = r.oid)
        FROM pg_roles r WHERE rolname !~ '^pg_'"""
    return [Role(*row) for row in run(connection, text)]
