//! The extended protocol's prepared statements and portals. A cursor is a portal too.

use std::sync::Arc;

use pgwire::messages::data::ParameterDescription;
use pgwire::messages::extendedquery::{BindComplete, ParseComplete};
use skep_engine::Session;
use tokio::time::Instant;

use super::command::Route;
use super::connection::Connection;
use super::error::{Failure, PROTOCOL_VIOLATION, Result, check_room};
use super::outcome::{Field, Outcome, Source};
use super::parameters::Bound;
use super::rows::Layout;
use super::statement::Sql;
use super::wire::{Bind, Format, Formats};
use crate::script::Statement;

const QUOTING: &str = "skep.quoting";

/// Text that was parsed earlier. The client quoted its values under the rule of that time, so its
/// handle on the session keeps that quoting.
struct Parsed {
    text: Arc<str>,
    route: Route,
    session: Session,
}

pub struct Prepared {
    parsed: Arc<Parsed>,
    /// The OID of each parameter; 0 until it is known.
    types: Vec<u32>,
    /// The result that the client was told to expect.
    described: Option<Vec<Field>>,
}

impl Prepared {
    pub fn text(&self) -> Arc<str> {
        self.parsed.text.clone()
    }
}

pub struct Portal {
    stage: Stage,
    formats: Formats,
    /// Whether it outlives its transaction.
    pub is_held: bool,
}

enum Stage {
    Bound { parsed: Arc<Parsed>, parameters: Vec<Bound>, described: Option<Vec<Field>> },
    Started(Outcome),
}

fn no_portal(name: &str) -> Failure {
    Failure::new("34000", format!("portal \"{name}\" does not exist"))
}

