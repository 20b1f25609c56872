//! The folders of Hive's transactional tables, read as their last state.
//!
//! Such a table is a `base_N` folder and the `delta_M_N` and `delete_delta_M_N` folders written
//! since. In ORC files each row is wrapped in an event that inserts, updates or deletes the row of
//! some id. Only Hive's metastore knows which transactions were aborted, so all count as committed.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use arrow::array::{AsArray, BooleanArray, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::datasource::listing::PartitionedFile;
use object_store::{ObjectMeta, ObjectStore};
use skep_expr::Zone;
use skep_model::{HiveType, Result, error};

use super::column_reader::{ColumnReader, Stripe, Times};
use super::tail::{Node, Tail};
use super::writer::SOFTWARE;
use crate::FooterCache;
use crate::file::File;
use crate::scan::{Request, file_name, in_file};

const FIELDS: [&str; 6] =
    ["operation", "originaltransaction", "bucket", "rowid", "currenttransaction", "row"];
pub(super) const ROW: usize = 5;
const INSERT: i64 = 0;
const DELETE: i64 = 2;

pub(super) fn holds_events(root: &Node) -> bool {
    root.names() == FIELDS && matches!(root.children[ROW].ty, HiveType::Struct(_))
}

/// A folder of a transactional table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Folder {
    kind: FolderKind,
    first_write: i64,
    last_write: i64,
    /// Compaction merges a write's statements, and drops this from the name.
    has_statement: bool,
    /// Which compaction made it.
    visibility: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FolderKind {
    Base,
    Delta,
    Deletes,
}

impl Folder {
    fn parse(name: &str) -> Option<Self> {
        let (name, visibility) = name.split_once("_v").unwrap_or((name, "0"));
        let kinds = [
            ("base_", FolderKind::Base),
            ("delta_", FolderKind::Delta),
            ("delete_delta_", FolderKind::Deletes),
        ];
        let (numbers, kind) =
            kinds.into_iter().find_map(|(it, kind)| Some((name.strip_prefix(it)?, kind)))?;
        // Write ids have seven digits or more, which a user's `delta_2020_01` has not.
        let is_padded = numbers.split('_').next()?.len() >= 7;
        let numbers: Vec<i64> =
            numbers.split('_').map(|it| it.parse().ok()).collect::<Option<_>>()?;
        let (first_write, last_write) = match (kind, numbers.as_slice()) {
            _ if !is_padded => return None,
            (FolderKind::Base, &[last]) => (i64::MIN, last),
            (FolderKind::Delta | FolderKind::Deletes, &[first, last] | &[first, last, _]) => {
                (first, last)
            }
            _ => return None,
        };
        let has_statement = numbers.len() == 3;
        Some(Self {
            kind,
            first_write,
            last_write,
            has_statement,
            visibility: visibility.parse().ok()?,
        })
    }

    /// Whether compaction has put all of `other` into this.
    fn covers(&self, other: &Self) -> bool {
        let is_within =
            self.first_write <= other.first_write && other.last_write <= self.last_write;
        let is_wider = (self.first_write, self.last_write) != (other.first_write, other.last_write);
        let is_later =
            (!self.has_statement, self.visibility) > (!other.has_statement, other.visibility);
        is_within && (is_wider || is_later)
    }
}

/// Whether a file lies in one of the folders of Hive's transactions.
pub fn is_in_transaction_folder(path: &str) -> bool {
    path.rsplit('/').skip(1).any(|name| Folder::parse(name).is_some())
}

/// The files that may update or delete a file's rows. Travels with it to the scan.
struct Deltas {
    files: Vec<ObjectMeta>,
    changes: OnceLock<Result<Arc<Changes>>>,
}

struct Member {
    deltas: Arc<Deltas>,
    /// The write id that Hive gives the rows of a file without events.
    write: i64,
}

