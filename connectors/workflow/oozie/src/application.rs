//! From a job's properties to its checked definition.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use skep_model::{ErrorKind, Properties, Result, error};

use crate::action::Kind;
use crate::el::{self, Variables};
use crate::xml::{self, Element};
use crate::{Bundle, Checked, Coordinator, Occurrence, Place, Workflow, properties, validate};

/// The property that holds the submitter's name.
pub const USER_NAME: &str = "user.name";

/// The files that a job's user can read.
#[async_trait]
pub trait Files: Send + Sync {
    /// `None` if there is no file, as when the path is a folder's.
    async fn read(&self, path: &str) -> Result<Option<Vec<u8>>>;

    /// Whether there is such a file, folder or partition.
    async fn exists(&self, uri: &str) -> Result<bool>;
}

/// A path in a definition, which if relative starts at that definition's folder.
pub fn resolve_path(definition: &str, path: &str) -> String {
    match definition.rsplit_once('/') {
        Some((folder, _)) if !path.starts_with('/') && !path.contains(":/") => {
            format!("{folder}/{path}")
        }
        _ => path.into(),
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JobKind {
    Workflow,
    Coordinator,
    Bundle,
}

impl JobKind {
    pub const ALL: [Self; 3] = [Self::Workflow, Self::Coordinator, Self::Bundle];

    pub fn name(self) -> &'static str {
        match self {
            Self::Workflow => "workflow",
            Self::Coordinator => "coordinator",
            Self::Bundle => "bundle",
        }
    }

    /// The property that says where the definition is.
    pub fn path_key(self) -> &'static str {
        match self {
            Self::Workflow => "oozie.wf.application.path",
            Self::Coordinator => "oozie.coord.application.path",
            Self::Bundle => "oozie.bundle.application.path",
        }
    }

    pub fn of(properties: &Properties) -> Result<Self> {
        let mut named =
            Self::ALL.into_iter().filter(|kind| properties.contains_key(kind.path_key()));
        match (named.next(), named.next()) {
            (Some(kind), None) => Ok(kind),
            _ => Err(error!(
                Invalid,
                "a job needs exactly one of {}",
                Self::ALL.map(Self::path_key).join(", ")
            )),
        }
    }

    /// Makes a parent's properties into those of its child at `path`.
    pub fn aim(self, properties: &mut Properties, path: &str) {
        properties.retain(|key, _| Self::ALL.iter().all(|kind| kind.path_key() != key));
        properties.insert(self.path_key().into(), path.into());
    }
}

/// All that was read at submission. A job goes on from this, whatever becomes of its files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    pub kind: JobKind,
    /// With the defaults, and with `${name}` replaced.
    pub properties: Properties,
    /// Of the definition's file.
    pub path: String,
    pub text: String,
    /// The path and text of each file of datasets.
    pub included: Vec<(String, String)>,
    /// The settings that every action starts with, from `config-default.xml` or a parent.
    pub defaults: Properties,
}

#[derive(Debug)]
pub enum Definition {
    Workflow(Arc<Workflow>),
    Coordinator(Box<Coordinator>),
    Bundle(Bundle),
}

#[derive(Debug)]
pub struct Application {
    pub name: String,
    pub source: Source,
    pub definition: Definition,
}

async fn read_text(files: &dyn Files, path: &str, named_at: &Place) -> Checked<Option<String>> {
    let bytes = files.read(path).await.map_err(|e| named_at.fault(e))?;
    bytes.map(|bytes| xml::decode(&bytes, path)).transpose()
}

fn parse(text: &str, path: &str, wanted: &str) -> Checked<Element> {
    let root = Element::parse(text, path)?;
    if root.name != wanted {
        return Err(root.place.invalid(format!("expected <{wanted}>, found <{}>", root.name)));
    }
    validate(&root).map(|()| root)
}

