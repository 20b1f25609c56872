//! A table's classes and properties, resolved to the code that reads and writes its files.

use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::FileSource;
use datafusion::datasource::table_schema::TableSchema;
use object_store::{ObjectMeta, ObjectStore};
use skep_model::{Column, Properties, QueryContext, Result, StorageFormat, bail};

use crate::avro::{self, Avro};
use crate::compression::Codec;
use crate::containers::{RC_MAGIC, RcFile, SEQUENCE_MAGIC, SequenceFile, TextFile};
use crate::file::File;
use crate::orc::{Orc, acid};
use crate::parquet::Parquet;
use crate::scan::{Container, ContainerSource, in_file};
use crate::settings::Settings;
use crate::{FileWriter, FooterCache, class, serdes};

/// How the files of one table or partition are read and written. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Format {
    kind: Kind,
    settings: Settings,
    output_format: Arc<str>,
}

#[derive(Clone, Debug)]
enum Kind {
    Parquet(Parquet),
    Orc(Arc<Orc>),
    /// A format with no footer.
    Rows(Arc<dyn Container>),
}

impl Kind {
    fn rows(container: impl Container + 'static) -> Self {
        Self::Rows(Arc::new(container))
    }
}

/// What each kind of binary file starts with.
const MAGICS: [(&str, &[u8]); 6] = [
    ("parquet", b"PAR1"),
    ("orc", b"ORC"),
    ("avro", avro::MAGIC),
    ("rcfile", RC_MAGIC),
    // Before Hive 0.9, an RCFile claimed to be a SequenceFile.
    ("rcfile", b"SEQ\x06\x2dorg.apache.hadoop.hive.ql.io.RCFile$KeyBuffer"),
    ("sequencefile", SEQUENCE_MAGIC),
];

/// The name of the format of a file that starts with `head`.
pub(crate) fn format_of_head(head: &[u8], may_be_text: bool) -> &'static str {
    // Text may well start with "ORC", but does not go on as binary data does.
    let is_plain = !head.contains(&0) && !head.iter().any(|&byte| byte > 0xF4);
    match MAGICS.iter().find(|(_, magic)| head.starts_with(magic)) {
        Some(("orc" | "parquet", _)) if is_plain && may_be_text => "text",
        magic => magic.map_or("text", |(format, _)| format),
    }
}

impl Format {
    /// How much of a file [`Self::check_file`] needs.
    pub const HEAD_LENGTH: usize = 256;

    /// `columns` are the ones that the files were written with: a partition's own, or the table's.
    /// An unknown SerDe or input format is refused by name.
    pub fn resolve(
        storage: &StorageFormat,
        table_properties: &Properties,
        columns: &[Column],
        context: &QueryContext,
    ) -> Result<Self> {
        let settings =
            Settings::new(&storage.serde_properties, table_properties, columns, context)?;
        let (serde, input) = (storage.serde.as_str(), storage.input_format.as_str());
        let own = settings.clone();
        let kind = match input {
            class::PARQUET_INPUT
            | "parquet.hive.DeprecatedParquetInputFormat"
            | "parquet.hive.MapredParquetInputFormat" => {
                serde.ends_with(".ParquetHiveSerDe").then(|| Kind::Parquet(Parquet::new(&own)))
            }
            class::ORC_INPUT => {
                (serde == class::ORC_SERDE).then(|| Kind::Orc(Arc::new(Orc::new(&own))))
            }
            class::AVRO_INPUT => {
                (serde == class::AVRO_SERDE).then(|| Kind::rows(Avro { settings: own }))
            }
            class::TEXT_INPUT => {
                Some(Kind::rows(TextFile::new(serdes::resolve(serde, &own)?, &own)?))
            }
            class::SEQUENCE_INPUT => Some(Kind::rows(SequenceFile {
                serde: serdes::resolve(serde, &own)?,
                settings: own,
            })),
            class::RC_INPUT => Some(Kind::rows(RcFile {
                serde: serdes::resolve_columnar(serde, &own)?,
                settings: own,
            })),
            _ => bail!(Unsupported, "input format {input} is not supported"),
        };
        let Some(kind) = kind else {
            bail!(Unsupported, "SerDe {serde} is not supported with input format {input}");
        };
        Ok(Self { kind, settings, output_format: storage.output_format.as_str().into() })
    }

    fn container(&self) -> Result<Arc<dyn Container>, &Parquet> {
        match &self.kind {
            Kind::Parquet(parquet) => Err(parquet),
            Kind::Orc(orc) => Ok(orc.clone()),
            Kind::Rows(container) => Ok(container.clone()),
        }
    }

