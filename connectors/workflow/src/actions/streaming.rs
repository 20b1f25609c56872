//! Streaming map-reduce: a mapper for each input file, `sort`, and one reducer.

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use futures::{StreamExt, TryStreamExt, stream};
use skep_formats::Codec;
use skep_fs::dfs::{Backend, Tree, expand};
use skep_fs::{FileStatus, is_hidden};
use skep_model::{Error, Result, bail, error};
use skep_oozie::action::{pair, words};
use tokio_util::io::ReaderStream;

use super::workspace::Workspace;
use super::{Context, Outcome};

/// Settings that would change the result in a way that is not built, with the values that do not.
const FIXED: [(&str, &str); 7] = [
    ("mapred.input.format.class", "org.apache.hadoop.mapred.TextInputFormat"),
    ("mapred.output.format.class", "org.apache.hadoop.mapred.TextOutputFormat"),
    ("stream.map.output.field.separator", "\t"),
    ("stream.reduce.output.field.separator", "\t"),
    ("mapreduce.output.textoutputformat.separator", "\t"),
    ("mapreduce.output.fileoutputformat.compress", "false"),
    ("mapred.output.compress", "false"),
];

pub(super) async fn run(context: &Context<'_>) -> Result<Outcome> {
    if let Some((key, _)) = FIXED
        .iter()
        .find(|(key, fixed)| context.setting(&[key]).is_some_and(|value| value != *fixed))
    {
        bail!(Unsupported, "{key} is not supported in streaming");
    }
    let (streaming, files) = (context.body.required("streaming")?, &context.account.files);
    let required = |keys: &[&str]| {
        context.setting(keys).ok_or_else(|| error!(Invalid, "streaming needs {}", keys[0]))
    };
    let output = required(&["mapred.output.dir", "mapreduce.output.fileoutputformat.outputdir"])?;
    let output = context.account.locate(output).await?;
    if files.status(&output).await?.is_some() {
        bail!(AlreadyExists, "the output directory {output} already exists");
    }
    let inputs = inputs(
        context,
        required(&["mapred.input.dir", "mapreduce.input.fileinputformat.inputdir"])?,
    )
    .await?;

    let mut workspace = Workspace::open(context).await?;
    let as_variable = |key: &str| key.replace(|ch: char| !ch.is_ascii_alphanumeric(), "_");
    workspace
        .environment
        .extend(context.settings.iter().map(|(key, value)| (as_variable(key), value.clone())));
    for variable in streaming.all("env") {
        workspace.environment.extend([pair(variable, &variable.text)?]);
    }
    let program = |name| match streaming.child(name).filter(|found| !found.text.is_empty()) {
        Some(found) if !found.text.starts_with("org.apache.hadoop.mapred.lib.Identity") => {
            words(found)
        }
        _ => Ok(vec!["cat".into()]),
    };
    let [raw, input, printed, mapped] =
        ["raw", "input", "printed", "mapped"].map(|name| workspace.private(name));
    let pipe = async |line: &[String], from: &Path, variables: &[(&str, &str)]| {
        let mut command = workspace.command(line);
        command
            .envs(variables.iter().copied())
            .stdin(File::open(from)?)
            .stdout(File::create(&printed)?);
        workspace.run(command, &line[0], None).await
    };

    context.go_outside().await?;
    let (mut map_in, mut map_out) = (0, 0);
    File::create(&mapped)?;
    for FileStatus { location, .. } in inputs {
        workspace.download(&location, &raw).await?;
        File::create(&input)?;
        map_in += append_lines(&raw, Codec::of_file(location.name())?, &input, false).await?;
        let name = location.to_string();
        pipe(
            &program("mapper")?,
            &input,
            &[("map_input_file", &name), ("mapreduce_map_input_file", &name)],
        )
        .await?;
        map_out += append_lines(&printed, None, &mapped, true).await?;
    }
    let mut counters = vec![("MAP_INPUT_RECORDS", map_in), ("MAP_OUTPUT_RECORDS", map_out)];
    let reducers = context.setting(&["mapred.reduce.tasks", "mapreduce.job.reduces"]);
    if reducers != Some("0") && streaming.text_of("reducer") != Some("NONE") {
        pipe(&sort_command(context), &mapped, &[("LC_ALL", "C")]).await?;
        std::fs::rename(&printed, &input)?;
        pipe(&program("reducer")?, &input, &[]).await?;
        File::create(&mapped)?;
        let reduced = append_lines(&printed, None, &mapped, true).await?;
        counters.extend([("REDUCE_INPUT_RECORDS", map_out), ("REDUCE_OUTPUT_RECORDS", reduced)]);
    }
    let bytes = ReaderStream::with_capacity(tokio::fs::File::open(&mapped).await?, 1 << 20);
    files.write(&output.join("part-00000"), false, bytes.map_err(Error::from).boxed()).await?;
    files.write(&output.join("_SUCCESS"), false, stream::empty().boxed()).await?;
    let counters = counters.into_iter().map(|(name, count)| (name.into(), count)).collect();
    Ok(Outcome { counters, ..Outcome::default() })
}

