use futures::executor::block_on;

use super::{Folder, load};
use crate::action::HiveSession;
use crate::xml::{Element, decode};
use crate::{Application, JobKind};

fn workflow(nodes: &str) -> String {
    format!(
        "<workflow-app name='w' xmlns='uri:oozie:workflow:0.5'>\n<start to='a'/>\n{nodes}\n<end name='end'/></workflow-app>"
    )
}

fn step(name: &str, ok: &str) -> String {
    format!("<action name='{name}'><fs/><ok to='{ok}'/><error to='{ok}'/></action>")
}

fn submit(text: &str, given: &[(&str, &str)]) -> skep_model::Result<Application> {
    load(JobKind::Workflow, &[("/app/workflow.xml", text)], given)
}

#[test]
fn mistakes_have_a_file_and_a_line() {
    let fork = "<fork name='a'><path start='b'/><path start='c'/></fork>";
    let shell = |body| format!("<action name='a'>\n{body}<ok to='end'/><error to='end'/></action>");
    for (nodes, expected) in [
        (format!("{}\n{}", step("a", "b"), step("b", "a")), "4: there is a cycle: a -> b -> a"),
        (step("a", "z"), "3: there is no node named z to go to"),
        (format!("{}\n{0}", step("a", "end")), "4: two nodes are named a"),
        (format!("{fork}{}{}", step("b", "end"), step("c", "end")), "3: the fork a has no join"),
        (
            format!("{fork}{}{}<join name='j' to='end'/>", step("b", "j"), step("c", "end")),
            "3: the fork a has a path that ends without passing the join j",
        ),
        (
            format!("{fork}<join name='b' to='end'/><join name='c' to='end'/>"),
            "3: paths from a meet at two joins, b and c",
        ),
        ("<join name='a' to='end'/>".into(), "3: the join a has no fork"),
        (shell("<shell>\n<exec>${tool}</exec></shell>"), "5: variable tool is not defined"),
        (
            shell("<shell><exec>${wf:nonesuch()}</exec></shell>"),
            "4: the function wf:nonesuch is not supported here",
        ),
        (
            shell("<shell><exec>x</exec><argumnet/></shell>"),
            "4: there can be no <argumnet> within <shell>",
        ),
        (shell("<git/>"), "4: the action <git> is not supported"),
        (shell("<hive/>"), "4: <hive> needs either <script> or <query>"),
        (shell("<shell>"), "4: malformed XML"),
        (shell("<shell><exec>&a;</exec></shell>"), "4: malformed XML: unknown entity"),
        ("<a>".repeat(100_000), "3: XML is nested over 64 deep"),
    ] {
        let message = submit(&workflow(&nodes), &[]).unwrap_err().message;
        assert!(message.starts_with(&format!("/app/workflow.xml:{expected}")), "{message}");
    }
    let entities = "<?xml version='1.0'?>\n<!DOCTYPE a [<!ENTITY b 'c'>]><workflow-app/>";
    let message = submit(entities, &[]).unwrap_err().message;
    assert_eq!(message, "/app/workflow.xml:2: a DOCTYPE declaration is not supported");
}

#[test]
fn a_branch_that_is_not_taken_needs_no_values() {
    let decision = "<decision name='a'><switch><case to='b'>${go}</case><default to='end'/></switch></decision>";
    let text = workflow(
        &(decision.to_owned()
            + &step("b", "end").replace("<fs/>", "<fs><mkdir path='${p}'/></fs>")),
    );
    submit(&text, &[("go", "false")]).unwrap();
    assert!(submit(&text, &[]).unwrap_err().message.contains("variable go is not defined"));
}

#[test]
fn a_script_may_have_other_encodings_in_its_comments() {
    let read = crate::script::decode(b"-- \xb0\xa1\r\n # note\nSELECT 1", "f").unwrap();
    assert!(crate::script::without_beeline_comments(&read).ends_with("\n\nSELECT 1"));
    assert_eq!(crate::script::decode(b"\nSELECT '\xb0\xa1'", "f").unwrap_err().place.line, 2);
}

