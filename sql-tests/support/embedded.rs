//! An engine in the test's own process, for tests that need extensions or a small memory limit.

use skep_engine::{Config, Engine, Extension, Session, SessionOptions};
use skep_expr::{Options, print};
use tempfile::TempDir;

use super::{Client, PASSWORD, Rows, SqlError};

/// Dropping it removes the warehouse.
pub struct Embedded {
    pub engine: Engine,
    pub folder: TempDir,
}

impl Embedded {
    pub async fn start() -> Self {
        Self::start_with(Vec::new(), |_| {}).await
    }

    pub async fn start_with(extensions: Vec<Extension>, adjust: impl FnOnce(&mut Config)) -> Self {
        let folder = TempDir::with_prefix("skep-test-").unwrap();
        let mut config = Config { threads: 4, ..Config::new(folder.path().join("data")) };
        adjust(&mut config);
        Self { engine: Engine::open(config, extensions).await.unwrap(), folder }
    }

    pub fn admin(&self) -> Session {
        self.session_of("admin")
    }

    pub fn session_of(&self, user: &str) -> Session {
        self.engine.open_session(SessionOptions { user: user.into(), ..SessionOptions::default() })
    }

    /// A session without privileges.
    pub fn guest(&self) -> Session {
        self.session_of("guest")
    }
}

#[async_trait::async_trait]
impl Client for Session {
    async fn run(&mut self, sql: &str) -> Result<Rows, SqlError> {
        let result = self.execute(sql, Vec::new()).collect().await.map_err(|error| SqlError {
            sqlstate: error.kind.sqlstate().into(),
            message: error.to_string(),
        })?;
        let mut rows = Rows::new();
        for batch in &result.batches {
            let first = rows.len();
            rows.resize(first + batch.num_rows(), Vec::new());
            for (array, column) in batch.columns().iter().zip(&result.columns) {
                let texts = print::array(array, &column.ty, &Options::default()).unwrap();
                for (row, text) in rows[first..].iter_mut().zip(&texts) {
                    row.push(text.unwrap_or("NULL").into());
                }
            }
        }
        Ok(rows)
    }
}

/// A query of the numbers from 0 up to `count`, in a column `i`.
pub fn numbers(count: usize) -> String {
    format!("SELECT i FROM (SELECT posexplode(split(space({count} - 1), ' ')) AS (i, s)) numbers")
}

/// A server in this process, on free ports.
pub async fn serve(folder: &TempDir, extension: Extension) -> skep::Server {
    let config = skep::Config {
        hs2_port: 0,
        pg_port: 0,
        http_port: 0,
        admin_password: Some(PASSWORD.into()),
        ..skep::Config::new(folder.path())
    };
    skep::Server::start(config, vec![extension]).await.unwrap()
}
