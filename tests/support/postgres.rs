//! An empty database on the PostgreSQL server in `GRAPPY_TEST_POSTGRES_URL`, for as long as a test holds it.

use std::sync::atomic::{AtomicU32, Ordering};

use sqlx::{AssertSqlSafe, Connection as _, PgConnection};

pub struct Scratch {
    name: String,
    pub url: String,
}

impl Scratch {
    pub fn create() -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("grappy_scratch_{}_{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        on_the_server(format!("CREATE DATABASE {name}")).unwrap();
        let mut url: reqwest::Url = server().parse().unwrap();
        url.set_path(&name);
        Self { name, url: url.into() }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        on_the_server(format!("DROP DATABASE {} WITH (FORCE)", self.name)).ok();
    }
}

fn server() -> String {
    std::env::var("GRAPPY_TEST_POSTGRES_URL").expect("GRAPPY_TEST_POSTGRES_URL is not set")
}

fn on_the_server(sql: String) -> sqlx::Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut connection = PgConnection::connect(&server()).await?;
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await?;
        connection.close().await
    })
}
