//! Which elements and attributes may stand where.
//!
//! This is the union of every version of Oozie's schemas, in any order. So what Oozie takes is
//! taken, and a misspelt name is an error instead of a setting that silently has no effect.

use crate::Checked;
use crate::action::Kind;
use crate::xml::Element;

/// What the actions that Oozie runs in a launcher have in common.
const LAUNCHED: &str =
    "job-tracker resource-manager name-node prepare launcher job-xml* configuration file* archive*";

/// An element's parts: `@` marks an attribute, `!` what is required, and `*` what may repeat.
fn parts(parent: &str, name: &str) -> &'static str {
    match (parent, name) {
        (_, "workflow-app") => {
            "@name! parameters global credentials start! end! decision* fork* join* kill* action* info"
        }
        (_, "global") => "job-tracker resource-manager name-node launcher job-xml* configuration",
        (_, "parameters" | "configuration") => "property*",
        (_, "property") => "name! value description final source*",
        (_, "credentials") => "credential*",
        (_, "credential") => "@name! @type! property*",
        (_, "launcher") => {
            "memory.mb* vcores* java-opts* env* queue* sharelib* view-acl* modify-acl*"
        }
        (_, "start" | "ok" | "error" | "case" | "default") => "@to!",
        (_, "end") => "@name!",
        (_, "kill") => "@name! message",
        (_, "decision") => "@name! switch!",
        (_, "switch") => "case* default!",
        (_, "fork") => "@name! path*!",
        (_, "path") => "@start!",
        (_, "join") => "@name! @to!",
        ("workflow-app", "action") => {
            "@name! @cred @retry-max @retry-interval @retry-policy ok! error! info"
        }
        (_, "hive") => "script query param* argument*",
        (_, "hive2") => "jdbc-url password script query param* argument*",
        (_, "sqoop") => "command arg*",
        (_, "shell") => "exec! argument* env-var* capture-output",
        (_, "java") => "main-class! java-opts java-opt* arg* capture-output",
        (_, "spark") => "master! mode name class jar! spark-opts arg*",
        (_, "pig") => "script! param* argument*",
        (_, "distcp") => "java-opts arg*",
        (_, "map-reduce") => "streaming pipes config-class",
        (_, "streaming") => "mapper reducer record-reader record-reader-mapping* env*",
        (_, "pipes") => "map reduce inputformat partitioner writer program",
        (_, "ssh") => "host! command! args* arg* capture-output",
        (_, "email") => "to! cc bcc subject! body! content_type attachment",
        (_, "sub-workflow") => "app-path! propagate-configuration configuration",
        (_, "fs") => {
            "name-node job-xml* configuration delete* mkdir* move* chmod* touchz* chgrp* setrep*"
        }
        (_, "prepare") => "delete* mkdir*",
        (_, "delete") => "@path! @skip-trash",
        (_, "mkdir" | "touchz") => "@path!",
        (_, "move") => "@source! @target!",
        (_, "chmod") => "@path! @permissions! @dir-files recursive",
        (_, "chgrp") => "@path! @group! @dir-files recursive",
        (_, "setrep") => "@path! @replication-factor!",
        (_, "info") => {
            "app-name nominal-time! should-start should-end! max-duration alert-events alert-contact \
             notification-msg upstream-apps parent-client-id parent-sla-id dev-contact qa-contact \
             se-contact alert-frequency alert-percentage"
        }
        (_, "coordinator-app") => {
            "@name! @frequency! @start! @end! @timezone! parameters controls datasets input-events \
             output-events action!"
        }
        ("coordinator-app", "controls") => "timeout concurrency execution throttle",
        ("coordinator-app", "action") => "workflow! info",
        (_, "datasets") => "include* dataset*",
        (_, "dataset") => {
            "@name! @frequency! @initial-instance! @timezone! uri-template! done-flag"
        }
        (_, "input-events") => "data-in*",
        (_, "output-events") => "data-out*",
        (_, "data-in") => "@name! @dataset! instance* start-instance end-instance",
        (_, "data-out") => "@name! @dataset! @nocleanup instance!",
        (_, "workflow") => "app-path! configuration",
        (_, "bundle-app") => "@name! parameters controls coordinator*!",
        ("bundle-app", "controls") => "kick-off-time",
        (_, "coordinator") => "@name! @critical @enabled app-path! configuration",
        _ => "",
    }
}

/// Checks the shape of a workflow, coordinator, bundle or file of datasets.
pub fn validate(root: &Element) -> Checked<()> {
    check("", root)
}

fn check(parent: &str, element: &Element) -> Checked<()> {
    let name = element.name.as_str();
    let is_launched = parent == "action" && Kind::named(name).is_some_and(Kind::is_launched);
    let shared = if is_launched { LAUNCHED } else { "" };
    let parts = || parts(parent, name).split_whitespace().chain(shared.split_whitespace());
    let bare = |part: &'static str| part.trim_end_matches(['*', '!']);
    for (attribute, _) in &element.attributes {
        if !parts().any(|part| bare(part).strip_prefix('@') == Some(attribute)) {
            return Err(element.place.invalid(format!("<{name}> has no attribute {attribute}")));
        }
    }
    let is_action = (parent, name) == ("workflow-app", "action");
    let mut bodies = 0;
    for child in &element.children {
        let unknown = format!("<{}> within <{name}>", child.name);
        match child.name.as_str() {
            known if parts().any(|part| bare(part) == known) => {}
            kind if is_action && Kind::named(kind).is_some() => bodies += 1,
            kind if is_action => {
                return Err(child.place.unsupported(format!("the action <{kind}>")));
            }
            "input-logic" | "async-dataset" | "and" | "or" => {
                return Err(child.place.unsupported(unknown));
            }
            _ => return Err(child.place.invalid(format!("there can be no {unknown}"))),
        }
        check(name, child)?;
    }
    if is_action && bodies != 1 {
        return Err(element.place.invalid("<action> needs one thing to do, such as <hive>"));
    }
    for part in parts() {
        if let Some(attribute) = bare(part).strip_prefix('@') {
            if part.ends_with('!') && element.attribute(attribute).is_none() {
                return Err(element
                    .place
                    .invalid(format!("<{name}> needs the attribute {attribute}")));
            }
        } else if let Some(second) = element.all(bare(part)).nth(1).filter(|_| !part.contains('*'))
        {
            return Err(second.place.invalid(format!("<{name}> has a second <{}>", second.name)));
        } else if part.ends_with('!') {
            element.required(bare(part))?;
        }
    }
    Ok(())
}