/// Drops the files that compaction has replaced, and ties the others to their deletes.
pub(crate) async fn live_files(
    store: &Arc<dyn ObjectStore>,
    files: Vec<PartitionedFile>,
    is_orc: bool,
    footers: &FooterCache,
) -> Result<Vec<PartitionedFile>> {
    let place = |file: &PartitionedFile| {
        let name = file_name(&file.object_meta);
        let mut path: Vec<_> = name.split('/').collect();
        path.pop();
        let folder =
            path.iter().enumerate().rev().find_map(|(at, it)| Some((at, Folder::parse(it)?)));
        path.truncate(folder.map_or(path.len(), |(at, _)| at));
        (path.join("/"), folder.map(|(_, folder)| folder))
    };
    if !files.iter().any(|file| is_in_transaction_folder(file.path().as_ref())) {
        return Ok(files);
    }
    let mut directories = BTreeMap::<_, Vec<_>>::new();
    for file in files {
        let (directory, folder) = place(&file);
        directories.entry(directory).or_default().push((folder, file));
    }
    let mut live = Vec::new();
    for mut files in directories.into_values() {
        let mut folders: Vec<_> = files.iter().filter_map(|(folder, _)| *folder).collect();
        folders.dedup();
        let has_base = folders.iter().any(|folder| folder.kind == FolderKind::Base);
        files.retain(|(it, _)| it.is_none_or(|it| !folders.iter().any(|other| other.covers(&it))));
        let deltas =
            files.iter().filter(|(it, _)| it.is_some_and(|it| it.kind != FolderKind::Base));
        let deltas = deltas.map(|(_, file)| file.object_meta.clone()).filter(|file| file.size > 0);
        let deltas = Arc::new(Deltas { files: deltas.collect(), changes: OnceLock::new() });
        for (folder, file) in files {
            let meta = &file.object_meta;
            if folder.is_none() && is_orc && !folders.is_empty() && meta.size > 0 {
                // A file from before the table was transactional is in the base. Skep's came later.
                let tail = Tail::fetch(File::new(store, meta), footers).await;
                if tail.map_err(|it| in_file(it, meta))?.footer.software_version() == SOFTWARE {
                    live.push(file);
                    continue;
                } else if has_base {
                    continue;
                }
            }
            let is_rows = folder.is_none_or(|folder| folder.kind != FolderKind::Deletes);
            // Streaming writers keep a file's length beside it.
            if is_rows && !meta.location.as_ref().ends_with("_flush_length") {
                let write = folder.map_or(0, |folder| folder.last_write);
                live.push(file.with_extension(Member { deltas: deltas.clone(), write }));
            }
        }
    }
    Ok(live)
}

/// A row's first write, its bucket, and its number there.
type RowId = [i64; 3];

/// For each row that was updated or deleted, the last write that did so, and what it did.
pub(super) struct Changes(HashMap<RowId, (i64, i64)>);

pub(super) fn changes_to(
    file: &File,
    request: &Request,
    has_events: bool,
) -> Result<Option<Arc<Changes>>> {
    let Some(Member { deltas, write }) = request.file.extension() else { return Ok(None) };
    let changes = deltas.changes.get_or_init(|| {
        let mut changes = Changes(HashMap::new());
        for delta in &deltas.files {
            changes.add(&file.sibling(delta), &request.footers).map_err(|it| in_file(it, delta))?;
        }
        Ok(Arc::new(changes))
    });
    let changes = changes.clone()?;
    if !has_events && changes.0.keys().any(|id| id[0] == *write) {
        let error =
            error!(Unsupported, "deletes from a file that has no row ids are not supported");
        return Err(error.with_hint("run a major compaction in Hive first"));
    }
    Ok(Some(changes))
}