/// Checks all that can be told of a definition without its properties, and gives its root.
pub fn validate_file(bytes: &[u8], path: &str) -> Checked<Element> {
    let root = Element::parse(&xml::decode(bytes, path)?, path)?;
    match root.name.as_str() {
        "workflow-app" => validate(&root).and_then(|()| Workflow::read(&root)?.check_forks()),
        "coordinator-app" | "datasets" => {
            validate(&root).and_then(|()| Coordinator::check_expressions(&root))
        }
        "bundle-app" => validate(&root),
        other => {
            Err(root.place.invalid(format!("<{other}> is not a workflow, coordinator or bundle")))
        }
    }?;
    Ok(root)
}

impl Source {
    fn root(&self) -> Checked<Element> {
        parse(&self.text, &self.path, &format!("{}-app", self.kind.name()))
    }

    async fn read(files: &dyn Files, given: &Properties, named_at: &Place) -> Checked<Self> {
        let expand = |properties| properties::expand(properties).map_err(|e| named_at.fault(e));
        let kind = JobKind::of(given).map_err(|e| named_at.fault(e))?;
        let mut path = expand(given)?.remove(kind.path_key()).unwrap_or_default();
        el::expand(&path, &Variables(given))
            .map_err(|e| named_at.fault(e.context(kind.path_key())))?;
        let mut text = read_text(files, &path, named_at).await?;
        if text.is_none() && !path.ends_with(".xml") {
            path = format!("{}/{}.xml", path.trim_end_matches('/'), kind.name());
            text = read_text(files, &path, named_at).await?;
        }
        let text = text.ok_or_else(|| named_at.fault(error!(NotFound, "{path} does not exist")))?;
        let defaults_file = match kind {
            JobKind::Workflow => "config-default.xml",
            JobKind::Coordinator => "coord-config-default.xml",
            JobKind::Bundle => "bundle-config-default.xml",
        };
        let defaults_file = resolve_path(&path, defaults_file);
        let defaults = read_text(files, &defaults_file, named_at).await?;
        let defaults =
            defaults.map(|text| properties::from_xml(&text, &defaults_file)).transpose()?;
        let defaults = defaults.unwrap_or_default();
        let mut properties = defaults.clone();
        properties.extend(given.clone());
        Ok(Self { kind, properties, path, text, included: Vec::new(), defaults })
    }
}

impl Application {
    /// Reads and checks the job that `given` names. `named_at` is blamed for a file that is not there.
    pub async fn load(files: &dyn Files, given: &Properties, named_at: &Place) -> Checked<Self> {
        let mut source = Source::read(files, given, named_at).await?;
        let root = source.root()?;
        properties::apply_parameters(&root, &mut source.properties)?;
        source.properties =
            properties::expand(&source.properties).map_err(|e| named_at.fault(e))?;
        for Element { text, place, .. } in Coordinator::includes(&root, &source.properties)? {
            let path = resolve_path(&source.path, &text);
            let missing = || place.fault(error!(NotFound, "{path} does not exist"));
            let text = read_text(files, &path, &place).await?.ok_or_else(missing)?;
            source.included.push((path, text));
        }
        let application = Self::from_root(source, &root)?;
        if let Definition::Workflow(workflow) = &application.definition {
            let properties = &application.source.properties;
            workflow.check_expressions(Some(properties))?;
            if properties.get("oozie.wf.validate.ForkJoin").is_none_or(|value| value != "false") {
                workflow.check_forks()?;
            }
        }
        Ok(application)
    }

    pub fn restore(source: Source) -> Checked<Self> {
        let root = source.root()?;
        Self::from_root(source, &root)
    }

