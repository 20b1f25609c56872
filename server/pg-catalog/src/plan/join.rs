//! Joins, as nested loops that find their matches in hash indexes.
//!
//! An index on a source that reads no other row is built once for the statement. So it serves
//! both a join and each run of a correlated subquery.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::rc::Rc;

use skep_model::Result;

use super::Slots;
use crate::run::{Eval, Record, Row, Run, once};
use crate::value::Value;

#[derive(Clone)]
pub struct Source {
    pub slots: Vec<usize>,
    /// The slots of other sources that its rows depend on.
    pub reads: Slots,
    /// A row for each of `slots`, over and over.
    pub rows: Eval<Rc<[Row]>>,
}

#[derive(Clone)]
pub struct Condition {
    pub test: Eval,
    pub reads: Slots,
    /// Those of an equality.
    pub sides: Option<[Side; 2]>,
}

#[derive(Clone)]
pub struct Side {
    pub value: Eval,
    pub reads: Slots,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Inner,
    Left,
    /// Only the rows that [`Kind::Left`] would pad.
    Unmatched,
}

struct Member {
    kind: Kind,
    source: Source,
    on: Vec<Condition>,
}

/// Sources that may be joined in any order in which each has what it reads.
#[derive(Default)]
pub struct Joins {
    members: Vec<Member>,
    /// Those of WHERE and of inner joins, which mean the same wherever they are tested.
    filters: Vec<Condition>,
}

type Index = HashMap<Record, Vec<usize>>;

/// One loop of the nest.
struct Step {
    kind: Kind,
    source: Source,
    /// The places of the source's rows by key, and the key to look up.
    lookup: Option<(Eval<Rc<Index>>, Vec<Eval>)>,
    on: Vec<Eval>,
    /// Tested after the padding of an outer join.
    filters: Vec<Eval>,
}

impl Condition {
    /// The side that `source` can be indexed by, and the side to look up once `pending` is all
    /// that is left to join.
    fn as_key(&self, source: &Source, pending: &Slots) -> Option<(&Side, &Side)> {
        let [left, right] = self.sides.as_ref().filter(|_| source.reads.is_empty())?;
        [(left, right), (right, left)].into_iter().find(|(key, sought)| {
            let is_own =
                !key.reads.is_empty() && key.reads.iter().all(|slot| source.slots.contains(slot));
            is_own && sought.reads.is_disjoint(pending)
        })
    }
}

impl Joins {
    pub fn of(source: Source) -> Self {
        Self::default().outer(Kind::Inner, source, Vec::new())
    }

    pub fn inner(mut self, other: Self, on: Vec<Condition>) -> Self {
        self.members.extend(other.members);
        self.filters.extend(other.filters.into_iter().chain(on));
        self
    }

    pub fn outer(mut self, kind: Kind, source: Source, on: Vec<Condition>) -> Self {
        self.members.push(Member { kind, source, on });
        self
    }

    pub fn full(left: Source, right: Source, on: Vec<Condition>) -> Self {
        let kept =
            Self::of(left.clone()).outer(Kind::Left, right.clone(), on.clone()).into_source();
        let rest = Self::of(right).outer(Kind::Unmatched, left, on).into_source().rows;
        let rows: Eval<Rc<[Row]>> =
            Rc::new(move |run| Ok([(kept.rows)(run)?, rest(run)?].concat().into()));
        Self::of(Source { rows, slots: kept.slots, reads: kept.reads })
    }

    pub fn into_source(mut self) -> Source {
        let mut pending: Slots =
            self.members.iter().flat_map(|it| &it.source.slots).copied().collect();
        let conditions = self.members.iter().flat_map(|member| &member.on).chain(&self.filters);
        let reads =
            conditions.map(|it| &it.reads).chain(self.members.iter().map(|it| &it.source.reads));
        let reads: Slots = reads.flat_map(|reads| reads - &pending).collect();
        let slots: Vec<_> = pending.iter().copied().collect();
        let mut steps = Vec::new();
        while !self.members.is_empty() {
            let worth =
                |index: &usize| (self.worth(&self.members[*index], &pending), Reverse(*index));
            let next = (0..self.members.len()).max_by_key(worth).expect("one is left");
            steps.push(self.step(next, &mut pending, steps.is_empty()));
        }
        let all = slots.clone();
        let rows: Eval<Rc<[Row]>> = Rc::new(move |run| {
            let mut joined = Vec::new();
            descend(run, &steps, &all, &mut joined).map(|()| joined.into())
        });
        Source { slots, rows: if reads.is_empty() { once(rows) } else { rows }, reads }
    }

