//! `bundle.xml`: coordinators that are started and stopped together.

use std::collections::HashSet;

use skep_model::Properties;

use crate::el::{self, Variables};
use crate::time::{self, Time};
use crate::xml::Element;
use crate::{Checked, JobKind, Place, properties};

#[derive(Debug)]
pub struct Bundle {
    pub name: String,
    pub kick_off: Option<Time>,
    /// Those that are enabled.
    pub members: Vec<Member>,
}

#[derive(Debug)]
pub struct Member {
    pub name: String,
    pub place: Place,
    /// What its coordinator is submitted with.
    pub properties: Properties,
}

impl Bundle {
    pub(crate) fn read(root: &Element, given: &Properties) -> Checked<Self> {
        let mut expand = |text: &str| el::expand(text, &Variables(given));
        let (mut members, mut names) = (Vec::new(), HashSet::new());
        for element in root.all("coordinator") {
            let attribute = |name| expand(element.get(name)).map_err(|e| element.place.fault(e));
            let (name, enabled) = (attribute("name")?, attribute("enabled")?);
            if !names.insert(name.clone()) {
                return Err(element.place.invalid(format!("two coordinators are named {name}")));
            }
            if enabled.is_empty() || enabled.eq_ignore_ascii_case("true") {
                // A value may refer to the coordinator's other properties, or be for it to evaluate.
                let mut lenient = |text: &str| Ok(expand(text).unwrap_or_else(|_| text.into()));
                let own = element.map(&mut lenient)?;
                let path = element.required("app-path")?.map(&mut expand)?;
                let mut properties = given.clone();
                properties.extend(properties::from_elements(own.within("configuration")));
                JobKind::Coordinator.aim(&mut properties, &path.text);
                members.push(Member { name, place: path.place, properties });
            }
        }
        let kick_off = root.within("controls").first().map(|element| {
            expand(&element.text)
                .and_then(|text| time::parse(&text))
                .map_err(|e| element.place.fault(e))
        });
        let name = expand(root.get("name")).map_err(|e| root.place.fault(e))?;
        Ok(Self { name, kick_off: kick_off.transpose()?, members })
    }
}
