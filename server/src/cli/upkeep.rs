//! `skep fsck`, `volume`, `checkpoint`, `backup` and `restore`. They are the operator's: each opens
//! the data folder itself, beside any server that has it open.

use std::io::{Write, stdout};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use bytesize::ByteSize;
use skep_fs::{
    Backup, BackupOptions, Config, FileSystem, Health, Location, Report, Scrub, VolumeStatus,
};
use skep_metastore::Metastore;
use skep_model::{Result, bail};

use super::target::default_data_folder;

#[derive(clap::Args)]
pub struct Folder {
    /// The data folder [default: $SKEP_DATA, or ~/.skep]
    #[arg(long, value_name = "DIR", global = true)]
    data: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check every copy of every block, and name the files at risk
    Fsck {
        #[command(flatten)]
        folder: Folder,
        /// A file or directory of the warehouse
        #[arg(default_value = "/")]
        path: String,
        /// Restore lost and damaged copies, and set unknown blocks aside
        #[arg(long)]
        repair: bool,
        /// Count the copies without reading them
        #[arg(long)]
        quick: bool,
    },
    /// List, add and drain the volumes that hold the blocks
    Volume {
        #[command(flatten)]
        folder: Folder,
        #[command(subcommand)]
        action: VolumeAction,
    },
    /// Write a copy of the metastore to the volumes now
    Checkpoint(Folder),
    /// Add what is new to a backup, while the warehouse is in use
    Backup {
        #[command(flatten)]
        folder: Folder,
        /// A folder, or an s3a://, hdfs:// or webhdfs:// URL
        place: String,
        /// Afterwards remove all but this many of the newest backups
        #[arg(long, value_name = "N")]
        keep: Option<NonZeroUsize>,
        /// Read the blocks of earlier backups too, and replace damaged ones
        #[arg(long)]
        verify: bool,
    },
    /// Make a warehouse from a backup, or recover a lost metastore
    Restore {
        #[command(flatten)]
        folder: Folder,
        /// The backup's place; with --checkpoint, a volume of a data folder that is lost
        #[arg(required_unless_present = "checkpoint")]
        place: Option<String>,
        /// Take the metastore from the volumes' last checkpoint
        #[arg(long, conflicts_with_all = ["name", "volumes"])]
        checkpoint: bool,
        /// Which backup [default: the newest]
        #[arg(long)]
        name: Option<String>,
        /// An empty place for the blocks [default: in the data folder]
        #[arg(long = "volume", value_name = "PLACE")]
        volumes: Vec<String>,
    },
}

#[derive(clap::Subcommand)]
pub enum VolumeAction {
    /// Show each volume and its state
    List,
    /// Add an empty folder, or an s3a://, hdfs:// or webhdfs:// URL
    Add { place: String },
    /// Move a volume's blocks to the others, and forget it
    Drain { place: String },
}

impl Folder {
    fn path(self) -> Result<PathBuf> {
        if self.data.is_none() && std::env::var_os("SKEP_URL").is_some_and(|url| !url.is_empty()) {
            bail!(Invalid, "this command cannot use SKEP_URL: run it on the server, with --data");
        }
        self.data.map_or_else(default_data_folder, Ok)
    }

    /// Runs a job on the warehouse, which only `may_create` brings into being.
    async fn with<T>(
        self,
        may_create: bool,
        job: impl AsyncFnOnce(&FileSystem) -> Result<T>,
    ) -> Result<T> {
        let data = self.path()?;
        if !may_create && !Metastore::exists(&data) && !FileSystem::has_blocks(&data) {
            bail!(NotFound, "there is no warehouse in {}", data.display());
        }
        let fs = FileSystem::open(Config::new(data)).await?;
        let result = job(&fs).await;
        fs.metastore().close().await;
        result
    }
}

