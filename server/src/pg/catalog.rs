//! Running a query of the catalogs, on what the session's user may see.

use std::collections::HashMap;

use skep_engine::Session;
use skep_functions::Kind;
use skep_model::{ADMIN, PUBLIC, Principal, Result, error};
use skep_pg_catalog::{Account, Answer, Description, Query, Routine, Type, Warehouse};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::parameters::Bound;

/// These queries are outside the engine's memory pool and queues, so only a few run at once.
static RUNNING: Semaphore = Semaphore::const_new(4);

async fn off_the_network<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let permit = RUNNING.acquire().await;
    let task = tokio::task::spawn_blocking(move || (work(), permit).0);
    task.await.map_err(|cause| error!(Internal, "Internal error: {cause}"))?
}

fn types(oids: impl IntoIterator<Item = u32>) -> Vec<Type> {
    oids.into_iter().map(|oid| if oid == 0 { Type::UNKNOWN } else { Type(oid) }).collect()
}

pub async fn describe(session: &Session, text: &str, oids: &[u32]) -> Result<Description> {
    let (text, quoting, parameter_types) =
        (text.to_owned(), session.quoting(), types(oids.to_vec()));
    off_the_network(move || Query { text: &text, quoting, parameter_types }.describe()).await
}

/// Dropping the future stops the query.
pub async fn run(
    session: Session,
    connection: skep_pg_catalog::Session,
    text: String,
    parameters: &[Bound],
    cancel: CancellationToken,
) -> Result<Answer> {
    let parameter_types = types(parameters.iter().map(|parameter| parameter.oid));
    let texts = Bound::decode_all(parameters, Bound::for_catalog)?;
    let (runtime, _stop) = (Handle::current(), cancel.clone().drop_guard());
    off_the_network(move || {
        let query = Query { text: &text, quoting: session.quoting(), parameter_types };
        let warehouse = || runtime.block_on(warehouse(&session));
        query.run(&texts, &connection, warehouse, &|| cancel.is_cancelled())
    })
    .await
}

async fn warehouse(session: &Session) -> Result<Warehouse> {
    let (rights, mut databases) = (session.rights().await?, Vec::new());
    let mut defined = session.engine().metastore().snapshot().await?.databases().await?;
    let visible = session.databases().await?;
    defined.retain(|database| visible.binary_search(&database.name).is_ok());
    for database in defined {
        let tables = session.tables(&database.name).await?;
        databases.push((database, tables));
    }

    let snapshot = session.engine().metastore().snapshot().await?;
    let mut roles = snapshot.roles().await?;
    roles.retain(|role| {
        role.name != PUBLIC && (rights.is_admin() || rights.is(&Principal::role(&role.name)))
    });
    let mut member_of = HashMap::<&Principal, Vec<String>>::new();
    for role in &roles {
        for member in &role.members {
            member_of.entry(&member.principal).or_default().push(role.name.clone());
        }
    }
    let mut principals = vec![Principal::user(session.user())];
    if rights.is_admin() {
        principals
            .extend(snapshot.users().await?.into_iter().map(|user| Principal::user(user.name)));
    }
    let users = principals.len();
    principals.extend(roles.iter().map(|role| Principal::role(&role.name)));
    let account = |(index, principal): (usize, Principal)| {
        let member_of = member_of.get(&principal).cloned().unwrap_or_default();
        let is_admin = [&principal.name].into_iter().chain(&member_of).any(|name| name == ADMIN);
        let is_admin = if index == 0 { rights.is_admin() } else { is_admin };
        Account { name: principal.name, can_log_in: index < users, is_admin, member_of }
    };
    let accounts = principals.into_iter().enumerate().map(account).collect();
    drop(snapshot);
    Ok(Warehouse { rights, databases, accounts, routines: routines(session).await? })
}

async fn routines(session: &Session) -> Result<Vec<Routine>> {
    let built_in = skep_functions::all().flat_map(|function| {
        let arguments = function.usage.trim_start_matches(function.name);
        function.names().map(move |name| Routine {
            database: None,
            name: name.into(),
            arguments: arguments.trim_start_matches('(').trim_end_matches(')').into(),
            description: Some(function.description.into()),
            is_aggregate: function.kind() == Kind::Aggregate,
            is_window: function.kind() == Kind::Window,
        })
    });
    let defined = session.functions().await?.into_iter().map(|(name, parameters)| {
        let parameters = parameters.iter().map(|it| format!("{} {}", it.name, Type::of(&it.ty)));
        Routine {
            database: Some(name.database),
            name: name.name,
            arguments: parameters.collect::<Vec<_>>().join(", "),
            description: None,
            is_aggregate: false,
            is_window: false,
        }
    });
    Ok(built_in.chain(defined).collect())
}
