//! `skep dfs`: Hadoop's file shell, on a warehouse in this process or behind a server.

use std::io::{self, BufWriter, Write, stderr, stdout};
use std::ops::Range;
use std::process::ExitCode;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use indicatif::{ProgressBar, ProgressStyle};
use reqwest::{Body, Method, RequestBuilder};
use skep_fs::dfs::{
    Backend, Capacity, Change, Direct, LocalFiles, Shell, Summary, Tree, WriteOptions,
};
use skep_fs::{ByteStream, FileStatus, Location, Need};
use skep_model::{Result, error};

use super::target::{Remote, Target, TargetArgs};

/// A copy that ends sooner shows no bar.
const QUIET_START: Duration = Duration::from_millis(300);
const BAR: &str = "{msg:24!} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec}";

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// A command of `hdfs dfs`, such as -ls /data; -help lists them
    #[arg(value_name = "COMMAND", trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<String>,
}

pub async fn run(Args { target, words }: Args) -> Result<ExitCode> {
    let input = Some(LocalFiles::standard_input());
    let code = match target.connect().await? {
        Target::Remote(remote) => run_shell(&remote, input, &words).await?,
        Target::Local { engine, user } => {
            let warehouse = Direct::new(engine.file_system().clone(), &user);
            let code = run_shell(&warehouse, input, &words).await?;
            engine.close().await;
            code
        }
    };
    Ok(code.into())
}

/// Runs one command with this process's own files and output, and gives its exit code.
pub async fn run_shell(
    warehouse: &dyn Backend,
    input: Option<ByteStream>,
    words: &[String],
) -> io::Result<u8> {
    // It draws only if standard error is a terminal.
    let bar = ProgressBar::no_length();
    bar.set_style(ProgressStyle::with_template(BAR).map_err(io::Error::other)?);
    let shell = Shell {
        warehouse,
        local: &LocalFiles,
        directory: &std::env::current_dir()?,
        input,
        out: &mut BufWriter::new(stdout()),
        err: &mut io::LineWriter::new(AboveBar(&bar)),
        decompress: skep_formats::plain_text,
        watch: &|name, size, bytes| watch(bar.clone(), name.into(), size, bytes),
    };
    let code = shell.run(words).await;
    bar.finish_and_clear();
    Ok(code)
}

fn watch(bar: ProgressBar, name: String, size: u64, bytes: ByteStream) -> ByteStream {
    let mut copied = 0;
    let show = move |piece: &bytes::Bytes| {
        copied += piece.len() as u64;
        if bar.elapsed() > QUIET_START {
            bar.update(|state| {
                state.set_len(size.max(copied));
                state.set_pos(copied);
            });
            bar.set_message(name.clone());
        }
    };
    bytes.inspect_ok(show).boxed()
}

/// Standard error, for which the bar makes way.
struct AboveBar<'a>(&'a ProgressBar);

impl Write for AboveBar<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.length() {
            Some(_) => self.0.suspend(|| stderr().write(bytes)),
            None => stderr().write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Remote {
    fn about_file(&self, method: Method, action: &str, path: &Location) -> RequestBuilder {
        self.request(method, &format!("files/{action}")).query(&[("path", path)])
    }
}

#[async_trait]
impl Tree for Remote {
    async fn status(&self, location: &Location) -> Result<Option<FileStatus>> {
        Self::json(self.about_file(Method::GET, "status", location)).await
    }

    async fn list(&self, directory: &Location) -> Result<Vec<FileStatus>> {
        Self::json(self.about_file(Method::GET, "list", directory)).await
    }
}

#[async_trait]
impl Backend for Remote {
    async fn locate(&self, text: &str) -> Result<Location> {
        Self::json(self.request(Method::GET, "files/locate").query(&[("path", text)])).await
    }

    async fn check(&self, location: &Location, need: Need) -> Result<()> {
        let request = self.about_file(Method::GET, "check", location);
        Self::send(request.query(&[("need", need)])).await.map(drop)
    }

    async fn change(&self, location: &Location, change: Change) -> Result<Option<Location>> {
        Self::json(self.about_file(Method::POST, "change", location).json(&change)).await
    }

    async fn read_range(&self, file: &Location, range: Range<u64>) -> Result<ByteStream> {
        let request = self.about_file(Method::GET, "content", file).query(&range);
        let response = Self::send(request).await?;
        let cut_short = error!(Io, "{file} was cut short: the server's log may say why");
        Ok(response.bytes_stream().map_err(move |_| cut_short.clone()).boxed())
    }

    async fn write_with(
        &self,
        file: &Location,
        options: WriteOptions,
        bytes: ByteStream,
    ) -> Result<()> {
        let request = self.about_file(Method::PUT, "content", file).query(&options);
        Self::send(request.body(Body::wrap_stream(bytes))).await.map(drop)
    }

    async fn capacity(&self, location: &Location) -> Result<Capacity> {
        Self::json(self.about_file(Method::GET, "capacity", location)).await
    }

    async fn summary(&self, location: &Location) -> Result<Summary> {
        Self::json(self.about_file(Method::GET, "summary", location)).await
    }
}
