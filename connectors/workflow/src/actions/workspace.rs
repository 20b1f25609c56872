//! A folder with an action's files, and the programs that run in it.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use futures::TryStreamExt;
use skep_fs::dfs::{Backend, Tree};
use skep_model::{Properties, Reach, Result, bail, error};
use skep_oozie::properties;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::sync::SemaphorePermit;

use super::Context;
use crate::Pass;

/// Of what `<capture-output>` takes.
pub(super) const MAX_CAPTURED_BYTES: usize = 1 << 20;

/// How long to read on from pipes that a program's own children hold open after it has ended.
const LINGER: std::time::Duration = std::time::Duration::from_secs(5);

/// Leads the process group of an action's programs. Its input is a pipe from the server, so it
/// ends them when the workspace is dropped, and also when the server is killed.
const WARDEN: &str = r#"read -r _; rm -rf -- "$0"; kill -s KILL 0"#;

pub(super) struct Workspace<'a> {
    context: &'a Context<'a>,
    /// The programs' working folder.
    pub folder: PathBuf,
    pub environment: Properties,
    root: TempDir,
    warden: Child,
    _pass: Option<Box<dyn Pass>>,
    _permit: SemaphorePermit<'a>,
}

/// Reads `path#name`.
fn path_and_name(text: &str) -> (&str, &str) {
    text.split_once('#')
        .unwrap_or((text, text.trim_end_matches('/').rsplit('/').next().unwrap_or(text)))
}

/// The path and name of each `<file>` or `<archive>`.
pub(super) fn shipped<'a>(context: &'a Context, element: &'a str) -> Vec<(&'a str, &'a str)> {
    let listed = context.body.all(element).flat_map(|element| element.text.split(','));
    listed.map(str::trim).filter(|text| !text.is_empty()).map(path_and_name).collect()
}

/// Where a file is that a script knows by `name`: one of the action's, or in the workflow's folder.
pub(super) fn shipped_path(context: &Context, name: &str) -> String {
    let name = name.strip_prefix("./").unwrap_or(name);
    let found = shipped(context, "file").into_iter().find(|(_, known)| *known == name);
    context.path(found.map_or(name, |(path, _)| path))
}

