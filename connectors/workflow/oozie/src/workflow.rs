//! `workflow.xml`: a graph of actions.

use std::collections::{HashMap, HashSet};

use skep_model::{Properties, Result, error};

use crate::action::Kind;
use crate::el::{self, Library, Variables};
use crate::xml::Element;
use crate::{Checked, Place, graph};

#[derive(Debug)]
pub struct Workflow {
    /// It may hold expressions.
    pub name: String,
    pub place: Place,
    /// The start node is first.
    pub nodes: Vec<Node>,
    pub global: Option<Element>,
    pub sla: Option<Element>,
    /// The nodes that can be reached, each before those that follow it.
    reachable: Vec<usize>,
}

#[derive(Debug)]
pub struct Node {
    pub name: String,
    pub place: Place,
    pub kind: NodeKind,
    /// Indexes of nodes. An action has `ok` and `error`, and a decision has its default last.
    pub next: Vec<usize>,
}

#[derive(Debug)]
pub enum NodeKind {
    Start,
    End,
    /// With its message.
    Kill(Element),
    /// With its cases.
    Decision(Vec<Element>),
    Fork,
    Join,
    Action(Box<ActionNode>),
}

impl NodeKind {
    /// What Oozie shows as a node's type.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Start => ":START:",
            Self::End => ":END:",
            Self::Kill(_) => ":KILL:",
            Self::Decision(_) => "switch",
            Self::Fork => ":FORK:",
            Self::Join => ":JOIN:",
            Self::Action(action) => action.kind.name(),
        }
    }
}

#[derive(Debug)]
pub struct ActionNode {
    pub kind: Kind,
    /// `<hive>`, `<shell>`...
    pub body: Element,
    pub sla: Option<Element>,
    /// `<action>`, without its children.
    tag: Element,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retry {
    pub most: u32,
    pub minutes: u32,
    pub exponential: bool,
}

impl ActionNode {
    pub fn retry(&self, properties: &Properties) -> Checked<Retry> {
        let tag = self.tag.map(&mut |text| el::expand(text, &Variables(properties)))?;
        let number = |name, default| match tag.get(name) {
            "" => Ok(default),
            text => text
                .parse()
                .map_err(|_| tag.place.invalid(format!("{name} '{text}' is not a number"))),
        };
        let exponential = match tag.get("retry-policy").to_lowercase().as_str() {
            "" | "periodic" => false,
            "exponential" => true,
            _ => return Err(tag.place.invalid("retry-policy is either periodic or exponential")),
        };
        Ok(Retry {
            most: number("retry-max", 0)?,
            minutes: number("retry-interval", 10)?,
            exponential,
        })
    }
}

impl Workflow {
    /// Reads a `<workflow-app>` that has passed [`validate`](crate::validate).
    pub fn read(root: &Element) -> Checked<Self> {
        let is_node = |element: &&Element| {
            matches!(
                element.name.as_str(),
                "end" | "kill" | "decision" | "fork" | "join" | "action"
            )
        };
        let elements: Vec<_> =
            root.all("start").chain(root.children.iter().filter(is_node)).collect();
        let mut indexes = HashMap::new();
        for (index, element) in elements.iter().enumerate().skip(1) {
            let name = element.get("name");
            if name.is_empty() || !name.chars().all(|ch| ch.is_alphanumeric() || "-_".contains(ch))
            {
                return Err(element
                    .place
                    .invalid(format!("'{name}' is not a name of letters, digits, - and _")));
            }
            if indexes.insert(name, index).is_some() {
                return Err(element.place.invalid(format!("two nodes are named {name}")));
            }
        }
        let nodes =
            elements.iter().map(|element| node(element, &indexes)).collect::<Checked<Vec<_>>>()?;
        let workflow = Self {
            name: root.get("name").into(),
            place: root.place.clone(),
            reachable: graph::order(&nodes)?,
            nodes,
            global: root.child("global").cloned(),
            sla: root.child("info").cloned(),
        };
        workflow.check_expressions(None)?;
        Ok(workflow)
    }

    /// Checks that each fork meets at a join of its own.
    pub fn check_forks(&self) -> Checked<()> {
        graph::check_forks(&self.nodes, &self.reachable)
    }

    /// The actions that can be reached.
    pub fn actions(&self) -> impl Iterator<Item = (&Node, &ActionNode)> {
        self.reachable.iter().map(|index| &self.nodes[*index]).filter_map(|node| match &node.kind {
            NodeKind::Action(action) => Some((node, &**action)),
            _ => None,
        })
    }

    /// Given `properties`, it checks that the variables are defined too. Behind a decision they
    /// need not be, since a job may give only those of the branch that it takes.
    pub(crate) fn check_expressions(&self, properties: Option<&Properties>) -> Checked<()> {
        let check = |part: &Element, properties: Option<&Properties>| {
            let mut check = |text: &str| -> Result<String> {
                el::check(text, Library::Workflow, properties).map(|()| String::new())
            };
            part.map(&mut check).map(drop)
        };
        self.global.iter().chain(&self.sla).try_for_each(|part| check(part, properties))?;
        let mut before_decisions = HashSet::from([0]);
        for index in &self.reachable {
            let node = &self.nodes[*index];
            let properties = properties.filter(|_| before_decisions.contains(index));
            if properties.is_some() && !matches!(node.kind, NodeKind::Decision(_)) {
                before_decisions.extend(&node.next);
            }
            match &node.kind {
                NodeKind::Kill(message) => check(message, properties)?,
                NodeKind::Decision(cases) => {
                    cases.iter().try_for_each(|case| check(case, properties))?
                }
                NodeKind::Action(action) => {
                    check(&action.body, properties)?;
                    action.sla.iter().try_for_each(|sla| check(sla, properties))?;
                    properties.map(|properties| action.retry(properties)).transpose()?;
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn node(element: &Element, indexes: &HashMap<&str, usize>) -> Checked<Node> {
    let (kind, transitions) = match element.name.as_str() {
        "start" => (NodeKind::Start, vec![element]),
        "end" => (NodeKind::End, vec![]),
        "kill" => (NodeKind::Kill(element.child("message").cloned().unwrap_or_default()), vec![]),
        "fork" => (NodeKind::Fork, element.children.iter().collect()),
        "join" => (NodeKind::Join, vec![element]),
        "decision" => {
            let switch = element.required("switch")?;
            let transitions = switch.all("case").chain(switch.all("default")).collect();
            (NodeKind::Decision(switch.all("case").cloned().collect()), transitions)
        }
        _ => {
            let body =
                element.children.iter().find_map(|child| Some((Kind::named(&child.name)?, child)));
            let (kind, body) = body.ok_or_else(|| element.place.invalid("<action> is empty"))?;
            let action = ActionNode {
                kind: kind.refined(body)?,
                body: body.clone(),
                sla: element.child("info").cloned(),
                tag: Element { children: Vec::new(), ..element.clone() },
            };
            (
                NodeKind::Action(action.into()),
                vec![element.required("ok")?, element.required("error")?],
            )
        }
    };
    let target = |transition: &Element| {
        let name = transition.attribute("start").unwrap_or(transition.get("to"));
        let unknown =
            || transition.place.fault(error!(Invalid, "there is no node named {name} to go to"));
        indexes.get(name).copied().ok_or_else(unknown)
    };
    Ok(Node {
        name: element.attribute("name").unwrap_or(":start:").into(),
        place: element.place.clone(),
        kind,
        next: transitions.into_iter().map(target).collect::<Checked<_>>()?,
    })
}
