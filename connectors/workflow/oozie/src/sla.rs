//! What `<sla:info>` promises.

use serde::{Deserialize, Serialize};

use crate::Checked;
use crate::time::{self, MINUTE, Time};
use crate::xml::Element;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sla {
    pub nominal: Time,
    pub start_by: Option<Time>,
    pub end_by: Time,
    /// In seconds.
    pub longest: Option<i64>,
}

impl Sla {
    /// Reads an element whose expressions have been evaluated.
    pub fn read(info: &Element) -> Checked<Self> {
        let seconds = |element: &Element| match element.text.parse::<u32>() {
            Ok(minutes) => Ok(i64::from(minutes) * MINUTE),
            Err(_) => {
                Err(element.place.invalid(format!("'{}' is not a number of minutes", element.text)))
            }
        };
        let optional = |name| info.child(name).map(seconds).transpose();
        let nominal = info.required("nominal-time")?;
        let nominal = time::parse(&nominal.text).map_err(|e| nominal.place.fault(e))?;
        Ok(Self {
            nominal,
            start_by: optional("should-start")?.map(|delay| nominal + delay),
            end_by: nominal + seconds(info.required("should-end")?)?,
            longest: optional("max-duration")?,
        })
    }
}