impl<'a> Workspace<'a> {
    pub async fn open(context: &'a Context<'a>) -> Result<Self> {
        let (attempt, jobs) = (context.attempt, &context.attempt.scheduler.jobs);
        context
            .account
            .connection
            .require(Reach::Programs, &format!("action {}", attempt.step))
            .await?;
        let permit = jobs.programs.acquire().await.map_err(std::io::Error::other)?;
        let root = tempfile::Builder::new()
            .prefix("skep-action-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        let (folder, bin) = (root.path().join("work"), root.path().join("bin"));
        tokio::fs::create_dir(&folder).await?;
        let mut warden = Command::new("/bin/sh");
        warden.args(["-c", WARDEN]).arg(root.path()).env_clear().process_group(0);
        let warden =
            warden.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;

        let pass = jobs
            .launcher
            .as_ref()
            .map(|launcher| launcher.admit(&attempt.job.user, &bin))
            .transpose()?;
        let mut environment = jobs.config.environment.clone();
        let path =
            environment.remove("PATH").or_else(|| std::env::var("PATH").ok()).unwrap_or_default();
        // An outside command must not find a job's file, or Skep, where it looks for Java or Hadoop.
        let path = match attempt.kind.usual_command() {
            Some(_) => format!("{path}:{}", bin.display()),
            None => format!("{}:{}:{path}", folder.display(), bin.display()),
        };
        let settings_file = root.path().join("action.xml");
        tokio::fs::write(&settings_file, properties::to_xml(&context.settings)).await?;
        for (name, value) in [
            ("PATH", path),
            ("HOME", folder.display().to_string()),
            ("USER", attempt.job.user.clone()),
            ("LANG", "C.UTF-8".into()),
            ("TZ", context.account.connection.context().time_zone),
            ("OOZIE_ACTION_CONF_XML", settings_file.display().to_string()),
        ] {
            environment.entry(name.into()).or_insert(value);
        }
        environment.extend(pass.iter().flat_map(|pass| pass.environment()));
        let workspace =
            Self { context, folder, environment, root, warden, _pass: pass, _permit: permit };
        workspace.fetch_all().await?;
        Ok(workspace)
    }

    /// A file of Skep's own, beside the working folder.
    pub fn private(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    async fn fetch_all(&self) -> Result<()> {
        let (context, account) = (self.context, &self.context.account);
        let libraries = context.attempt.application.source.properties.get("oozie.libpath");
        for library in libraries.into_iter().flat_map(|list| list.split(',')).chain(["lib"]) {
            let library = account.locate(&context.path(library.trim())).await?;
            if account.files.status(&library).await?.is_some() {
                for file in
                    account.files.list(&library).await?.iter().filter(|file| !file.is_directory())
                {
                    self.download(&file.location, &self.folder.join(file.location.name())).await?;
                }
            }
        }
        for (path, name) in shipped(context, "file") {
            self.fetch(path, name).await?;
        }
        for (path, name) in shipped(context, "archive") {
            let (archive, target) = (self.private("archive"), self.inside(name)?);
            self.download(&account.locate(&context.path(path)).await?, &archive).await?;
            tokio::fs::create_dir_all(&target).await?;
            let is_zip =
                [".zip", ".jar"].iter().any(|suffix| path.to_lowercase().ends_with(suffix));
            let mut unpack = self.command(&if is_zip { ["unzip", "-qo"] } else { ["tar", "-xf"] });
            unpack.arg(archive).current_dir(target);
            self.run(unpack, path, None).await?;
        }
        Ok(())
    }

    fn inside(&self, name: &str) -> Result<PathBuf> {
        let is_plain = Path::new(name)
            .components()
            .all(|part| matches!(part, std::path::Component::Normal(_)));
        match is_plain && !name.is_empty() {
            true => Ok(self.folder.join(name)),
            false => Err(error!(Invalid, "'{name}' cannot name a file in the working folder")),
        }
    }

    /// Copies a file or folder into the working folder.
    async fn fetch(&self, path: &str, name: &str) -> Result<()> {
        let files = &self.context.account.files;
        let location = self.context.account.locate(&self.context.path(path)).await?;
        let top = files
            .status(&location)
            .await?
            .ok_or_else(|| error!(NotFound, "{location} does not exist"))?;
        let mut pending = vec![(top, self.inside(name)?)];
        while let Some((status, target)) = pending.pop() {
            if status.is_directory() {
                let entries = files.list(&status.location).await?.into_iter();
                pending.extend(
                    entries.map(|entry| (entry.clone(), target.join(entry.location.name()))),
                );
            } else {
                self.download(&status.location, &target).await?;
            }
        }
        Ok(())
    }

    /// The name in the working folder of a file that an action names, fetched if need be.
    pub async fn provide(&self, text: &str) -> Result<String> {
        let (path, name) = path_and_name(text);
        if path != name || !self.inside(name)?.exists() {
            self.fetch(path, name).await?;
        }
        Ok(name.into())
    }

    pub async fn download(&self, from: &skep_fs::Location, to: &Path) -> Result<()> {
        tokio::fs::create_dir_all(to.parent().unwrap_or(to)).await?;
        let mut bytes = self.context.account.files.read(from).await?;
        let mut file = tokio::fs::File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o700)
            .open(to)
            .await?;
        while let Some(chunk) = bytes.try_next().await? {
            file.write_all(&chunk).await?;
        }
        Ok(file.flush().await?)
    }

    /// Each word is one argument. The shell only finds the program, and runs a script without `#!`.
    pub fn command(&self, words: &[impl AsRef<str>]) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", r#"exec "$0" "$@""#]).args(words.iter().map(AsRef::as_ref));
        command.env_clear().envs(&self.environment).current_dir(&self.folder);
        command.process_group(self.warden.id().unwrap_or_default() as i32).kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Runs a program to its end. Its output goes to the log, and to `captured`.
    pub async fn run(
        &self,
        mut command: Command,
        name: &str,
        captured: Option<&mut Vec<u8>>,
    ) -> Result<()> {
        let mut child = command.spawn()?;
        let (out, err) = (child.stdout.take(), child.stderr.take());
        let output = async { tokio::try_join!(self.copy(out, captured), self.copy(err, None)) };
        let mut output = std::pin::pin!(output);
        let status = tokio::select! {
            copied = &mut output => copied.and(Ok(child.wait().await?))?,
            status = child.wait() => {
                tokio::time::timeout(LINGER, output).await.unwrap_or(Ok(((), ())))?;
                status?
            }
        };
        if !status.success() {
            let output = self.context.attempt.transcript.text();
            let last = output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("no output");
            bail!(Data, "{name} ended with {status}: {}", &last[..last.floor_char_boundary(500)]);
        }
        Ok(())
    }

    async fn copy(
        &self,
        pipe: Option<impl AsyncRead + Unpin>,
        mut captured: Option<&mut Vec<u8>>,
    ) -> Result<()> {
        let Some(mut pipe) = pipe else { return Ok(()) };
        let mut buffer = vec![0; 1 << 16];
        while let length @ 1.. = pipe.read(&mut buffer).await? {
            self.context.attempt.transcript.push(&buffer[..length]);
            if let Some(captured) =
                captured.as_mut().filter(|captured| captured.len() <= MAX_CAPTURED_BYTES)
            {
                captured.extend(&buffer[..length]);
            }
        }
        Ok(())
    }
}
