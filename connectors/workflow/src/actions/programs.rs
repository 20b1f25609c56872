//! `<shell>`, and the actions that are handed to an outside command.

use skep_model::{Result, bail};
use skep_oozie::action::{Kind, pair, words};
use skep_oozie::properties;
use tokio::io::AsyncReadExt;

use super::workspace::{MAX_CAPTURED_BYTES, Workspace, shipped};
use super::{Context, Outcome};

/// Where a Java action writes what is to be captured.
const OUTPUT_FILE: &str = "output.properties";

pub(super) async fn run(context: &Context<'_>) -> Result<Outcome> {
    let (body, kind) = (context.body, context.attempt.kind);
    let mut workspace = Workspace::open(context).await?;
    let mut line = match kind {
        Kind::Shell => Vec::new(),
        _ => context.attempt.scheduler.jobs.config.command(kind)?,
    };
    line.extend(match kind {
        Kind::Shell => shell(context, &mut workspace)?,
        Kind::Java => java(context, &workspace)?,
        Kind::Spark => spark(context, &workspace).await?,
        Kind::Pig => pig(context, &workspace).await?,
        Kind::Ssh => ssh(context)?,
        _ => vec![workspace.private("action.xml").display().to_string()],
    });
    let (captures, mut captured) = (body.child("capture-output").is_some(), Vec::new());
    context.go_outside().await?;
    let stdout = (captures && kind != Kind::Java).then_some(&mut captured);
    workspace.run(workspace.command(&line), &line[0], stdout).await?;

    if captures && let Ok(file) = tokio::fs::File::open(workspace.private(OUTPUT_FILE)).await {
        file.take(MAX_CAPTURED_BYTES as u64 + 1).read_to_end(&mut captured).await?;
    }
    if captured.len() > MAX_CAPTURED_BYTES {
        bail!(Limit, "the captured output is over {MAX_CAPTURED_BYTES} bytes");
    }
    Ok(Outcome { data: properties::read(&captured, "the captured output")?, ..Outcome::default() })
}

fn shell(context: &Context, workspace: &mut Workspace) -> Result<Vec<String>> {
    for variable in context.body.all("env-var") {
        let (name, value) = pair(variable, &variable.text)?;
        let old = workspace.environment.remove(&name).unwrap_or_default();
        workspace.environment.insert(name.clone(), value.replace(&format!("${name}"), &old));
    }
    let exec = &context.body.required("exec")?.text;
    // Oozie runs a shipped script by its name alone, wherever `<exec>` says that it came from.
    let name = exec.rsplit('/').next().filter(|name| workspace.folder.join(name).is_file());
    Ok([vec![name.unwrap_or(exec).into()], context.body.texts("argument")].concat())
}

fn java(context: &Context, workspace: &Workspace) -> Result<Vec<String>> {
    let (body, attempt) = (context.body, context.attempt);
    let mut line = body.texts("java-opt");
    line.extend(body.child("java-opts").map(words).transpose()?.unwrap_or_default());
    let more =
        workspace.environment.get("CLASSPATH").map(|path| format!(":{path}")).unwrap_or_default();
    line.extend([
        format!("-Doozie.job.id={}", attempt.job.id),
        format!("-Doozie.action.id={}@{}", attempt.job.id, attempt.step),
        format!("-Doozie.action.conf.xml={}", workspace.private("action.xml").display()),
        format!("-Doozie.action.output.properties={}", workspace.private(OUTPUT_FILE).display()),
        "-cp".into(),
        format!(".:./*{more}"),
        body.required("main-class")?.text.clone(),
    ]);
    Ok([line, body.texts("arg")].concat())
}

async fn spark(context: &Context<'_>, workspace: &Workspace<'_>) -> Result<Vec<String>> {
    let (body, mut programs) = (context.body, Vec::new());
    for path in body.required("jar")?.text.split(',').map(str::trim) {
        programs.push(if path.starts_with("local:") {
            path.into()
        } else {
            workspace.provide(path).await?
        });
    }
    let main = programs.remove(0);
    let mut jars = Vec::new();
    for entry in std::fs::read_dir(&workspace.folder)? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        jars.extend((name.ends_with(".jar") && name != main).then_some(name));
    }
    jars.sort();
    programs.retain(|name| !name.ends_with(".jar"));
    let files = shipped(context, "file").into_iter().map(|(_, name)| name);
    let files: Vec<_> =
        files.filter(|name| *name != main && workspace.folder.join(name).is_file()).collect();
    // Spark 3 no longer reads `yarn-cluster`.
    let (master, mode) = match body.text_of("master").unwrap_or_default() {
        "yarn-cluster" => ("yarn", "cluster"),
        "yarn-client" => ("yarn", "client"),
        master => (master, body.text_of("mode").unwrap_or_default()),
    };
    let options = [
        ("--master", master),
        ("--deploy-mode", mode),
        ("--name", body.text_of("name").unwrap_or_default()),
        ("--class", body.text_of("class").unwrap_or_default()),
        ("--jars", &jars.join(",")),
        ("--py-files", &programs.join(",")),
        ("--files", &files.join(",")),
    ];
    let given = options.into_iter().filter(|(_, value)| !value.is_empty());
    let mut line: Vec<String> =
        given.flat_map(|(option, value)| [option.into(), value.into()]).collect();
    for (key, value) in context.settings.iter().filter(|(key, _)| key.starts_with("spark.")) {
        line.extend(["--conf".into(), format!("{key}={value}")]);
    }
    line.extend(body.child("spark-opts").map(words).transpose()?.unwrap_or_default());
    Ok([line, vec![main], body.texts("arg")].concat())
}

async fn pig(context: &Context<'_>, workspace: &Workspace<'_>) -> Result<Vec<String>> {
    let body = context.body;
    let script = workspace.provide(&body.required("script")?.text).await?;
    let parameters = body.texts("param").into_iter().flat_map(|param| ["-param".into(), param]);
    Ok([parameters.collect(), body.texts("argument"), vec!["-file".into(), script]].concat())
}

/// The other machine's shell reads the command, so each argument is quoted for it.
fn ssh(context: &Context) -> Result<Vec<String>> {
    let body = context.body;
    let mut command = body.required("command")?.text.clone();
    let split = body.all("args").flat_map(|args| args.text.split_whitespace());
    for argument in split.chain(body.all("arg").map(|arg| arg.text.as_str())) {
        command += &format!(" {}", shlex::try_quote(argument).map_err(std::io::Error::other)?);
    }
    Ok(["-o", "BatchMode=yes", "--", &body.required("host")?.text, &command].map(Into::into).into())
}
