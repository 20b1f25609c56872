//! `coordinator.xml`: a schedule, the data that each action waits for, and its workflow.

mod events;
mod functions;

use std::collections::BTreeMap;

pub use events::Readiness;
pub(crate) use functions::{Moment, expand_twice};
use skep_model::{Properties, error};

use crate::dataset::Dataset;
use crate::el::{self, Library};
use crate::schedule::period;
use crate::time::{self, MINUTE, Time};
use crate::xml::Element;
use crate::{Checked, Frequency, JobKind, Schedule, Sla, properties};

/// The URIs of each event, by its name.
type Uris = BTreeMap<String, Vec<String>>;

/// Which of the ready actions go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Fifo,
    Lifo,
    /// An action is skipped once the next is due.
    LastOnly,
    /// An action is skipped once it is late.
    None,
}

impl Order {
    pub fn name(self) -> &'static str {
        match self {
            Self::Fifo => "FIFO",
            Self::Lifo => "LIFO",
            Self::LastOnly => "LAST_ONLY",
            Self::None => "NONE",
        }
    }
}

#[derive(Debug)]
pub struct Coordinator {
    pub name: String,
    pub schedule: Schedule,
    /// How many seconds an action waits for its data. `None` is for ever.
    pub timeout: Option<i64>,
    /// How many actions may run at once.
    pub concurrency: usize,
    /// How many may wait for data at once.
    pub throttle: usize,
    pub order: Order,
    properties: Properties,
    datasets: BTreeMap<String, Dataset>,
    inputs: Vec<Element>,
    outputs: Vec<Element>,
    action: Element,
}

/// One action of a coordinator, as expressions see it.
#[derive(Clone, Debug, Default)]
pub struct Occurrence {
    pub id: String,
    pub nominal: Time,
    /// When the action was made.
    pub actual: Time,
}

impl Coordinator {
    /// The files that `<include>` names.
    pub(crate) fn includes(root: &Element, properties: &Properties) -> Checked<Vec<Element>> {
        let includes = root.within("datasets").iter().filter(|child| child.name == "include");
        includes.map(|include| include.map(&mut |text| Ok(period(text, properties)?.0))).collect()
    }

    /// Checks the expressions of a coordinator or a file of datasets, without their variables.
    pub fn check_expressions(root: &Element) -> Checked<()> {
        let mut check =
            |text: &str| el::check(text, Library::Coordinator, None).map(|()| text.into());
        let mut checked = root.clone();
        checked.children.retain(|child| child.name != "parameters");
        checked.map(&mut check).map(drop)
    }

    pub(crate) fn read(
        root: &Element,
        included: &[Element],
        properties: &Properties,
    ) -> Checked<Self> {
        Self::check_expressions(root)?;
        let setting = |text: &str| period(text, properties).map(|(text, ..)| text);
        let events = |name: &str| {
            let mut events = root.within(name).to_vec();
            for Element { attributes, place, .. } in &mut events {
                for (_, value) in attributes {
                    *value = setting(value).map_err(|e| place.fault(e))?;
                }
            }
            Checked::Ok(events)
        };
        let (inputs, outputs) = (events("input-events")?, events("output-events")?);

        // A shared file defines datasets whose variables only some coordinators give.
        let defined =
            included.iter().flat_map(|file| &file.children).chain(root.within("datasets"));
        let defined: BTreeMap<_, _> = defined
            .map(|dataset| (setting(dataset.get("name")).unwrap_or_default(), dataset))
            .collect();
        let mut datasets = BTreeMap::new();
        for event in inputs.iter().chain(&outputs) {
            let name = event.get("dataset");
            let unknown = || event.place.invalid(format!("there is no dataset {name}"));
            let dataset =
                defined.get(name).filter(|found| found.name == "dataset").ok_or_else(unknown)?;
            datasets.insert(name.into(), Dataset::read(dataset, properties)?);
        }

        let schedule = || {
            let (start, offset) = time::parse_with_offset(&setting(root.get("start"))?)?;
            let end = time::parse(&setting(root.get("end"))?)?;
            let frequency = Frequency::parse(root.get("frequency"), properties)?;
            let zone = time::zone(&setting(root.get("timezone"))?)?;
            match start < end {
                true => Ok(Schedule { frequency, start, end, zone, offset }),
                false => Err(error!(Invalid, "the coordinator's start is not before its end")),
            }
        };
        let control =
            |name| root.child("controls")?.child(name).filter(|found| !found.text.is_empty());
        let number = |name, default: i64| {
            let Some(element) = control(name) else { return Ok(default) };
            let (text, unit, _) =
                period(&element.text, properties).map_err(|e| element.place.fault(e))?;
            match text.parse::<i32>() {
                Ok(count) => Ok(i64::from(count) * unit.seconds() / MINUTE),
                Err(_) => {
                    Err(element.place.invalid(format!("the {name} '{text}' is not a number")))
                }
            }
        };
        let limit = |count: i64| if count > 0 { count as usize } else { usize::MAX };
        let order = |element: &Element| {
            let name = setting(&element.text).map_err(|e| element.place.fault(e))?;
            let mut orders = [Order::Fifo, Order::Lifo, Order::LastOnly, Order::None].into_iter();
            (orders.find(|order| order.name().eq_ignore_ascii_case(&name))).ok_or_else(|| {
                element.place.invalid(format!("'{name}' is not FIFO, LIFO, LAST_ONLY or NONE"))
            })
        };
        Ok(Self {
            name: setting(root.get("name")).map_err(|e| root.place.fault(e))?,
            schedule: schedule().map_err(|e| root.place.fault(e))?,
            timeout: Some(number("timeout", 120)? * MINUTE).filter(|seconds| *seconds >= 0),
            concurrency: limit(number("concurrency", 1)?),
            throttle: limit(number("throttle", 12)?),
            order: control("execution").map_or(Ok(Order::Fifo), order)?,
            properties: properties.clone(),
            datasets,
            inputs,
            outputs,
            action: root.required("action")?.clone(),
        })
    }

    fn moment<'a>(&'a self, occurrence: &'a Occurrence, data: Option<[&'a Uris; 2]>) -> Moment<'a> {
        Moment { coordinator: self, properties: &self.properties, occurrence, data }
    }

    /// The `<workflow>` of an action whose inputs are these, with its expressions evaluated.
    pub(crate) fn workflow(&self, occurrence: &Occurrence, inputs: &Uris) -> Checked<Element> {
        let outputs = self.planned(&self.outputs, occurrence)?;
        let moment = self.moment(occurrence, Some([inputs, &outputs]));
        self.action.required("workflow")?.map(&mut |text| expand_twice(text, &moment))
    }

    /// The properties with which an action's workflow is submitted.
    pub fn workflow_properties(
        &self,
        occurrence: &Occurrence,
        inputs: &Uris,
    ) -> Checked<Properties> {
        let workflow = self.workflow(occurrence, inputs)?;
        let mut all = self.properties.clone();
        all.extend(properties::from_elements(workflow.within("configuration")));
        JobKind::Workflow.aim(&mut all, &workflow.required("app-path")?.text);
        Ok(all)
    }

    pub fn sla(&self, occurrence: &Occurrence) -> Checked<Option<Sla>> {
        let moment = self.moment(occurrence, None);
        let read = |info: &Element| Sla::read(&info.map(&mut |text| expand_twice(text, &moment))?);
        self.action.child("info").map(read).transpose()
    }

    /// Where the workflow is named.
    pub fn workflow_place(&self) -> Checked<&crate::Place> {
        Ok(&self.action.required("workflow")?.required("app-path")?.place)
    }
}
