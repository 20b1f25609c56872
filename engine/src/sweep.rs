//! Dropping what is cached of files that are gone. Nothing could read it again, but it would stay
//! until the caches were full, and a server with steady data would seem to leak.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use object_store::path::Path;
use skep_fs::object_location;
use skep_model::Result;

use crate::Engine;

const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
/// A sweep is followed by a pause this many times as long.
const PAUSE_FACTOR: u32 = 20;
const FILES_PER_SNAPSHOT: usize = 500;

pub(crate) async fn sweep_forever(engine: Engine) {
    let (mut swept, mut pause) = (0, SHORTEST_PAUSE);
    loop {
        tokio::time::sleep(pause).await;
        let (generation, started) = (engine.metastore().known_generation(), Instant::now());
        if generation != swept {
            match sweep(&engine).await {
                Ok(()) => swept = generation,
                Err(error) => tracing::warn!(%error, "the caches were not swept"),
            }
        }
        pause = SHORTEST_PAUSE.max(started.elapsed() * PAUSE_FACTOR);
    }
}

async fn sweep(engine: &Engine) -> Result<()> {
    let mut cached = engine.cache().files();
    cached.extend(engine.footers().files());
    let mut gone = HashSet::<Path>::new();
    for objects in Vec::from_iter(cached).chunks(FILES_PER_SNAPSHOT) {
        let snapshot = engine.file_system().snapshot().await?;
        for object in objects {
            if let Some(location) = object_location(object).filter(|it| !it.is_outside())
                && snapshot
                    .status(&location)
                    .await?
                    .is_none_or(|it| it.object_meta().location != *object)
            {
                gone.insert(object.clone());
            }
        }
    }
    engine.cache().forget(&gone);
    engine.footers().forget(&gone);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Config, SessionOptions};

    #[tokio::test]
    async fn only_files_that_are_gone_are_forgotten() {
        let folder = tempfile::tempdir().unwrap();
        let engine = Engine::open(Config::new(folder.path()), Vec::new()).await.unwrap();
        let session =
            engine.open_session(SessionOptions { user: "admin".into(), ..<_>::default() });
        let run = async |sql: &str| session.execute(sql, Vec::new()).collect().await.unwrap();
        run("CREATE TABLE t (i int) STORED AS PARQUET").await;
        for _ in 0..3 {
            run("INSERT OVERWRITE TABLE t VALUES (1), (2)").await;
            run("SELECT sum(i) FROM t").await;
        }
        let counts = || (engine.cache().files().len(), engine.footers().files().len());
        assert_eq!(counts(), (3, 3));
        sweep(&engine).await.unwrap();
        assert_eq!(counts(), (1, 1));
        run("DROP TABLE t").await;
        sweep(&engine).await.unwrap();
        assert_eq!((counts(), engine.cache().bytes()), ((0, 0), 0));
    }
}
