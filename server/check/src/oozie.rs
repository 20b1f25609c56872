//! Oozie's definitions by themselves, and jobs as their properties would submit them.

use futures::executor::block_on;
use skep_model::{ErrorKind, Properties};
use skep_oozie::action::{HiveSession, Kind, sqoop_arguments};
use skep_oozie::xml::{self, Element};
use skep_oozie::{
    ActionNode, Application, Checked, JobKind, Node, Place, USER_NAME, Workflow, properties,
};

use crate::estate::Deployed;
use crate::hiveql::with_stand_in;
use crate::sqoop::STAND_IN;
use crate::{Checker, Verdict};

/// Near enough to tell what kind of file it is.
fn text_of(bytes: &[u8]) -> String {
    xml::decode(bytes, "").unwrap_or_else(|_| String::from_utf8_lossy(bytes).into())
}

impl Checker<'_> {
    /// Other XML is passed over.
    pub(crate) fn definition(&mut self, file: &str) {
        let Ok(bytes) = self.estate.bytes(file) else { return };
        let text = text_of(&bytes);
        if !["<workflow-app", "<coordinator-app", "<bundle-app", "<datasets"]
            .iter()
            .any(|tag| text.contains(tag))
        {
            return;
        }
        self.note_name_nodes(&text, &Place::file(file).at(1));
        if let Err(fault) = self.read_definition(&bytes, file) {
            self.report.fault(Verdict::Fails, fault);
        }
    }

    fn read_definition(&mut self, bytes: &[u8], file: &str) -> Checked<()> {
        let root = Element::parse(&xml::decode(bytes, file)?, file)?;
        self.report.add(&root.place, Verdict::Runs, &root.name);
        if root.name != "workflow-app" {
            return skep_oozie::validate_file(bytes, file).map(drop);
        }
        skep_oozie::validate(&root)?;
        let workflow = Workflow::read(&root)?;
        if let Err(fault) = workflow.check_forks() {
            let error = fault
                .error
                .with_hint("the job needs oozie.wf.validate.ForkJoin=false, as in Oozie");
            self.report.fault(Verdict::Needs, fault.place.fault(error));
        }
        for (node, action) in workflow.actions() {
            if let Err(fault) = self.action(node, action) {
                self.report.fault(Verdict::Fails, fault);
            }
        }
        Ok(())
    }

    fn action(&mut self, node: &Node, ActionNode { kind, body, .. }: &ActionNode) -> Checked<()> {
        let what = format!("action {}", node.name);
        match self.setup.workflow.supports(*kind) {
            Ok(()) => self.report.add(&node.place, Verdict::Runs, what),
            Err(error) => self.report.add(&node.place, Verdict::Needs, error.context(what)),
        }
        let settings = properties::from_elements(body.within("configuration"));
        match kind {
            Kind::Sqoop => {
                let known = body.map(&mut |text| Ok(with_stand_in(text, STAND_IN)))?;
                self.sqoop(&sqoop_arguments(&known, &settings)?, &body.place);
            }
            Kind::Hive | Kind::Hive2 => {
                if let Some(query) = body.child("query") {
                    self.hiveql(&query.text, &query.place);
                }
                let mut known = body.clone();
                known.children.retain(|child| child.name != "param" || child.text.contains('='));
                if !known.all("argument").any(|argument| argument.text.starts_with("${")) {
                    let session = HiveSession::read(&known)?;
                    let given =
                        settings.iter().filter(|(key, _)| skep_engine::is_known_setting(key));
                    for (key, value) in
                        given.chain(&session.settings).filter(|(_, value)| !value.contains("${"))
                    {
                        skep_engine::check_setting(key, value)
                            .map_err(|error| body.place.fault(error))?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Other properties files are passed over.
    pub(crate) fn job(&mut self, file: &str) {
        let Ok(bytes) = self.estate.bytes(file) else { return };
        let (text, place) = (text_of(&bytes), Place::file(file));
        let names_job = |line: &str| {
            JobKind::ALL
                .iter()
                .any(|kind| line.trim_start_matches([' ', '\t']).starts_with(kind.path_key()))
        };
        let Some(line) = text.lines().position(names_job) else { return };
        self.note_name_nodes(&text, &place.at(1));
        let (place, deployed) = (
            place.at(line as u32 + 1),
            Deployed { estate: self.estate, near: file, found: <_>::default() },
        );
        let submit = async |mut given: Properties| {
            given.entry(USER_NAME.into()).or_insert("user".into());
            Application::load(&deployed, &given, &place).await?.descendants(&deployed, 0).await
        };
        match properties::read(&bytes, file).and_then(|given| block_on(submit(given))) {
            Ok(_) => self.report.add(&place, Verdict::Runs, "job"),
            // A value may come from the command line, and a file from elsewhere.
            Err(fault) => {
                let verdict = if fault.error.kind == ErrorKind::NotFound {
                    Verdict::Needs
                } else {
                    Verdict::Fails
                };
                match deployed.in_estate(fault) {
                    fault if fault.place.file == place.file => self.report.fault(verdict, fault),
                    fault => self.report.add(&place, verdict, skep_model::Error::from(fault)),
                }
            }
        }
    }
}
