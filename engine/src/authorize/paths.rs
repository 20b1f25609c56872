//! Paths in statements, which must be no way around a table's grants.

use skep_fs::{Location, Need, Snapshot};
use skep_model::{Result, Table};

use crate::context::Context;

impl Context {
    pub async fn check_read(&self, snapshot: &Snapshot, location: &Location) -> Result<()> {
        self.note_object(location);
        snapshot.check(&self.rights, location, Need::ReadTree).await
    }

    pub async fn check_write(&self, snapshot: &Snapshot, location: &Location) -> Result<()> {
        self.note_object(location);
        snapshot.check(&self.rights, location, Need::WriteTree).await
    }

    /// For a LOCATION that the user chose for a table or a partition. Owning the table will let
    /// them read, change and grant all that is there.
    pub async fn claim(&self, snapshot: &Snapshot, location: &Location) -> Result<()> {
        if !self.rights.is_admin() {
            for other in snapshot.tables_overlapping(&location.to_string()).await? {
                self.require_sharing(location, &other, self.rights.owns(&other))?;
            }
        }
        self.check_read(snapshot, location).await?;
        self.check_write(snapshot, location).await?;
        snapshot.check(&self.rights, location, Need::Govern).await
    }

    /// For the directory that a table gets by default. Nobody can lie in wait there for another's
    /// rows, not even an administrator's, or pick up files that were left there.
    pub async fn claim_default(&self, snapshot: &Snapshot, location: &Location) -> Result<()> {
        for other in snapshot.tables_overlapping(&location.to_string()).await? {
            let is_trusted = match self.rights.is_admin() {
                true => snapshot.rights_of(&other.owner()).await?.is_admin(),
                false => self.rights.owns(&other),
            };
            self.require_sharing(location, &other, is_trusted)?;
        }
        if !self.rights.is_admin() && !snapshot.list(location).await?.is_empty() {
            self.claim(snapshot, location).await?;
        }
        Ok(())
    }

    fn require_sharing(&self, location: &Location, other: &Table, may: bool) -> Result<()> {
        if may {
            return Ok(());
        }
        let name = crate::temporary::visible_name(&other.name);
        let needs = format_args!("ownership of {name}, which has files there");
        Err(self.rights.refusal(format_args!("using {location}"), needs))
    }
}