    fn from_root(source: Source, root: &Element) -> Checked<Self> {
        let (name, definition) = match source.kind {
            JobKind::Workflow => {
                let workflow = Workflow::read(root)?;
                let name = el::expand(&workflow.name, &Variables(&source.properties));
                (name.map_err(|e| root.place.fault(e))?, Definition::Workflow(workflow.into()))
            }
            JobKind::Coordinator => {
                let included =
                    source.included.iter().map(|(path, text)| parse(text, path, "datasets"));
                let included = included.collect::<Checked<Vec<_>>>()?;
                let coordinator = Coordinator::read(root, &included, &source.properties)?;
                (coordinator.name.clone(), Definition::Coordinator(coordinator.into()))
            }
            JobKind::Bundle => {
                let bundle = Bundle::read(root, &source.properties)?;
                (bundle.name.clone(), Definition::Bundle(bundle))
            }
        };
        Ok(Self { name, source, definition })
    }

    /// Gives its actions these settings, where it has no default of its own.
    pub fn inherit(&mut self, mut settings: Properties) {
        settings.append(&mut self.source.defaults);
        self.source.defaults = settings;
    }

    /// An element with those of its expressions evaluated that need only the job's properties.
    pub fn foresee(&self, element: &Element) -> Checked<Element> {
        let scope = Variables(&self.source.properties);
        element.map(&mut |text| Ok(el::expand(text, &scope).unwrap_or_else(|_| text.into())))
    }

    /// The properties of a `<sub-workflow>` whose expressions have been evaluated.
    pub fn child_properties(&self, body: &Element) -> Checked<Properties> {
        let mut all = self.source.properties.clone();
        if body.child("propagate-configuration").is_none() {
            all.retain(|key, _| key == USER_NAME || key == "oozie.libpath");
        }
        all.extend(properties::from_elements(body.within("configuration")));
        JobKind::Workflow
            .aim(&mut all, &resolve_path(&self.source.path, &body.required("app-path")?.text));
        Ok(all)
    }

    /// Every job that this one would start, as far as that can be told at `now`: a bundle's
    /// coordinators, their first workflows, and sub-workflows.
    pub async fn descendants(
        &self,
        files: &dyn Files,
        now: crate::time::Time,
    ) -> Checked<Vec<Self>> {
        let (mut found, mut seen) = (Vec::<Self>::new(), HashSet::new());
        for next in 0.. {
            let Some(parent) = (if next == 0 { Some(self) } else { found.get(next - 1) }) else {
                break;
            };
            let is_workflow = parent.source.kind == JobKind::Workflow;
            for (properties, place) in parent.children(now)? {
                if is_workflow && !seen.insert(properties[JobKind::Workflow.path_key()].clone()) {
                    continue;
                }
                match Self::load(files, &properties, &place).await {
                    Ok(child) => found.push(child),
                    // An earlier action may write a sub-workflow, or work out its path.
                    Err(fault)
                        if is_workflow
                            && fault.place == place
                            && fault.error.kind != ErrorKind::Permission => {}
                    Err(fault) => return Err(fault),
                }
            }
        }
        Ok(found)
    }

    fn children(&self, now: crate::time::Time) -> Checked<Vec<(Properties, Place)>> {
        match &self.definition {
            Definition::Bundle(bundle) => Ok(bundle
                .members
                .iter()
                .map(|member| (member.properties.clone(), member.place.clone()))
                .collect()),
            Definition::Coordinator(coordinator) => {
                let Some(first) = coordinator.schedule.after(None) else { return Ok(Vec::new()) };
                let first = Occurrence { id: String::new(), nominal: first.nominal, actual: now };
                coordinator.sla(&first)?;
                let properties = coordinator
                    .workflow_properties(&first, &coordinator.planned_inputs(&first)?)?;
                Ok(vec![(properties, coordinator.workflow_place()?.clone())])
            }
            Definition::Workflow(workflow) => {
                let calls =
                    workflow.actions().filter(|(_, action)| action.kind == Kind::SubWorkflow);
                let child = |(_, action): (_, &crate::ActionNode)| {
                    Ok((
                        self.child_properties(&self.foresee(&action.body)?)?,
                        action.body.place.clone(),
                    ))
                };
                calls.map(child).collect()
            }
        }
    }
}
