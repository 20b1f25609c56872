//! Running one TRANSFORM program.

use std::io::ErrorKind;
use std::process::Stdio;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::execution::SendableRecordBatchStream;
use futures::{Stream, StreamExt, TryStreamExt};
use skep_analyzer::Transform;
use skep_expr::{Options, print};
use skep_formats::{RowCodec, class};
use skep_model::{Column, HiveType, Properties, Result, bail, error};
use skep_syntax::ast::{self, RowFormat};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc::Sender;

use crate::context::Context;

/// How much output is decoded at once.
const CHUNK_BYTES: usize = 256 << 10;
const MAX_LINE_BYTES: usize = 256 << 20;
/// How much of the end of a program's stderr an error shows.
const STDERR_BYTES: usize = 4 << 10;
/// Input this short may fit in the pipe, so whether a program read it cannot be told.
const PIPE_BYTES: usize = 64 << 10;

type Batches = Sender<datafusion::common::Result<RecordBatch>>;

#[derive(Debug)]
pub(super) struct Program {
    definition: ast::Transform,
    arguments: Vec<String>,
    input_columns: Vec<Column>,
    output_columns: Vec<Column>,
    schema: SchemaRef,
}

impl Program {
    pub fn new(node: &Transform) -> Result<Self> {
        let definition = node.program.clone();
        for (given, supported) in [
            (&definition.record_reader, "org.apache.hadoop.hive.ql.exec.TextRecordReader"),
            (&definition.record_writer, "org.apache.hadoop.hive.ql.exec.TextRecordWriter"),
        ] {
            if let Some(class) = given.as_ref().filter(|class| *class != supported) {
                bail!(Unsupported, "TRANSFORM with {class} is not supported: programs use lines");
            }
        }
        let arguments = split_arguments(&definition.command);
        if arguments.is_empty() {
            bail!(Invalid, "USING names no program");
        }
        Ok(Self {
            definition,
            arguments,
            input_columns: node.input_columns.clone(),
            output_columns: node.output_columns.clone(),
            schema: node.schema.inner().clone(),
        })
    }

    pub fn command(&self) -> &str {
        &self.definition.command
    }

    pub async fn run(
        &self,
        context: &Context,
        input: SendableRecordBatchStream,
        output: Batches,
    ) -> Result<()> {
        let mut input = input.try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        // As in Hive, a program that would get no rows is not started.
        let Some(first) = input.try_next().await? else { return Ok(()) };
        let input = futures::stream::iter([Ok(first)]).chain(input);
        let mut child = self.start(context)?;
        let (stdin, stdout, stderr) = pipes(&mut child)?;
        let (read_all, (), errors) = tokio::try_join!(
            self.feed(context, input, stdin),
            self.read(context, stdout, output),
            tail(stderr)
        )?;
        let (status, command) = (child.wait().await?, self.command());
        errors.lines().for_each(|line| context.monitor.log(line));
        if !status.success() {
            bail!(Data, "TRANSFORM program '{command}' failed ({status}): {errors}");
        }
        const PARTIAL: &str = "hive.exec.script.allow.partial.consumption";
        if !read_all && !context.flag(PARTIAL) {
            return Err(error!(Data, "TRANSFORM program '{command}' did not read all its input")
                .with_hint(format!("if that is meant, SET {PARTIAL}=true")));
        }
        Ok(())
    }

    fn start(&self, context: &Context) -> Result<Child> {
        let folder = super::resources::folder(context)?;
        let name = &self.arguments[0];
        let added = folder.join(name);
        let program = if added.is_file() { added } else { name.into() };
        let mut command = clean_command(program, &context.query.time_zone);
        // Hive gives a program its settings, under names that a shell can read.
        let (session, state) = (&context.session, context.session.state());
        let settings = context
            .query
            .settings
            .iter()
            .filter(|(key, _)| !session.is_servers_secret(&state, key))
            .map(|(key, value)| (key.replace(|ch: char| !ch.is_ascii_alphanumeric(), "_"), value));
        command.args(&self.arguments[1..]).current_dir(folder).envs(settings);
        command.spawn().map_err(|cause| {
            error!(NotFound, "TRANSFORM cannot start '{name}': {cause}")
                .with_hint("a program must be on the server's PATH, or be given by ADD FILE")
        })
    }

