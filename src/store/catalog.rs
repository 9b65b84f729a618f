//! The schema as the database itself tells it, so that a copy needs no list of tables.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use sqlx::{AnyConnection, query_as, query_scalar};

use super::Dialect;

/// Each table's columns, by name.
pub(super) type Tables = BTreeMap<String, BTreeMap<String, Kind>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Integer,
    Real,
    Text,
    Bytes,
}

/// The queries that one kind of database answers about itself.
pub(super) struct Catalog {
    /// Table, column and type.
    columns: &'static str,
    /// A table, and one that it refers to.
    references: &'static str,
    /// The statements that turn a trigger off, and on again.
    triggers: &'static str,
    /// A sequence, and the statement that moves it past its column's values, if it has a column.
    sequences: Option<&'static str>,
}

const SQLITE: Catalog = Catalog {
    columns: "SELECT t.name, c.name, lower(c.type) FROM sqlite_schema t, pragma_table_info(t.name) c
        WHERE t.type = 'table' AND t.name NOT GLOB 'sqlite_*'",
    references: r#"SELECT t.name, k."table" FROM sqlite_schema t, pragma_foreign_key_list(t.name) k
        WHERE t.type = 'table'"#,
    triggers: r#"SELECT printf('DROP TRIGGER "%w"', name), sql FROM sqlite_schema WHERE type = 'trigger'
        ORDER BY rowid"#,
    sequences: None,
};

const POSTGRES: Catalog = Catalog {
    columns: "SELECT relname::TEXT, attname::TEXT, format_type(atttypid, NULL)
        FROM pg_class t JOIN pg_attribute ON attrelid = t.oid
        WHERE relnamespace = to_regnamespace(quote_ident(current_schema())) AND relkind IN ('r', 'p')
            AND attnum > 0 AND NOT attisdropped AND attgenerated = ''",
    references: "SELECT child.relname::TEXT, parent.relname::TEXT
        FROM pg_constraint JOIN pg_class child ON child.oid = conrelid JOIN pg_class parent ON parent.oid = confrelid
        WHERE connamespace = to_regnamespace(quote_ident(current_schema()))",
    triggers: "SELECT format('ALTER TABLE %I DISABLE TRIGGER %I', relname, tgname),
            format('ALTER TABLE %I ENABLE TRIGGER %I', relname, tgname)
        FROM pg_trigger JOIN pg_class t ON t.oid = tgrelid
        WHERE relnamespace = to_regnamespace(quote_ident(current_schema())) AND NOT tgisinternal",
    sequences: Some(
        "SELECT s.relname::TEXT, (
            SELECT format('SELECT setval(%s, max(%I))::TEXT FROM %s', s.oid, attname, attrelid::regclass)
            FROM pg_depend JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
            WHERE classid = 'pg_class'::regclass AND objid = s.oid AND deptype IN ('a', 'i')
        ) FROM pg_class s WHERE relnamespace = to_regnamespace(quote_ident(current_schema())) AND relkind = 'S'",
    ),
};

/// Each database keeps its own, since the scripts differ.
const MIGRATIONS: &str = "_sqlx_migrations";

impl Catalog {
    pub fn of(dialect: Dialect) -> Self {
        match dialect {
            Dialect::Sqlite => SQLITE,
            Dialect::Postgres => POSTGRES,
        }
    }

    pub async fn tables(&self, connection: &mut AnyConnection) -> Result<Tables> {
        let columns: Vec<(String, String, String)> = query_as(self.columns).fetch_all(connection).await?;
        let mut tables = Tables::new();
        for (table, column, declared) in columns.into_iter().filter(|(table, ..)| table != MIGRATIONS) {
            let kind = match declared.as_str() {
                "bigint" | "integer" => Kind::Integer,
                "double precision" => Kind::Real,
                "text" => Kind::Text,
                "bytea" => Kind::Bytes,
                _ => bail!("`{table}.{column}` has the type `{declared}`, which Grappy cannot copy"),
            };
            tables.entry(table).or_default().insert(column, kind);
        }
        Ok(tables)
    }

    /// Each table comes after those that it refers to.
    pub async fn in_order<'t>(&self, connection: &mut AnyConnection, tables: &'t Tables) -> Result<Vec<&'t String>> {
        let references: Vec<(String, String)> = query_as(self.references).fetch_all(connection).await?;
        let (mut waiting, mut ordered) = (BTreeSet::from_iter(tables.keys()), Vec::new());
        while !waiting.is_empty() {
            let must_wait = |table: &String| {
                references.iter().any(|(child, parent)| child == table && parent != table && waiting.contains(parent))
            };
            let ready: Vec<_> = waiting.iter().copied().filter(|table| !must_wait(table)).collect();
            ensure!(!ready.is_empty(), "these tables refer to each other in a circle: {waiting:?}");
            waiting.retain(|table| !ready.contains(table));
            ordered.extend(ready);
        }
        Ok(ordered)
    }

    /// The statements that turn every trigger off, and those that turn them on again.
    pub async fn trigger_switches(&self, connection: &mut AnyConnection) -> Result<(Vec<String>, Vec<String>)> {
        Ok(query_as::<_, (String, String)>(self.triggers).fetch_all(connection).await?.into_iter().unzip())
    }

    /// So that a new row gets no id that a copied one has. SQLite looks at the rows by itself.
    pub async fn advance_sequences(&self, connection: &mut AnyConnection) -> Result<()> {
        let Some(sequences) = self.sequences else { return Ok(()) };
        let sequences: Vec<(String, Option<String>)> = query_as(sequences).fetch_all(&mut *connection).await?;
        for (name, statement) in sequences {
            let Some(statement) = statement else { bail!("the sequence `{name}` belongs to no column") };
            query_scalar::<_, Option<String>>(sqlx::AssertSqlSafe(statement)).fetch_one(&mut *connection).await?;
        }
        Ok(())
    }
}
