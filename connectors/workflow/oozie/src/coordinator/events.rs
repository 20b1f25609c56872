//! Finding an action's input and output URIs, and whether the inputs are there.

use super::{Coordinator, Occurrence, Uris};
use crate::dataset::{Dataset, Instances, MAX_INSTANCES};
use crate::time::Time;
use crate::xml::Element;
use crate::{Checked, Files};

#[derive(Debug, PartialEq, Eq)]
pub enum Readiness {
    /// The URIs of each input.
    Ready(Uris),
    /// The first done-flag, folder or partition that is awaited.
    Missing(String),
    /// `coord:latest` or `coord:future` has found too few of this input's instances.
    TooFew(String),
}

impl Coordinator {
    fn dataset(&self, event: &Element) -> &Dataset {
        &self.datasets[event.get("dataset")]
    }

    /// The URIs of events, as if every instance were there.
    pub(super) fn planned(&self, events: &[Element], occurrence: &Occurrence) -> Checked<Uris> {
        let moment = self.moment(occurrence, None);
        let mut all = Uris::new();
        for event in events {
            let (dataset, uris) =
                (self.dataset(event), all.entry(event.get("name").into()).or_default());
            for instances in dataset.instances(event, &moment)? {
                let (candidates, wanted) = candidates(dataset, instances, occurrence);
                let (skipped, last) = wanted.unwrap_or((0, usize::MAX));
                for time in candidates.take(last.saturating_add(1)).skip(skipped) {
                    uris.push(dataset.uri(time, &moment)?);
                }
            }
        }
        Ok(all)
    }

    /// The URIs of the inputs, as if every instance were there.
    pub fn planned_inputs(&self, occurrence: &Occurrence) -> Checked<Uris> {
        self.planned(&self.inputs, occurrence)
    }

    /// What a rerun deletes first.
    pub fn outputs_to_clean(&self, occurrence: &Occurrence) -> Checked<Vec<String>> {
        let cleaned = self.outputs.iter().filter(|event| event.get("nocleanup") != "true");
        let uris = self.planned(&cleaned.cloned().collect::<Vec<_>>(), occurrence)?;
        Ok(uris.into_values().flatten().collect())
    }

    pub async fn readiness(
        &self,
        occurrence: &Occurrence,
        files: &dyn Files,
    ) -> Checked<Readiness> {
        let moment = self.moment(occurrence, None);
        let mut all = Uris::new();
        for event in &self.inputs {
            let (dataset, uris) =
                (self.dataset(event), all.entry(event.get("name").into()).or_default());
            for instances in dataset.instances(event, &moment)? {
                let (candidates, wanted) = candidates(dataset, instances, occurrence);
                let (skipped, last) = wanted.unwrap_or((0, usize::MAX));
                let mut found = 0;
                for time in candidates {
                    let uri = dataset.uri(time, &moment)?;
                    let signal = dataset.signal(&uri);
                    if files.exists(&signal).await.map_err(|e| event.place.fault(e))? {
                        found += 1;
                        uris.extend((found > skipped).then_some(uri));
                    } else if wanted.is_none() {
                        return Ok(Readiness::Missing(signal));
                    }
                    if found > last {
                        break;
                    }
                }
                if wanted.is_some() && found <= last {
                    return Ok(Readiness::TooFew(event.get("name").into()));
                }
            }
        }
        Ok(Readiness::Ready(all))
    }
}

/// The times to look at, in order, and for a search, the first and last find that it wants.
/// Times before the initial instance are left out.
fn candidates<'a>(
    dataset: &'a Dataset,
    instances: Instances,
    occurrence: &Occurrence,
) -> (Box<dyn Iterator<Item = Time> + Send + 'a>, Option<(usize, usize)>) {
    let time = |index| dataset.time(index);
    let finds = |range: std::ops::RangeInclusive<i64>| {
        Some((*range.start() as usize, *range.end() as usize))
    };
    match instances {
        Instances::At(time) => (Box::new(std::iter::once(time)), None),
        Instances::Fixed(range) => {
            (Box::new(range.rev().filter(|index| *index >= 0).map(time)), None)
        }
        Instances::Latest(range) => {
            let newest_first = (0..=dataset.index(occurrence.actual)).rev();
            (Box::new(newest_first.take(MAX_INSTANCES as usize).map(time)), finds(range))
        }
        Instances::Future(range, limit) => {
            let current = dataset.index(occurrence.nominal);
            (Box::new((current.max(0)..=current + limit).map(time)), finds(range))
        }
    }
}
