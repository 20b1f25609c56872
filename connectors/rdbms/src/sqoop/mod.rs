//! Sqoop's command lines: reading one, and running it for a user.

mod caller;
mod export;
mod files;
mod flags;
mod import;
mod job;
mod merge;
mod options_file;
mod report;
mod route;
mod runs;
mod tools;
mod values;

use std::sync::Arc;

use futures::FutureExt;
use skep_extension::{Connection, Rider};
use skep_model::{Properties, Result, bail, error};

pub use self::caller::with_callers_files;
use self::flags::Flags;
pub use self::flags::Tool;
pub(crate) use self::job::Jobs;
pub use self::options_file::expand_options_files;
pub use self::report::{Event, Progress, Report};
pub(crate) use self::route::Route;
pub use self::route::{Line, ROUTE};
pub(crate) use self::runs::Runs;
use crate::db::{Address, Database, Login};

/// `-D skep.jdbc.KEY=VALUE` adds a parameter to the URL.
const JDBC_PARAMETER: &str = "skep.jdbc.";

/// A command line that has been read and checked.
#[derive(Clone)]
pub struct Command {
    tool: Tool,
    flags: Flags,
    /// The tool that `help` is to describe.
    topic: Option<Tool>,
}

/// All that a command runs with.
struct Run {
    tool: Tool,
    flags: Flags,
    connection: Arc<dyn Connection>,
    report: Report,
    /// What the caller wants committed with an import.
    rider: Option<Arc<dyn Rider>>,
}

impl Command {
    /// Reads what follows `sqoop`, after [`expand_options_files`]. It does no I/O, and refuses all
    /// that can be known to fail without a database.
    pub fn parse(arguments: &[String]) -> Result<Self> {
        let Some((name, words)) = arguments.split_first() else {
            return Err(error!(Invalid, "No sqoop tool is named").with_hint("see 'sqoop help'"));
        };
        let help = |topic| Ok(Self { tool: Tool::Help, flags: Flags::default(), topic });
        let tool = Tool::named(if name == "--help" { "help" } else { name })?;
        if tool == Tool::Help {
            return help(words.first().map(|name| Tool::named(name)).transpose()?);
        }
        let flags = Flags::read(tool, words)?;
        if flags.has("help") {
            return help(Some(tool));
        }
        check(tool, &flags)?;
        Ok(Self { tool, flags, topic: None })
    }

    pub fn tool(&self) -> Tool {
        self.tool
    }

    /// The command's output, if it needs no warehouse to give it.
    pub fn text(&self) -> Option<String> {
        match self.tool {
            Tool::Help => Some(tools::help(self.topic)),
            Tool::Version => Some(format!("Sqoop 1.4.7 (Skep {})", env!("CARGO_PKG_VERSION"))),
            _ => None,
        }
    }

    /// Runs it with the rights of the connection's user, and gives the number of rows copied.
    /// Dropping the future stops it. An import or export takes effect as a whole, or not at all.
    pub async fn run(&self, connection: Arc<dyn Connection>, report: Report) -> Result<u64> {
        self.run_carrying(connection, report, None).await
    }

    /// As [`Self::run`]. The commit of an `import` carries `rider`, and no other tool's does.
    pub async fn run_carrying(
        &self,
        connection: Arc<dyn Connection>,
        report: Report,
        rider: Option<Arc<dyn Rider>>,
    ) -> Result<u64> {
        let rider = rider.filter(|_| self.tool == Tool::Import);
        let run = Run { tool: self.tool, flags: self.flags.clone(), connection, report, rider };
        match self.text() {
            Some(text) => run.output(text),
            None if self.tool == Tool::Job => return job::run(&run).boxed().await,
            None => return run.start(None).await,
        }
        Ok(0)
    }
}

fn check(tool: Tool, flags: &Flags) -> Result<()> {
    if tool.flags().any(|flag| flag == "connect=") {
        Address::of(&flags.login()?)?;
        flags.one_of(&["password", "P", "password-file", "password-alias"])?;
        flags.schema()?;
        flags.mappers()?;
        flags.mapped_types()?;
        flags.delimiters(tool == Tool::Export)?;
    }
    match tool {
        Tool::Import | Tool::ImportAllTables | Tool::CreateHiveTable | Tool::Codegen => {
            import::check(tool, flags)
        }
        Tool::Export => export::check(flags),
        Tool::Job => job::check(flags),
        Tool::Eval => flags.required("query").map(drop),
        Tool::Merge => ["new-data", "onto", "target-dir", "merge-key"]
            .iter()
            .try_for_each(|name| flags.required(name).map(drop)),
        Tool::ListDatabases | Tool::ListTables | Tool::Help | Tool::Version => Ok(()),
    }
}

