//! All that configures a format: the table's properties and the session's settings.

use std::str::FromStr;
use std::sync::Arc;

use skep_expr::Options;
use skep_model::{Column, Properties, QueryContext, Result, error};

use crate::calendar::Clock;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// The columns that the files were, or will be, written with.
    pub columns: Arc<[Column]>,
    pub context: QueryContext,
    pub options: Options,
    properties: Arc<Properties>,
}

impl Settings {
    pub fn new(
        serde_properties: &Properties,
        table_properties: &Properties,
        columns: &[Column],
        context: &QueryContext,
    ) -> Result<Self> {
        // Hive hands a SerDe both sets as one, and the table's win.
        let mut properties = serde_properties.clone();
        properties.extend(table_properties.clone());
        Ok(Self {
            columns: columns.into(),
            context: context.clone(),
            options: Options::of(context)?,
            properties: Arc::new(properties),
        })
    }

    pub fn property(&self, key: &str) -> Option<&str> {
        self.properties.get(key).map(String::as_str)
    }

    pub fn property_is_true(&self, key: &str) -> bool {
        self.property(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The table's property, or else the session's setting of the same name.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.property(key).or_else(|| self.context.setting(key))
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.get(key).map(|value| value.eq_ignore_ascii_case("true"))
    }

    /// Whether to write old dates as Java's Julian calendar counts them. `key` is Hive's switch.
    pub fn writes_hybrid_calendar(&self, key: &str) -> bool {
        self.flag(key)
            .map_or(self.options.rules.hybrid_calendar_files, |is_proleptic| !is_proleptic)
    }

    /// How to count time in a new file. Hive 2 knows only instants, in its own zone.
    pub fn clock(&self, is_hybrid: bool) -> Clock {
        match self.options.rules.zoned_timestamps {
            true => Clock::zoned(is_hybrid, self.options.zone, true),
            false => Clock::wall(is_hybrid),
        }
    }

    pub fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        let parse = |text: &str| {
            let number = text.trim().parse();
            number.map_err(|_| error!(Invalid, "{key} must be a count, not '{text}'"))
        };
        self.get(key).map(parse).transpose()
    }
}