    /// How good it is to join a member next: best if it cannot multiply the rows by all of its own.
    fn worth(&self, member: &Member, pending: &Slots) -> Option<u8> {
        let own = |slot| member.source.slots.contains(slot);
        let mut reads = member.on.iter().flat_map(|it| &it.reads).chain(&member.source.reads);
        if !reads.all(|slot| own(slot) || !pending.contains(slot)) {
            return None;
        }
        let keys = self.filters.iter().filter_map(|it| it.as_key(&member.source, pending));
        Some(match keys.map(|(_, sought)| !sought.reads.is_empty()).max() {
            _ if member.kind != Kind::Inner => 2,
            Some(true) => 3,
            Some(false) => 1,
            None => 0,
        })
    }

    fn step(&mut self, index: usize, pending: &mut Slots, is_first: bool) -> Step {
        let (Member { kind, source, mut on }, before) =
            (self.members.remove(index), pending.clone());
        pending.retain(|slot| !source.slots.contains(slot));
        let mut filters: Vec<_> =
            self.filters.extract_if(.., |it| it.reads.is_disjoint(pending)).collect();
        if kind == Kind::Inner {
            on.append(&mut filters);
        }
        let (mut keys, mut sought, mut tests) = (Vec::new(), Vec::new(), Vec::new());
        for condition in on {
            // An index is no use to a loop that runs once.
            match condition
                .as_key(&source, &before)
                .filter(|(_, it)| !is_first || !it.reads.is_empty())
            {
                Some((key, value)) => {
                    keys.push(key.value.clone());
                    sought.push(value.value.clone());
                }
                None => tests.push(condition.test),
            }
        }
        let lookup = (!keys.is_empty()).then(|| (index_of(source.clone(), keys), sought));
        Step {
            kind,
            source,
            lookup,
            on: tests,
            filters: filters.into_iter().map(|it| it.test).collect(),
        }
    }
}

fn index_of(source: Source, keys: Vec<Eval>) -> Eval<Rc<Index>> {
    once(Rc::new(move |run| {
        let mut index = Index::new();
        for (place, row) in (source.rows)(run)?.chunks(source.slots.len()).enumerate() {
            run.load(&source.slots, row)?;
            let key = run.record(&keys)?;
            if !key.iter().any(Value::is_null) {
                index.entry(key).or_default().push(place);
            }
        }
        Ok(Rc::new(index))
    }))
}

fn all_hold(run: &mut Run, tests: &[Eval]) -> Result<bool> {
    for test in tests {
        if !test(run)?.is_true() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Runs the loops, and adds the rows of `slots` to `joined` each time it gets through them all.
fn descend(run: &mut Run, steps: &[Step], slots: &[usize], joined: &mut Vec<Row>) -> Result<()> {
    let [step, inner @ ..] = steps else {
        joined.extend(slots.iter().map(|slot| run.slots[*slot].clone()));
        // They are copied again by whatever reads them.
        return run.spend(2 * (slots.len() + 1) * size_of::<Row>());
    };
    let (own, rows) = (&step.source.slots, (step.source.rows)(run)?);
    let mut is_matched = false;
    let mut visit = |run: &mut Run, place: usize| -> Result<()> {
        run.load(own, &rows[place * own.len()..])?;
        if all_hold(run, &step.on)? {
            is_matched = true;
            if step.kind != Kind::Unmatched && all_hold(run, &step.filters)? {
                descend(run, inner, slots, joined)?;
            }
        }
        Ok(())
    };
    match step.lookup.as_ref().filter(|_| !rows.is_empty()) {
        Some((index, sought)) => {
            let (index, key) = (index(run)?, run.values(sought)?);
            index.get(&key[..]).into_iter().flatten().try_for_each(|place| visit(run, *place))?;
        }
        None => (0..rows.len() / own.len()).try_for_each(|place| visit(run, place))?,
    }
    if !is_matched && step.kind != Kind::Inner {
        own.iter().for_each(|slot| run.slots[*slot] = Row::Missing);
        if all_hold(run, &step.filters)? {
            descend(run, inner, slots, joined)?;
        }
    }
    Ok(())
}