impl Connection<'_> {
    pub fn parse(&mut self, name: &str, sql: &str, types: Vec<u32>) -> Result<()> {
        if !name.is_empty() && self.statements.contains_key(name) {
            return Err(Failure::new(
                "42P05",
                format!("prepared statement \"{name}\" already exists"),
            ));
        }
        check_room(self.statements.len(), "prepared statements")?;
        let quoting = self.session.setting(QUOTING).map(|value| (QUOTING.into(), value));
        let session = self.session.with_settings(quoting.into_iter().collect())?;
        let route = Route::of(sql, session.quoting())
            .map_err(|error| Failure::in_statement(error, &Statement::alone(sql)))?;
        let parsed = Arc::new(Parsed { text: sql.into(), route, session });
        self.statements.insert(name.into(), Prepared { parsed, types, described: None });
        Ok(self.wire.put(ParseComplete::new())?)
    }

    pub fn prepared(&mut self, name: &str) -> Result<&mut Prepared> {
        self.statements.get_mut(name).ok_or_else(|| {
            Failure::new("26000", format!("prepared statement \"{name}\" does not exist"))
        })
    }

    async fn describe_parsed(
        &mut self,
        parsed: &Parsed,
        types: &[u32],
    ) -> Result<(Vec<u32>, Vec<Field>)> {
        let Parsed { text, route, session } = parsed;
        self.describe(Sql { statement: &Statement::alone(text), route, session }, types).await
    }

    /// Fills in the parameters' types that the client left open, and gives the result's columns.
    async fn infer(&mut self, name: &str) -> Result<Vec<Field>> {
        let prepared = self.prepared(name)?;
        let (parsed, declared) = (prepared.parsed.clone(), prepared.types.clone());
        let (types, fields) = self.describe_parsed(&parsed, &declared).await?;
        self.prepared(name)?.types = types;
        Ok(fields)
    }

    pub async fn describe_statement(&mut self, name: &str) -> Result<()> {
        let fields = self.infer(name).await?;
        let types = self.prepared(name)?.types.clone();
        self.wire.put(ParameterDescription::new(types))?;
        self.put_fields(&fields, &Formats::default())?;
        self.prepared(name)?.described = Some(fields);
        Ok(())
    }

    pub fn check_new_portal(&self, name: &str) -> Result<()> {
        if !name.is_empty() && self.portals.contains_key(name) {
            return Err(Failure::new("42P03", format!("cursor \"{name}\" already exists")));
        }
        check_room(self.portals.len(), "portals")
    }

    pub async fn bind(&mut self, bind: Bind<'_>) -> Result<()> {
        self.check_new_portal(bind.portal)?;
        if !bind.parameter_formats.fit(bind.parameters.len()) {
            return Err(Failure::new(PROTOCOL_VIOLATION, "each parameter needs a format"));
        }
        let format = |index| bind.parameter_formats.of(index);
        let oid = |prepared: &Prepared, index| prepared.types.get(index).copied().unwrap_or(0);
        let prepared = self.prepared(bind.statement)?;
        let is_opaque = |(index, value): (usize, &Option<_>)| {
            value.is_some() && format(index) == Format::Binary && oid(prepared, index) == 0
        };
        if bind.parameters.iter().enumerate().any(is_opaque) {
            self.infer(bind.statement).await?;
        }
        let prepared = self.prepared(bind.statement)?;
        let bound = |(index, value): (usize, &Option<&[u8]>)| Bound {
            oid: oid(prepared, index),
            format: format(index),
            value: value.map(Vec::from),
        };
        let parameters = bind.parameters.iter().enumerate().map(bound).collect();
        let (parsed, described) = (prepared.parsed.clone(), prepared.described.clone());
        let stage = Stage::Bound { parsed, parameters, described };
        self.portals.insert(
            bind.portal.into(),
            Portal { stage, formats: bind.result_formats, is_held: false },
        );
        Ok(self.wire.put(BindComplete::new())?)
    }

    /// A portal that fails is not put back.
    pub fn take_portal(&mut self, name: &str) -> Result<Portal> {
        self.portals.remove(name).ok_or_else(|| no_portal(name))
    }

    /// Whether running a portal will tell its columns before it sends anything else.
    pub fn describes_itself(&self, name: &str) -> bool {
        let stage = self.portals.get(name).map(|portal| &portal.stage);
        !matches!(stage, Some(Stage::Bound { parsed, .. }) if matches!(parsed.route, Route::Command(_)))
    }

    pub async fn describe_portal(&mut self, name: &str) -> Result<()> {
        let mut portal = self.take_portal(name)?;
        let fields = match &mut portal.stage {
            Stage::Started(outcome) => &outcome.fields,
            Stage::Bound { parsed, parameters, described } => {
                let types: Vec<_> = parameters.iter().map(|parameter| parameter.oid).collect();
                described.insert(self.describe_parsed(parsed, &types).await?.1)
            }
        };
        self.put_fields(fields, &portal.formats)?;
        self.portals.insert(name.into(), portal);
        Ok(())
    }

    pub async fn execute(&mut self, name: &str, max_rows: u32, describe: bool) -> Result<()> {
        let Portal { stage, formats, is_held } = self.take_portal(name)?;
        let (mut outcome, described) = match stage {
            Stage::Started(outcome) => (outcome, None),
            Stage::Bound { parsed, parameters, described } => {
                let Parsed { text, route, session } = &*parsed;
                let sql = Sql { statement: &Statement::alone(text), route, session };
                (self.start(sql, &parameters).await?, described)
            }
        };
        let types = |fields: &[Field]| -> Vec<_> { fields.iter().map(|field| field.ty).collect() };
        if describe {
            self.put_fields(&outcome.fields, &formats)?;
        } else if described.is_some_and(|old| types(&old) != types(&outcome.fields)) {
            // Drivers know these words, and prepare the statement again.
            return Err(Failure::new("0A000", "cached plan must not change result type"));
        }
        if !formats.fit(outcome.fields.len()) && !outcome.fields.is_empty() {
            return Err(Failure::new(PROTOCOL_VIOLATION, "each result column needs a format"));
        }
        let max_rows = if max_rows == 0 { usize::MAX } else { max_rows as usize };
        self.answer(&mut outcome, &formats, max_rows).await?;
        self.portals
            .insert(name.into(), Portal { stage: Stage::Started(outcome), formats, is_held });
        Ok(())
    }

    pub fn open_cursor(&mut self, name: String, outcome: Outcome, is_binary: bool, is_held: bool) {
        let formats = Formats::all(if is_binary { Format::Binary } else { Format::Text });
        self.portals.insert(name, Portal { stage: Stage::Started(outcome), formats, is_held });
    }

    pub fn cursor(&self, name: &str) -> Result<(&Formats, &Outcome)> {
        match self.portals.get(name) {
            Some(Portal { stage: Stage::Started(outcome), formats, .. }) => Ok((formats, outcome)),
            _ => Err(no_portal(name)),
        }
    }

    /// Sends a cursor's next rows, and gives their number.
    pub async fn fetch(&mut self, name: &str, layout: &Layout<'_>, count: usize) -> Result<usize> {
        let mut portal = self.take_portal(name)?;
        let Stage::Started(outcome) = &mut portal.stage else { return Err(no_portal(name)) };
        let sent = self.send_rows(outcome, layout, count).await?;
        self.portals.insert(name.into(), portal);
        Ok(sent)
    }

    /// Stops each query whose rows were last fetched before `limit`, to free what it holds.
    pub fn abandon_portals(&mut self, limit: Instant) {
        for portal in self.portals.values_mut() {
            if let Stage::Started(Outcome { source, .. }) = &mut portal.stage
                && matches!(source, Source::Engine(running) if running.last_fetch < limit)
            {
                *source = Source::Abandoned;
            }
        }
    }
}
