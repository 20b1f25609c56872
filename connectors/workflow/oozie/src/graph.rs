//! Checks on a workflow's graph. Each takes time in proportion to its edges, and none recurses.

use std::collections::HashMap;

use crate::{Checked, Node, NodeKind};

/// The nodes that can be reached from the first, each before those that follow it.
pub(crate) fn order(nodes: &[Node]) -> Checked<Vec<usize>> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        OnPath,
        Done,
    }
    let mut marks = vec![Mark::New; nodes.len()];
    let (mut path, mut finished) = (vec![(0, nodes[0].next.iter())], Vec::new());
    while let Some((index, following)) = path.last_mut() {
        let index = *index;
        match following.next().map(|next| (*next, marks[*next])) {
            Some((next, Mark::New)) => {
                marks[next] = Mark::OnPath;
                path.push((next, nodes[next].next.iter()));
            }
            Some((next, Mark::OnPath)) => {
                let cycle = path.iter().map(|(index, _)| *index).skip_while(|index| *index != next);
                let names: Vec<_> =
                    cycle.chain([next]).map(|index| nodes[index].name.as_str()).collect();
                return Err(nodes[index]
                    .place
                    .invalid(format!("there is a cycle: {}", names.join(" -> "))));
            }
            Some((_, Mark::Done)) => {}
            None => {
                marks[index] = Mark::Done;
                finished.push(index);
                path.pop();
            }
        }
    }
    finished.reverse();
    Ok(finished)
}

/// Where the paths from a node leave the fork that it is in, if they are not all killed.
#[derive(Clone, Copy, Default)]
struct Exits {
    join: Option<usize>,
    end: Option<usize>,
}

pub(crate) fn check_forks(nodes: &[Node], order: &[usize]) -> Checked<()> {
    let mut exits = vec![Exits::default(); nodes.len()];
    let mut forks_by_join = HashMap::new();
    let name = |index: usize| &nodes[index].name;
    for &index in order.iter().rev() {
        let node = &nodes[index];
        let mut own = Exits::default();
        match node.kind {
            NodeKind::Join => own.join = Some(index),
            NodeKind::End => own.end = Some(index),
            _ => {
                for following in node.next.iter().map(|next| exits[*next]) {
                    if let Some((a, b)) = own.join.zip(following.join).filter(|(a, b)| a != b) {
                        let message = format!(
                            "paths from {} meet at two joins, {} and {}",
                            node.name,
                            name(a),
                            name(b)
                        );
                        return Err(node.place.invalid(message));
                    }
                    own =
                        Exits { join: own.join.or(following.join), end: own.end.or(following.end) };
                }
            }
        }
        if let NodeKind::Fork = node.kind {
            let unmatched =
                |why: String| node.place.invalid(format!("the fork {} {why}", node.name));
            let join = own.join.ok_or_else(|| unmatched("has no join".into()))?;
            if own.end.is_some() {
                return Err(unmatched(format!(
                    "has a path that ends without passing the join {}",
                    name(join)
                )));
            }
            if let Some(other) = forks_by_join.insert(join, index) {
                return Err(unmatched(format!(
                    "shares the join {} with the fork {}",
                    name(join),
                    name(other)
                )));
            }
            own = exits[nodes[join].next[0]];
        }
        exits[index] = own;
    }
    match exits[0].join {
        Some(join) => {
            Err(nodes[join].place.invalid(format!("the join {} has no fork", name(join))))
        }
        None => Ok(()),
    }
}
