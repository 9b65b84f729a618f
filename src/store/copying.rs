//! Copies one moment of a database into an empty one of either kind. A backup, a restore and a move are all this.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, bail, ensure};
use futures_util::TryStreamExt as _;
use sqlx::any::{AnyPoolOptions, AnyRow};
use sqlx::{AnyConnection, AssertSqlSafe, Executor as _, Row as _, query, query_scalar};

use super::catalog::{Catalog, Kind};
use super::{Dialect, Store, StoreError, decode};
use crate::run::RunId;

const BATCH_ROWS: usize = 100;
const BATCH_BYTES: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
#[error("it is in use: its table `{0}` has rows")]
pub struct InUse(String);

/// What reading every log and artifact showed.
#[derive(Debug, Default)]
pub struct Inspection {
    pub runs: u64,
    pub artifacts: u64,
    pub damage: Vec<StoreError>,
}

impl Store {
    /// All or nothing. Returns the number of rows in each table.
    pub async fn copy_into(&self, target: &Self) -> Result<BTreeMap<String, u64>> {
        let mut from = match self.dialect {
            Dialect::Sqlite => self.pool.begin().await?,
            Dialect::Postgres => self.pool.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await?,
        };
        let (mut to, catalog) = (target.begin().await?, Catalog::of(target.dialect));
        let (tables, room) = (Catalog::of(self.dialect).tables(&mut from).await?, catalog.tables(&mut to).await?);
        if let Some(table) = tables.keys().chain(room.keys()).find(|&table| tables.get(table) != room.get(table)) {
            bail!("the table `{table}` is not the same in both databases; keep only Grappy's own tables in its schema");
        }
        let ordered = catalog.in_order(&mut to, &tables).await?;
        // Before any lock too, since a database that is in use must not be held up.
        ensure_empty(&mut to, &ordered).await?;
        if let Dialect::Postgres = target.dialect {
            to.execute(AssertSqlSafe(format!("LOCK TABLE {} IN EXCLUSIVE MODE", listed(tables.keys())))).await?;
            ensure_empty(&mut to, &ordered).await?;
        }

        // What triggers derive is copied like any other row.
        let (triggers_off, triggers_on) = catalog.trigger_switches(&mut to).await?;
        execute_all(&mut to, triggers_off).await?;
        let mut counts = BTreeMap::new();
        for name in ordered {
            let copied = Table { name, columns: &tables[name] }.copy(&mut from, &mut to).await;
            counts.insert(name.clone(), copied.with_context(|| format!("could not copy the table `{name}`"))?);
        }
        execute_all(&mut to, triggers_on).await?;
        catalog.advance_sequences(&mut to).await?;
        to.commit().await?;
        Ok(counts)
    }

    /// Verifies every chain, and every artifact that a run still claims.
    pub async fn inspect(&self) -> Result<Inspection, StoreError> {
        let mut found = Inspection::default();
        let mut note = |result| match result {
            Err(damage @ (StoreError::DamagedLog(..) | StoreError::DamagedArtifact(_))) => {
                found.damage.push(damage);
                Ok(())
            }
            other => other,
        };
        for id in query_scalar::<_, String>("SELECT id FROM change_runs ORDER BY id").fetch_all(&self.pool).await? {
            note(self.journal(&decode::<_, RunId>(id)?).await.map(drop))?;
            found.runs += 1;
        }
        let claimed = query_scalar::<_, String>("SELECT DISTINCT digest FROM run_artifacts WHERE pruned = 0");
        for digest in claimed.fetch_all(&self.pool).await? {
            note(self.artifact(decode(digest)?).await.map(drop))?;
            found.artifacts += 1;
        }
        Ok(found)
    }