async fn inputs(context: &Context<'_>, patterns: &str) -> Result<Vec<FileStatus>> {
    let (files, mut inputs) = (&context.account.files, Vec::new());
    let mut depth = 0;
    let ends_pattern = |ch: char| {
        depth += i32::from(ch == '{') - i32::from(ch == '}');
        ch == ',' && depth == 0
    };
    for pattern in patterns.split(ends_pattern).collect::<Vec<_>>() {
        let matches = expand(files, &context.account.locate(pattern.trim()).await?).await?;
        if matches.is_empty() {
            bail!(NotFound, "the input {pattern} does not exist");
        }
        for found in matches {
            inputs.extend(if found.is_directory() {
                files.list(&found.location).await?
            } else {
                vec![found]
            });
        }
    }
    inputs.retain(|file| !is_hidden(file.location.name()));
    Ok(inputs)
}

/// The options of Hadoop's KeyFieldBasedComparator are those of `sort`.
fn sort_command(context: &Context) -> Vec<String> {
    let comparator = context.setting(&[
        "mapred.output.key.comparator.class",
        "mapreduce.job.output.key.comparator.class",
    ]);
    let options = context.setting(&[
        "mapred.text.key.comparator.options",
        "mapreduce.partition.keycomparator.options",
    ]);
    let whole_key =
        format!("-k1,{}", context.setting(&["stream.num.map.output.key.fields"]).unwrap_or("1"));
    let options = comparator.and(options).unwrap_or(&whole_key).split_whitespace();
    ["sort", "-s", "-t", "\t"].into_iter().chain(options).map(Into::into).collect()
}

/// Counts the lines. `as_pairs` makes a line without a tab a key with an empty value, as Hadoop does.
async fn append_lines(from: &Path, codec: Option<Codec>, to: &Path, as_pairs: bool) -> Result<i64> {
    let (from, to): (PathBuf, PathBuf) = (from.into(), to.into());
    let copy = move || {
        let file = BufReader::new(File::open(from)?);
        let plain: Box<dyn Read> = match codec {
            Some(codec) => codec.reader(file)?,
            None => Box::new(file),
        };
        let (mut out, mut count) = (BufWriter::new(File::options().append(true).open(to)?), 0);
        for line in BufReader::new(plain).split(b'\n') {
            let line = line?;
            out.write_all(line.strip_suffix(b"\r").unwrap_or(&line))?;
            out.write_all(if as_pairs && !line.contains(&b'\t') { b"\t\n" } else { b"\n" })?;
            count += 1;
        }
        out.flush()?;
        Ok(count)
    };
    tokio::task::spawn_blocking(copy).await.map_err(std::io::Error::other)?
}