    /// `text`, `parquet`, `orc`, `avro`, `sequencefile` or `rcfile`.
    pub fn name(&self) -> &'static str {
        self.container().map_or("parquet", |container| container.name())
    }

    /// A source for `FileScanConfig`, whose schema is `columns` (the table's, today) and then
    /// `partition_columns`. The config needs no compression type and no expression adapter.
    pub fn source(
        &self,
        columns: &[Column],
        partition_columns: &[Column],
        footers: &FooterCache,
    ) -> Arc<dyn FileSource> {
        let schema = TableSchema::builder(Column::schema(columns))
            .with_table_partition_cols(Column::schema(partition_columns).fields().clone())
            .build();
        match self.container() {
            Ok(container) => Arc::new(ContainerSource::new(container, columns, schema, footers)),
            Err(parquet) => parquet.source(columns, schema, footers),
        }
    }

    /// Of all the files beneath the folders to scan, those that hold the table's rows. This
    /// changes the list only if it has the `base_` or `delta_` folders of Hive's transactions.
    pub async fn live_files(
        &self,
        store: &Arc<dyn ObjectStore>,
        files: Vec<PartitionedFile>,
        footers: &FooterCache,
    ) -> Result<Vec<PartitionedFile>> {
        acid::live_files(store, files, matches!(self.kind, Kind::Orc(_)), footers).await
    }

    /// What a file's footer tells of `columns` (the table's). All that is marked exact is exact.
    /// Formats without a footer cost no I/O, and give an estimate of rows from the file's size.
    pub async fn statistics(
        &self,
        store: &Arc<dyn ObjectStore>,
        file: &ObjectMeta,
        columns: &[Column],
        footers: &FooterCache,
    ) -> Result<Statistics> {
        let unknown = || Statistics::new_unknown(&Column::schema(columns));
        let stored = File::new(store, file);
        let statistics = match &self.kind {
            _ if file.size == 0 => Ok(unknown().with_num_rows(Precision::Exact(0))),
            Kind::Parquet(parquet) => parquet.statistics(&stored, columns, footers).await,
            Kind::Orc(orc) => orc.statistics(stored, columns, footers).await,
            Kind::Rows(_) => {
                let is_compressed = matches!(Codec::of_file(file.location.as_ref()), Ok(Some(_)));
                let bytes = file.size as usize * if is_compressed { 4 } else { 1 };
                let width = |column: &Column| if column.ty.is_numeric() { 6 } else { 14 };
                let rows =
                    bytes.div_ceil(self.settings.columns.iter().map(width).sum::<usize>() + 1);
                let statistics = unknown().with_num_rows(Precision::Inexact(rows));
                Ok(statistics.with_total_byte_size(Precision::Inexact(bytes)))
            }
        };
        statistics.map_err(|error| in_file(error, file))
    }

    /// Starts one file, of the columns given to [`Self::resolve`].
    pub fn writer(&self) -> Result<FileWriter> {
        let (name, output) = (self.name(), &self.output_format);
        // Each format has several such classes, all named after it.
        let class = output.to_ascii_lowercase().replace("container", "");
        if !class.ends_with(&format!("{name}outputformat")) {
            bail!(Unsupported, "output format {output} is not supported for {name} files");
        }
        let encoder = self.container().map_or_else(Parquet::encoder, |it| it.encoder())?;
        Ok(FileWriter::new(encoder, Column::schema(self.settings.columns.iter())))
    }

    /// Whether reading skips a header or a footer. As in Hive, writing adds none.
    pub fn skips_lines(&self) -> bool {
        let skips = |key| matches!(self.settings.number::<usize>(key), Ok(Some(1..)));
        self.name() == "text"
            && (skips("skip.header.line.count") || skips("skip.footer.line.count"))
    }

    /// Whether a file says which columns it has, so that its partition's are not needed.
    pub fn is_self_describing(&self) -> bool {
        matches!(self.name(), "orc" | "parquet" | "avro")
    }

    /// What a written file's name must end with, such as `.gz`. As in Hive, it is often empty.
    pub fn extension(&self) -> &'static str {
        self.container().map_or("", |container| container.extension())
    }

    /// Refuses a file given to LOAD DATA that is of another format. `head` is its first
    /// [`Self::HEAD_LENGTH`] bytes, or all of a shorter file.
    pub fn check_file(&self, name: &str, head: &[u8]) -> Result<()> {
        if head.is_empty() || !self.settings.context.flag("hive.fileformat.check", true) {
            return Ok(());
        }
        let found = format_of_head(head, self.name() == "text");
        if found != self.name() {
            let expected = self.name();
            bail!(
                Invalid,
                "file {name} is not in the table's format, {expected}: it looks like {found}"
            );
        }
        Ok(())
    }
}