    /// Shuts every other process out of an SQLite database until this store is closed. Fails if one has it open.
    pub async fn alone(self) -> Result<Self, StoreError> {
        self.close().await;
        let options = AnyPoolOptions::new().max_connections(1).idle_timeout(None).max_lifetime(None);
        let pool = options.connect_with((*self.pool.connect_options()).clone()).await?;
        pool.execute("PRAGMA busy_timeout = 1000; PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT").await?;
        Ok(Self { pool, ..self })
    }

    /// An SQLite database is then one whole file, with no journal beside it.
    pub async fn close(&self) {
        self.pool.close().await;
    }
}

struct Table<'a> {
    name: &'a String,
    columns: &'a BTreeMap<String, Kind>,
}

impl Table<'_> {
    async fn copy(&self, from: &mut AnyConnection, to: &mut AnyConnection) -> Result<u64> {
        let select = format!("SELECT {} FROM {}", listed(self.columns.keys()), listed([self.name]));
        let mut rows = query(AssertSqlSafe(select)).fetch(from);
        let (mut batch, mut bytes, mut read, mut written) = (Vec::new(), 0, 0, 0);
        while let Some(row) = rows.try_next().await? {
            bytes += self.weight_of(&row)?;
            read += 1;
            batch.push(row);
            if batch.len() == BATCH_ROWS || bytes > BATCH_BYTES {
                written += self.insert(to, &std::mem::take(&mut batch)).await?;
                bytes = 0;
            }
        }
        if !batch.is_empty() {
            written += self.insert(to, &batch).await?;
        }
        ensure!(written == read, "{read} rows were read, but {written} were written");
        Ok(written)
    }

    fn weight_of(&self, row: &AnyRow) -> sqlx::Result<usize> {
        let weight = |(column, kind): (usize, &Kind)| match kind {
            Kind::Text => Ok(row.try_get::<Option<&str>, _>(column)?.map_or(0, str::len)),
            Kind::Bytes => Ok(row.try_get::<Option<&[u8]>, _>(column)?.map_or(0, <[u8]>::len)),
            Kind::Integer | Kind::Real => Ok(0),
        };
        self.columns.values().enumerate().map(weight).sum()
    }

    async fn insert(&self, to: &mut AnyConnection, rows: &[AnyRow]) -> sqlx::Result<u64> {
        let width = self.columns.len();
        let places = |row| Vec::from_iter((1..=width).map(|column| format!("${}", row * width + column))).join(", ");
        let values = Vec::from_iter((0..rows.len()).map(places)).join("), (");
        let sql = format!("INSERT INTO {} ({}) VALUES ({values})", listed([self.name]), listed(self.columns.keys()));
        let mut insert = query(AssertSqlSafe(sql));
        for row in rows {
            for (column, kind) in self.columns.values().enumerate() {
                // PostgreSQL wants even a null to be of its column's type.
                insert = match kind {
                    Kind::Integer => insert.bind(row.try_get::<Option<i64>, _>(column)?),
                    Kind::Real => insert.bind(row.try_get::<Option<f64>, _>(column)?),
                    Kind::Text => insert.bind(row.try_get::<Option<String>, _>(column)?),
                    Kind::Bytes => insert.bind(row.try_get::<Option<Vec<u8>>, _>(column)?),
                };
            }
        }
        Ok(insert.execute(to).await?.rows_affected())
    }
}

async fn ensure_empty(connection: &mut AnyConnection, tables: &[&String]) -> Result<()> {
    for &table in tables {
        let any_row = query(AssertSqlSafe(format!("SELECT 1 FROM {} LIMIT 1", listed([table]))));
        ensure!(any_row.fetch_optional(&mut *connection).await?.is_none(), InUse(table.clone()));
    }
    Ok(())
}

async fn execute_all(connection: &mut AnyConnection, statements: Vec<String>) -> sqlx::Result<()> {
    for statement in statements {
        connection.execute(AssertSqlSafe(statement)).await?;
    }
    Ok(())
}

fn listed<'a>(names: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(names.into_iter().map(|name| format!("\"{}\"", name.replace('"', "\"\"")))).join(", ")
}