    /// Tells whether the program took all the rows.
    async fn feed(
        &self,
        context: &Context,
        mut input: impl Stream<Item = datafusion::common::Result<RecordBatch>> + Unpin,
        mut stdin: ChildStdin,
    ) -> Result<bool> {
        // Without a ROW FORMAT, nested values go as JSON.
        let format = self.definition.input_format.as_ref();
        let as_json = |column: &Column| format.is_none() && column.ty.is_nested();
        let sent = self.input_columns.iter().enumerate().map(|(index, column)| {
            let ty = if as_json(column) { HiveType::String } else { column.ty.clone() };
            Column::new(format!("_col{index}"), ty)
        });
        let sent: Vec<_> = sent.collect();
        let (codec, schema) = (codec(context, format, &sent, false)?, Column::schema(&sent));
        let options = Options::of(&context.query)?;

        let (mut lines, mut total, mut is_closed) = (Vec::new(), 0, false);
        while let Some(batch) = input.try_next().await? {
            let arrays = batch.columns().iter().zip(&self.input_columns).map(|(array, column)| {
                Ok(match as_json(column) {
                    true => Arc::new(print::array(array, &column.ty, &options)?) as ArrayRef,
                    false => array.clone(),
                })
            });
            let batch = RecordBatch::try_new(schema.clone(), arrays.collect::<Result<_>>()?)?;
            lines.clear();
            codec.encode(&batch, &mut lines)?;
            total += lines.len();
            match stdin.write_all(&lines).await {
                Err(error) if error.kind() == ErrorKind::BrokenPipe => is_closed = true,
                written => written?,
            }
            if is_closed && total > PIPE_BYTES {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn read(
        &self,
        context: &Context,
        mut stdout: ChildStdout,
        output: Batches,
    ) -> Result<()> {
        let (format, takes_rest) =
            (&self.definition.output_format, self.definition.columns.is_empty());
        let codec = codec(context, format.as_ref(), &self.output_columns, takes_rest)?;
        let mut buffer = Vec::new();
        loop {
            let searched = buffer.len();
            let read = (&mut stdout).take(CHUNK_BYTES as u64).read_to_end(&mut buffer).await?;
            let last_newline = buffer[searched..].iter().rposition(|&byte| byte == b'\n');
            let whole = match last_newline {
                _ if read < CHUNK_BYTES => buffer.len(),
                Some(offset) => searched + offset + 1,
                None if buffer.len() <= MAX_LINE_BYTES => continue,
                None => bail!(Limit, "TRANSFORM wrote a line of over {MAX_LINE_BYTES} bytes"),
            };
            if whole > 0 {
                let columns = codec.decode(&buffer[..whole])?.columns().to_vec();
                let batch = RecordBatch::try_new(self.schema.clone(), columns)?;
                output.send(Ok(batch)).await.map_err(|_| error!(Cancelled, "Query has ended"))?;
            }
            if read < CHUNK_BYTES {
                return Ok(());
            }
            buffer.drain(..whole);
        }
    }
}

/// Fields are parted by tabs, except that ROW FORMAT DELIMITED has a table's defaults.
fn codec(
    context: &Context,
    format: Option<&RowFormat>,
    columns: &[Column],
    last_takes_rest: bool,
) -> Result<RowCodec> {
    let serde = format.and_then(|format| format.serde.as_deref());
    let mut properties = Properties::new();
    if format.is_none() || serde.is_some() {
        properties.insert("serialization.format".into(), "9".into());
    }
    if last_takes_rest {
        properties.insert("serialization.last.column.takes.rest".into(), "true".into());
    }
    properties.extend(format.into_iter().flat_map(|format| format.properties.clone()));
    RowCodec::new(serde.unwrap_or(class::LAZY_SIMPLE_SERDE), &properties, columns, &context.query)
}

/// A program with three pipes and nothing of the server's environment but its PATH.
pub(crate) fn clean_command(program: impl AsRef<std::ffi::OsStr>, time_zone: &str) -> Command {
    let mut command = Command::new(program);
    command
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("LANG", "C.UTF-8")
        .env("TZ", time_zone)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    command
}

pub(crate) fn pipes(child: &mut Child) -> Result<(ChildStdin, ChildStdout, ChildStderr)> {
    match (child.stdin.take(), child.stdout.take(), child.stderr.take()) {
        (Some(stdin), Some(stdout), Some(stderr)) => Ok((stdin, stdout, stderr)),
        _ => bail!(Internal, "a program has no pipes"),
    }
}

pub(crate) async fn tail(mut stderr: ChildStderr) -> Result<String> {
    let mut kept = Vec::new();
    while (&mut stderr).take(STDERR_BYTES as u64).read_to_end(&mut kept).await? > 0 {
        kept.drain(..kept.len().saturating_sub(STDERR_BYTES));
    }
    Ok(String::from_utf8_lossy(&kept).trim().to_owned())
}

/// Splits a command as Hive does: at spaces outside quotes, and then without the quotes that
/// enclose a whole argument. A backslash is plain.
pub(crate) fn split_arguments(command: &str) -> Vec<String> {
    let mut open_quote = None;
    let arguments = command.split(|ch| {
        match open_quote {
            None if matches!(ch, '\'' | '"') => open_quote = Some(ch),
            Some(quote) if quote == ch => open_quote = None,
            _ => {}
        }
        ch == ' ' && open_quote.is_none()
    });
    let unquoted = |argument: &str| {
        let inside = |quote| argument.strip_prefix(quote)?.strip_suffix(quote);
        inside('\'').or_else(|| inside('"')).unwrap_or(argument).to_owned()
    };
    arguments.filter(|argument| !argument.is_empty()).map(unquoted).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_keep_an_argument_whole() {
        assert_eq!(
            split_arguments(r#"awk  -F\t '{print "a b"}' "" x'y z'"#),
            ["awk", r"-F\t", r#"{print "a b"}"#, "", "x'y z'"]
        );
    }
}