#[test]
fn long_and_wide_graphs_are_checked_without_recursion() {
    let diamond = |n: usize| {
        let fork = format!("<fork name='f{n}'><path start='l{n}'/><path start='r{n}'/></fork>");
        let sides = ["l", "r"].map(|side| step(&format!("{side}{n}"), &format!("j{n}"))).concat();
        format!("{fork}{sides}<join name='j{n}' to='f{}'/>", n + 1)
    };
    let nodes =
        step("a", "f0") + &(0..5000).map(diamond).collect::<String>() + &step("f5000", "end");
    submit(&workflow(&nodes), &[]).unwrap();
}

#[test]
fn given_properties_beat_defaults_which_beat_parameters() {
    let parameter = |name| {
        format!("<property><name>{name}</name><value>${{base}}/parameter</value></property>")
    };
    let parameters =
        format!("<parameters>{}</parameters>", ["a", "b", "c"].map(parameter).concat());
    let text = workflow(&(parameters + &step("a", "end")));
    let defaults =
        crate::properties::to_xml(&super::properties(&[("a", "default"), ("b", "<default>")]));
    let files = [("/app/workflow.xml", text.as_str()), ("/app/config-default.xml", &defaults)];
    let all = load(JobKind::Workflow, &files, &[("a", "given"), ("base", "/x")])
        .unwrap()
        .source
        .properties;
    assert_eq!([&all["a"], &all["b"], &all["c"]], ["given", "<default>", "/x/parameter"]);
}

#[test]
fn a_file_is_read_in_the_encoding_that_it_was_saved_in() {
    let utf16: Vec<u8> = "\u{feff}<a>é\r\n</a>".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [
        &utf16,
        "\u{feff}<a>é</a>".as_bytes(),
        b"<?xml version='1.0' encoding='ISO-8859-1'?><a>\xe9</a>",
    ] {
        assert_eq!(Element::parse(&decode(bytes, "f").unwrap(), "f").unwrap().text, "é");
    }
    assert_eq!(decode(b"<a>\n\xe9</a>", "f").unwrap_err().place.line, 2);
}

#[test]
fn a_bundle_leads_to_its_coordinators_and_their_workflows() {
    let bundle = "<bundle-app name='b'><coordinator name='on'><app-path>/c</app-path><configuration>\
        <property><name>table</name><value>t_${suffix}</value></property></configuration></coordinator>\
        <coordinator name='off' enabled='false'><app-path>/none</app-path></coordinator></bundle-app>";
    let coordinator = "<coordinator-app name='c-${table}' frequency='60' start='2020-01-01T00:00Z' \
        end='2020-01-02T00:00Z' timezone='UTC'><action><workflow><app-path>/w</app-path></workflow></action></coordinator-app>";
    let calls_itself = workflow(
        "<action name='a'><sub-workflow><app-path>/w</app-path></sub-workflow><ok to='end'/><error to='end'/></action>",
    );
    let files = [
        ("/app/bundle.xml", bundle),
        ("/c/coordinator.xml", coordinator),
        ("/w/workflow.xml", &calls_itself),
    ];
    let bundle = load(JobKind::Bundle, &files, &[("suffix", "1")]).unwrap();
    let found = block_on(bundle.descendants(&Folder(&files), 0)).unwrap();
    assert_eq!(found.iter().map(|job| job.name.as_str()).collect::<Vec<_>>(), ["c-t_1", "w", "w"]);
}

#[test]
fn a_hive_session_comes_from_the_url_and_the_arguments() {
    let body = "<hive2><jdbc-url>jdbc:hive2://h:1/sales;principal=hive/h?a=1#b=2</jdbc-url><param>c=x=y</param>\
        <argument>--verbose</argument><argument>--hiveconf</argument><argument>d=4</argument></hive2>";
    let session = HiveSession::read(&Element::parse(body, "f").unwrap()).unwrap();
    assert_eq!(session.database.as_deref(), Some("sales"));
    assert_eq!(session.settings, super::properties(&[("a", "1"), ("d", "4")]));
    assert_eq!(session.variables, super::properties(&[("b", "2"), ("c", "x=y")]));
}
