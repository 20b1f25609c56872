//! `skep dfs`: Hadoop's file shell, on a warehouse in this process or behind a server.

use std::io::{self, BufWriter, stderr, stdout};
use std::process::ExitCode;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use reqwest::{Body, Method, RequestBuilder};
use skep_fs::dfs::{Backend, Direct, LocalFiles, Shell, Tree};
use skep_fs::{ByteStream, FileStatus, Location};
use skep_model::{Result, error};

use super::target::{Remote, Target, TargetArgs};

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
    let directory = &std::env::current_dir()?;
    let (out, err) = (&mut BufWriter::new(stdout()), &mut stderr());
    Ok(Shell { warehouse, local: &LocalFiles, directory, input, out, err }.run(words).await)
}

impl Remote {
    fn about_file(&self, method: Method, action: &str, path: &Location) -> RequestBuilder {
        self.request(method, &format!("files/{action}")).query(&[("path", path.path())])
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

    async fn mkdir(&self, directory: &Location) -> Result<()> {
        Self::send(self.about_file(Method::POST, "mkdir", directory)).await.map(drop)
    }

    async fn rename(&self, from: &Location, to: &Location) -> Result<()> {
        let request = self.about_file(Method::POST, "rename", from).query(&[("to", to.path())]);
        Self::send(request).await.map(drop)
    }

    async fn delete(&self, location: &Location, recursive: bool) -> Result<()> {
        let request = self.about_file(Method::POST, "delete", location);
        Self::send(request.query(&[("recursive", recursive)])).await.map(drop)
    }

    async fn read(&self, file: &Location) -> Result<ByteStream> {
        let response = Self::send(self.about_file(Method::GET, "content", file)).await?;
        let cut_short = error!(Io, "{file} was cut short: the server's log may say why");
        Ok(response.bytes_stream().map_err(move |_| cut_short.clone()).boxed())
    }

    async fn write(&self, file: &Location, overwrite: bool, bytes: ByteStream) -> Result<()> {
        let request = self.about_file(Method::PUT, "content", file);
        let request = request.query(&[("overwrite", overwrite)]).body(Body::wrap_stream(bytes));
        Self::send(request).await.map(drop)
    }
}