impl Flags {
    /// As much of it as the command line holds.
    fn login(&self) -> Result<Login> {
        let parameters = self.properties.iter();
        let parameters = parameters.filter_map(|(key, value)| {
            Some((key.strip_prefix(JDBC_PARAMETER)?.into(), value.clone()))
        });
        let [user, password] =
            ["username", "password"].map(|name| self.get(name).map(String::from));
        Ok(Login {
            url: self.required("connect")?.into(),
            user,
            password,
            parameters: parameters.collect(),
            database: None,
        })
    }
}

impl Run {
    async fn start(&self, job: Option<&job::Saved>) -> Result<u64> {
        match self.tool {
            Tool::Import => import::run(self, self.flags.get("table"), job).boxed().await,
            Tool::ImportAllTables => import::all_tables(self).boxed().await,
            Tool::Export => export::run(self, job).boxed().await,
            Tool::Merge => merge::run(self).boxed().await,
            Tool::CreateHiveTable | Tool::Codegen => import::define(self).boxed().await.map(|()| 0),
            _ => tools::run(self).boxed().await.map(|()| 0),
        }
    }

    fn output(&self, line: impl Into<String>) {
        (self.report)(Event::Output(line.into()));
    }

    fn note(&self, line: impl Into<String>) {
        (self.report)(Event::Note(line.into()));
    }

    async fn database(&self) -> Result<Database> {
        let (mut login, connection) = (self.flags.login()?, &*self.connection);
        if self.flags.has("P") {
            bail!(Invalid, "-P has no terminal to ask at: use --password-file");
        }
        if let Some(path) = self.flags.get("password-file") {
            login.password =
                Some(caller::password_in(&files::read_small(connection, path).await?)?);
        }
        if let Some(alias) = self.flags.get("password-alias") {
            login.password = crate::sql::password_of_connector(connection, alias).await?;
        }
        if let Some(path) = self.flags.get("connection-param-file") {
            let path = format!("file:{}", std::path::absolute(path)?.display());
            let given: Properties =
                caller::parameters_in(&files::read_small(connection, &path).await?)?;
            login.parameters.extend(given);
        }
        Database::authorized(&login, connection).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Command> {
        let line = line.replace("DB", "--connect jdbc:mysql://db/shop");
        Command::parse(&line.split(' ').map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn flags_are_read_in_each_of_their_spellings() {
        for line in [
            "-m 3",
            "-m3",
            "--m 3",
            "--num-mappers=3",
            "-num-mappers 3 -m 9",
            "-D a=b -Dc=d -m \"3\"",
        ] {
            assert_eq!(
                parse(&format!("import DB --table t {line}")).unwrap().flags.mappers(),
                Ok(3)
            );
        }
        let flags = parse("import DB --table t --map-column-hive a=DECIMAL(9,2),b=decimal(3%2C1)")
            .unwrap()
            .flags;
        assert_eq!(flags.mapped_types().unwrap().len(), 2);
        assert!(parse("import --help").unwrap().text().unwrap().contains("--split-by"));
    }

    #[test]
    fn a_mistake_is_named_before_anything_runs() {
        for (line, said) in [
            ("imprt", "No such sqoop tool: imprt"),
            ("import --table t", "--connect is required"),
            ("import DB", "--table or --query"),
            ("import DB --table t --tagret-dir x", "no flag --tagret-dir"),
            ("import DB --table --append", "--table needs a value"),
            ("import DB --table t --password a b", "A word stands where a flag should"),
            ("import DB --table t --hbase-table h", "--hbase-table is not supported"),
            ("import DB --table t --as-sequencefile", "--as-sequencefile is not supported"),
            ("import DB --table t --append --delete-target-dir", "cannot be used together"),
            ("import DB --query SELECT --target-dir x", "$CONDITIONS"),
            ("import DB --table t --incremental append", "--check-column"),
            ("import DB --table t --incremental often --check-column a", "often"),
            ("import DB --table t --map-column-hive a=NUMBR", "a=NUMBR"),
            ("import DB --table t --map-column-java a=Int", "Int is not a type"),
            ("import DB --table t -z --compression-codec lzo", "lzo is not supported"),
            (r"import DB --table t --fields-terminated-by \q", "is not a character"),
            ("export DB --table t", "--export-dir or --hcatalog-table"),
            ("export DB --table t --export-dir x --update-mode upsert --update-key a", "upsert"),
            ("job --create j -- import DB --tabel t", "no flag --tabel"),
        ] {
            let error = parse(line).err().unwrap_or_else(|| panic!("{line} is accepted"));
            assert!(error.to_string().contains(said), "{line}: {error}");
        }
    }
}
