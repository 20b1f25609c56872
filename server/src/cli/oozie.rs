//! `skep oozie`: Oozie's command line, over a server's REST API.

use std::io::{Write, stdout};
use std::process::ExitCode;

use async_trait::async_trait;
use reqwest::Method;
use skep_model::{Result, error};
use skep_workflow::cli::{Invocation, Transport, describe};

use super::target::{Remote, Target, TargetArgs, connection_error};

/// That of Oozie's client.
const FAILURE: u8 = 255;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// A command of `oozie`, such as job -config job.properties -run; help lists them
    #[arg(value_name = "COMMAND", trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<String>,
}

/// What a server needs for some kinds of action.
#[derive(Default, clap::Args)]
pub struct ActionArgs {
    /// The SMTP server of e-mail actions: smtp://, smtps:// or smtp+starttls://HOST[:PORT]
    #[arg(long, value_name = "URL")]
    smtp: Option<String>,
    /// The sender of their messages [default: oozie@localhost]
    #[arg(long, value_name = "ADDRESS")]
    mail_from: Option<String>,
    /// The command that runs java, spark, pig, ssh or map-reduce actions
    #[arg(long, value_name = "KIND=COMMAND", value_parser = super::key_value)]
    action_command: Vec<(String, String)>,
}

impl ActionArgs {
    pub fn over(self, mut config: skep_workflow::Config) -> skep_workflow::Config {
        config.smtp = self.smtp.or(config.smtp);
        config.mail_from = self.mail_from.or(config.mail_from);
        config.commands.extend(self.action_command);
        config
    }
}

pub async fn run(args: Args) -> Result<ExitCode> {
    match output(args).await {
        Ok(text) => stdout().write_all(text.as_bytes())?,
        Err(error) => {
            eprintln!("{}", describe(&error));
            return Ok(FAILURE.into());
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn output(Args { target, words }: Args) -> Result<String> {
    let invocation = Invocation::parse(&words)?;
    if let Some(text) = invocation.run_alone()? {
        return Ok(text);
    }
    match target.or_url(invocation.url()).connect().await? {
        Target::Remote(remote) => invocation.run(&remote).await,
        Target::Local { engine, .. } => {
            let folder = engine.metastore().folder().display().to_string();
            engine.close().await;
            Err(error!(Io, "jobs run in a server, and none is running on {folder}")
                .with_hint("start one with `skep serve`"))
        }
    }
}

#[async_trait]
impl Transport for Remote {
    async fn send(
        &self,
        method: Method,
        path: &str,
        query: &[(&str, &str)],
        body: String,
    ) -> Result<String> {
        let request = self.request_at(method, &format!("/oozie/v2/{path}")).query(query).body(body);
        Remote::send(request).await?.text().await.map_err(connection_error)
    }
}
