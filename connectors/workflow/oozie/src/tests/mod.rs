mod definitions;
mod expressions;
mod schedules;

use async_trait::async_trait;
use futures::executor::block_on;
use skep_model::{Error, Properties, Result};

use crate::{Application, Files, JobKind, Place};

/// Paths and their text.
struct Folder<'a>(&'a [(&'a str, &'a str)]);

#[async_trait]
impl Files for Folder<'_> {
    async fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.0.iter().find(|(name, _)| *name == path).map(|(_, text)| text.as_bytes().into()))
    }

    async fn exists(&self, uri: &str) -> Result<bool> {
        Ok(self.read(uri).await?.is_some())
    }
}

fn properties(pairs: &[(&str, &str)]) -> Properties {
    pairs.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect()
}

/// Loads the application in `/app`.
fn load(kind: JobKind, files: &[(&str, &str)], given: &[(&str, &str)]) -> Result<Application> {
    let mut given = properties(given);
    kind.aim(&mut given, "/app");
    block_on(Application::load(&Folder(files), &given, &Place::file("job"))).map_err(Error::from)
}
