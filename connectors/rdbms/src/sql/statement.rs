//! Hive 4's statements on connectors, and CREATE REMOTE DATABASE.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use skep_extension::{Connection, Request, Statement, StatementParser};
use skep_model::{Column, Principal, Properties, Quoting, Result, bail, error};
use skep_syntax::{Parser, quote_name, quote_string};

use super::connector::{Connector, NAMESPACE};
use super::remote;
use crate::db::Login;
use crate::listing;

/// It has no `Debug`, since it may hold a password.
enum Command {
    Create {
        name: String,
        if_not_exists: bool,
        kind: Option<String>,
        url: String,
        comment: Option<String>,
        properties: Properties,
    },
    Alter {
        name: String,
        url: Option<String>,
        properties: Properties,
        owner: Option<Principal>,
    },
    Drop {
        name: String,
        if_exists: bool,
    },
    Describe {
        name: String,
        extended: bool,
    },
    Show,
    CreateDatabase {
        name: String,
        if_not_exists: bool,
        comment: Option<String>,
        connector: String,
        properties: Properties,
    },
}

/// A statement's leading words, and how to read the rest.
struct Form(&'static str, fn(&mut Parser) -> Result<Command>);

pub(crate) fn statements() -> Vec<Arc<dyn StatementParser>> {
    let forms = [
        Form("CREATE CONNECTOR", create),
        Form("ALTER CONNECTOR", alter),
        Form("DROP CONNECTOR", |parser| {
            Ok(Command::Drop { if_exists: parser.eat("if exists"), name: name(parser)? })
        }),
        Form("DESCRIBE CONNECTOR", describe),
        Form("DESC CONNECTOR", describe),
        Form("SHOW CONNECTORS", |_| Ok(Command::Show)),
        Form("CREATE REMOTE DATABASE", create_database),
        Form("CREATE REMOTE SCHEMA", create_database),
    ];
    forms.into_iter().map(|form| Arc::new(form) as _).collect()
}

impl StatementParser for Form {
    fn name(&self) -> &str {
        self.0
    }

    fn parse(&self, text: &str, quoting: Quoting) -> Result<Option<Box<dyn Statement>>> {
        let mut parser = Parser::new(text, quoting)?;
        if !parser.eat(&self.0.to_lowercase()) {
            return Ok(None);
        }
        let command = self.1(&mut parser)?;
        parser.expect_end()?;
        Ok(Some(Box::new(command)))
    }
}

fn name(parser: &mut Parser) -> Result<String> {
    Ok(parser.identifier()?.name)
}

fn create(parser: &mut Parser) -> Result<Command> {
    Ok(Command::Create {
        if_not_exists: parser.eat("if not exists"),
        name: name(parser)?,
        kind: parser.after("type", Parser::string)?,
        url: parser.expect("url").and_then(|()| parser.string())?,
        comment: parser.after("comment", Parser::string)?,
        properties: parser.after("with dcproperties", Parser::properties)?.unwrap_or_default(),
    })
}

fn alter(parser: &mut Parser) -> Result<Command> {
    let (name, mut url, mut properties, mut owner) =
        (self::name(parser)?, None, Properties::new(), None);
    match () {
        _ if parser.eat("set url") => url = Some(parser.string()?),
        _ if parser.eat("set dcproperties") => properties = parser.properties()?,
        _ if parser.eat("set owner") => owner = Some(parser.principal()?),
        _ => return Err(parser.expected("SET URL, SET DCPROPERTIES or SET OWNER")),
    }
    Ok(Command::Alter { name, url, properties, owner })
}

fn describe(parser: &mut Parser) -> Result<Command> {
    Ok(Command::Describe { extended: parser.eat("extended"), name: name(parser)? })
}

fn create_database(parser: &mut Parser) -> Result<Command> {
    Ok(Command::CreateDatabase {
        if_not_exists: parser.eat("if not exists"),
        name: name(parser)?,
        comment: parser.after("comment", Parser::string)?,
        connector: parser.expect("using").and_then(|()| name(parser))?,
        properties: parser.after("with dbproperties", Parser::properties)?.unwrap_or_default(),
    })
}

#[async_trait]
impl Statement for Command {
    fn columns(&self) -> Vec<Column> {
        const DESCRIPTION: [&str; 7] =
            ["name", "type", "url", "owner_name", "owner_type", "comment", "parameters"];
        match self {
            Self::Show => listing::texts(&["connector_name"]),
            Self::Describe { extended, .. } => {
                listing::texts(&DESCRIPTION[..6 + usize::from(*extended)])
            }
            _ => Vec::new(),
        }
    }

    async fn run(&self, connection: Arc<dyn Connection>) -> Result<Vec<RecordBatch>> {
        let (rights, metastore) = (connection.rights().await?, connection.metastore());
        match self {
            Self::Show => {
                let all = metastore.snapshot().await?.records::<Connector>(NAMESPACE).await?;
                let own = all.into_iter().filter(|(_, connector)| connector.is_for(&rights));
                return listing::batches(
                    &self.columns(),
                    own.map(|(name, _)| vec![Some(name)]).collect(),
                );
            }
            Self::Describe { name, .. } => {
                let Connector { kind, comment, owner, url, properties, .. } =
                    Connector::own(&metastore.snapshot().await?, name, &rights).await?;
                let pairs: Vec<_> =
                    properties.iter().map(|(key, value)| format!("{key}={value}")).collect();
                let (owner_kind, pairs) =
                    (owner.kind.to_string(), format!("{{{}}}", pairs.join(", ")));
                let row = vec![
                    Some(name.clone()),
                    kind,
                    Some(url),
                    Some(owner.name),
                    Some(owner_kind),
                    comment,
                    Some(pairs),
                ];
                return listing::batches(&self.columns(), vec![row]);
            }
            Self::CreateDatabase { name, if_not_exists, comment, connector, properties } => {
                let connector =
                    Connector::own(&metastore.snapshot().await?, connector, &rights).await?;
                let mut properties = properties.clone();
                remote::bind(name, &connector, &mut properties, &*connection)?;
                let pairs = properties
                    .iter()
                    .map(|(key, value)| format!("{} = {}", quote_string(key), quote_string(value)));
                let sql = format!(
                    "CREATE DATABASE {} {} {} WITH DBPROPERTIES ({})",
                    if *if_not_exists { "IF NOT EXISTS" } else { "" },
                    quote_name(name),
                    comment
                        .as_ref()
                        .map(|comment| format!("COMMENT {}", quote_string(comment)))
                        .unwrap_or_default(),
                    pairs.collect::<Vec<_>>().join(", "),
                );
                connection.request(Request::generated(sql)).await?;
            }
            Self::Create { name, if_not_exists, kind, url, comment, properties } => {
                let mut connector =
                    Connector::new(name, kind.clone(), comment.clone(), rights.user());
                connector
                    .define(
                        Login { url: url.clone(), ..Login::default() },
                        properties,
                        &*connection,
                    )
                    .await?;
                let transaction = metastore.begin().await?;
                match transaction.record::<Connector>(NAMESPACE, name).await? {
                    Some(_) if *if_not_exists => {}
                    Some(_) => bail!(AlreadyExists, "Connector {name} already exists"),
                    None => transaction.put_record(NAMESPACE, name, &connector).await?,
                }
                transaction.commit().await?;
            }
            Self::Alter { name, url, properties, owner } => {
                let transaction = metastore.begin().await?;
                let mut connector = Connector::own(&transaction, name, &rights).await?;
                match owner {
                    Some(owner) => {
                        rights.require_admin("giving a connector another owner")?;
                        connector.owner = owner.clone();
                    }
                    None => {
                        let login = connector.login(&*connection)?;
                        let login = Login { url: url.clone().unwrap_or(login.url), ..login };
                        connector.define(login, properties, &*connection).await?;
                    }
                }
                transaction.put_record(NAMESPACE, name, &connector).await?;
                transaction.commit().await?;
            }
            Self::Drop { name, if_exists } => {
                let transaction = metastore.begin().await?;
                if !*if_exists || transaction.record::<Connector>(NAMESPACE, name).await?.is_some()
                {
                    Connector::own(&transaction, name, &rights).await?;
                }
                if let Some(database) = remote::user_of(name, &transaction, &*connection).await? {
                    return Err(error!(Invalid, "Database {database} uses connector {name}")
                        .with_hint("drop it first"));
                }
                transaction.delete_record(NAMESPACE, name).await?;
                transaction.commit().await?;
            }
        }
        Ok(Vec::new())
    }
}