pub async fn run(command: Command) -> Result<ExitCode> {
    let out = &mut stdout();
    match command {
        Command::Fsck { folder, path, repair, quick } => {
            let options = Scrub { verify: !quick, repair, find_unknown: true };
            let report = folder.with(false, async |fs| fs.fsck(&path, options).await).await?;
            return print_report(out, &path, &report);
        }
        Command::Volume { folder, action } => {
            let may_create = matches!(action, VolumeAction::Add { .. });
            let change = async |fs: &FileSystem| {
                match action {
                    VolumeAction::List => {}
                    VolumeAction::Add { place } => {
                        fs.add_volume(&Location::of_argument(&place)?).await?;
                    }
                    VolumeAction::Drain { place } => {
                        fs.drain_volume(&Location::of_argument(&place)?).await?;
                    }
                }
                fs.volumes().await
            };
            print_volumes(out, &folder.with(may_create, change).await?)?;
        }
        Command::Checkpoint(folder) => {
            let write = async |fs: &FileSystem| {
                let name = fs.checkpoint().await?;
                fs.collect().await.map(|()| name)
            };
            writeln!(out, "Wrote checkpoint {}", folder.with(false, write).await?)?;
        }
        Command::Backup { folder, place, keep, verify } => {
            let (place, options) = (Location::of_argument(&place)?, BackupOptions { keep, verify });
            let backup = folder.with(false, async |fs| fs.backup(&place, options).await).await?;
            let Backup { name, blocks, copied_blocks, copied_bytes } = backup;
            let size = ByteSize(copied_bytes);
            writeln!(
                out,
                "Wrote backup {name}: copied {copied_blocks} of {blocks} blocks, {size}"
            )?;
        }
        Command::Restore { folder, place, checkpoint, name, volumes } => {
            let (data, place) = (folder.path()?, place.as_deref().map(Location::of_argument));
            let place = place.transpose()?;
            let Some(backups) = place.as_ref().filter(|_| !checkpoint) else {
                let (name, report) = FileSystem::recover(&data, place.as_ref()).await?;
                writeln!(out, "Recovered from checkpoint {name}")?;
                return print_report(out, "/", &report);
            };
            let volumes: Result<Vec<_>> =
                volumes.iter().map(|it| Location::of_argument(it)).collect();
            let name = FileSystem::restore(&data, backups, name.as_deref(), &volumes?).await?;
            writeln!(out, "Restored backup {name}")?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print_volumes(out: &mut impl Write, volumes: &[VolumeStatus]) -> Result<()> {
    for VolumeStatus { name, draining, failure, space } in volumes {
        let state = match (failure, draining) {
            (Some(failure), _) => format!("failed: {}", failure.message),
            (None, true) => "draining".into(),
            (None, false) => "ok".into(),
        };
        let free = |(size, free)| format!("\t{} of {} free", ByteSize(free), ByteSize(size));
        writeln!(out, "{name}\t{state}{}", space.map(free).unwrap_or_default())?;
    }
    Ok(())
}

/// Its last line is that of `hdfs fsck`, which scripts look for.
fn print_report(out: &mut impl Write, path: &str, report: &Report) -> Result<ExitCode> {
    let Report { volumes, files, health, lost, weak } = report;
    print_volumes(out, volumes)?;
    for (paths, state) in [(lost, "CORRUPT: a block has no good copy"), (weak, "lacks good copies")]
    {
        paths.iter().try_for_each(|path| writeln!(out, "{path}: {state}"))?;
    }
    let Health { blocks, bytes, failure, .. } = health;
    writeln!(out, "Checked {files} files, {blocks} blocks, {}", ByteSize(*bytes))?;
    let counts = [
        ("Blocks with no good copy", health.lost_blocks),
        ("Under-replicated blocks", health.under_replicated),
        ("Over-replicated blocks", health.over_replicated),
        ("Damaged copies", health.damaged_copies),
        ("Unknown blocks", health.unknown_blocks),
        ("Copies made", health.copies_made),
        ("Copies removed", health.copies_removed),
        ("Blocks set aside", health.set_aside),
    ];
    for (what, count) in counts.iter().filter(|(_, count)| *count > 0) {
        writeln!(out, "{what}: {count}")?;
    }
    let state = match health.lost_blocks {
        _ if health.is_healthy() => "HEALTHY",
        0 => "DEGRADED",
        _ => "CORRUPT",
    };
    if let Some(failure) = failure.as_ref().filter(|_| !health.is_healthy()) {
        writeln!(out, "Last failure: {failure}")?;
    }
    writeln!(out, "The filesystem under path '{path}' is {state}")?;
    Ok(if health.is_healthy() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