impl Changes {
    fn add(&mut self, file: &File, footers: &FooterCache) -> Result<()> {
        let tail = Tail::load(file, footers)?;
        let operations = tail.footer.statistics.get(1).and_then(|it| it.int_statistics.as_ref());
        if !holds_events(&tail.root) || operations.is_some_and(|it| it.maximum == Some(INSERT)) {
            return Ok(());
        }
        let times = Times { is_hybrid: false, is_from_java: true, zone: Zone::default() };
        for information in &tail.footer.stripes {
            let mut events =
                Events::open(file, &tail, &mut Stripe::open(file, &tail, information)?, times)?;
            let rows = information.number_of_rows() as usize;
            for start in (0..rows).step_by(8192) {
                for (id, change) in events.read(8192.min(rows - start))?.iter() {
                    if change.1 != INSERT {
                        self.0
                            .entry(id)
                            .and_modify(|last| *last = change.max(*last))
                            .or_insert(change);
                    }
                }
            }
        }
        Ok(())
    }
}

/// Reads all of a stripe but the columns of its rows.
pub(super) struct Events {
    fields: Vec<ColumnReader>,
    row: ColumnReader,
}

pub(super) struct EventBatch {
    fields: Vec<Int64Array>,
    pub has_row: Option<NullBuffer>,
}

impl Events {
    pub fn open(file: &File, tail: &Tail, stripe: &mut Stripe, times: Times) -> Result<Self> {
        let id = tail.root.children[ROW].id;
        let row = Node { id, end: id + 1, ty: HiveType::Struct(Vec::new()), children: Vec::new() };
        let fields = &tail.root.children[..ROW];
        stripe.fetch(file, &fields.iter().chain([&row]).collect::<Vec<_>>(), false)?;
        let fields = fields.iter().map(|node| ColumnReader::new(node, stripe, times));
        Ok(Self {
            fields: fields.collect::<Result<_>>()?,
            row: ColumnReader::new(&row, stripe, times)?,
        })
    }

    pub fn read(&mut self, rows: usize) -> Result<EventBatch> {
        let read = |field: &mut ColumnReader| -> Result<Int64Array> {
            Ok(cast(&field.read(rows)?, &DataType::Int64)?.as_primitive().clone())
        };
        let fields = self.fields.iter_mut().map(read).collect::<Result<_>>()?;
        Ok(EventBatch { fields, has_row: self.row.present(rows)? })
    }
}

impl EventBatch {
    /// Each event's row, with its write and operation.
    fn iter(&self) -> impl Iterator<Item = (RowId, (i64, i64))> {
        (0..self.fields[0].len()).map(|row| {
            let [operation, first_write, bucket, number, write] =
                std::array::from_fn(|field| self.fields[field].value(row));
            ([first_write, bucket, number], (write, operation))
        })
    }

    /// Which events hold a row as it is now.
    pub fn live(&self, changes: Option<&Changes>) -> BooleanArray {
        let last_change = |id: &RowId| changes?.0.get(id);
        let is_live = |(id, event): (RowId, (i64, i64))| {
            event.1 != DELETE && last_change(&id).is_none_or(|last| *last <= event)
        };
        self.iter().map(is_live).collect::<Vec<_>>().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compacted_folders_cover_what_they_merged() {
        let covers = |a, b| Folder::parse(a).unwrap().covers(&Folder::parse(b).unwrap());
        assert!(covers("base_0000005_v0000009", "delete_delta_0000005_0000005_0000"));
        assert!(covers("base_0000005", "base_0000002"));
        assert!(covers("delta_0000001_0000003", "delta_0000002_0000002_0001"));
        assert!(covers("delta_0000002_0000002_v0000007", "delta_0000002_0000002_0001"));
        assert!(!covers("base_0000005", "delta_0000006_0000006_0000"));
        assert!(!covers("delta_0000001_0000003", "delete_delta_0000001_0000003"));
        assert!(!covers("delta_0000002_0000002_0001", "delta_0000002_0000002_0000"));
        assert_eq!(Folder::parse("delta_2020_01"), None);
    }
}
