//! Starting a bundle's coordinators, and passing commands on to them.

use std::collections::BTreeMap;

use async_trait::async_trait;
use skep_model::{Result, bail};
use skep_oozie::{Application, Bundle, Definition};

use super::{Command, Ledger, Runner, tell};
use crate::clock::Millis;
use crate::job::{Failure, Job, Run, Status};

pub struct BundleRunner {
    ledger: Ledger,
    bundle: Bundle,
    members: BTreeMap<String, Job>,
}

impl BundleRunner {
    pub async fn load(mut ledger: Ledger, application: Application) -> Result<Self> {
        let Definition::Bundle(bundle) = application.definition else {
            bail!(Corrupt, "not a bundle")
        };
        ledger.stirred.extend(ledger.job.members.clone());
        Ok(Self { ledger, bundle, members: BTreeMap::new() })
    }

    /// Starts all of the coordinators, or none.
    async fn start(&mut self) -> Result<()> {
        let (ledger, mut loaded) = (&mut self.ledger, Vec::new());
        for member in &self.bundle.members {
            match ledger
                .scheduler
                .load(&ledger.job.user, member.properties.clone(), &member.place)
                .await
            {
                Ok(application) => loaded.push(application),
                Err(error) => {
                    ledger.log(format_args!("{}: {error}", member.name));
                    ledger.job.state.failure = Some(Failure::new("E1310", error));
                    ledger.enter(Status::Failed);
                    return Ok(());
                }
            }
        }
        for application in loaded {
            let id = ledger.adopt(&application, ledger.job.id.clone())?;
            ledger.stirred.insert(id.clone());
            ledger.job.members.push(id);
        }
        ledger.enter(Status::Running);
        ledger.commit().await
    }
}

#[async_trait]
impl Runner for BundleRunner {
    fn ledger(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    fn children(&self) -> Vec<String> {
        let open = self.members.values().filter(|job| !job.state.status.is_final());
        open.map(|job| job.id.clone()).collect()
    }

    async fn obey(&mut self, command: Command) -> Result<Vec<Run>> {
        let scheduler = self.ledger.scheduler.clone();
        match &command {
            Command::Kill => self.ledger.stirred.extend(self.members.keys().cloned()),
            Command::Start if self.ledger.status() == Status::Prep => self.start().await?,
            Command::Change(change) if change.concurrency.is_none() => {
                for child in self.children() {
                    tell(&scheduler, &child, command.clone()).await?;
                }
            }
            Command::RerunRuns(rerun) if !self.members.is_empty() => {
                let members = self.ledger.job.members.iter().zip(&self.bundle.members);
                let names: BTreeMap<_, _> = (members
                    .flat_map(|(id, member)| [(&member.name, id), (id, id)]))
                .chain(self.members.values().map(|job| (&job.name, &job.id)))
                .collect();
                if let Some(unknown) =
                    rerun.coordinators.iter().find(|name| !names.contains_key(name))
                {
                    bail!(NotFound, "The bundle has no coordinator {unknown}");
                }
                let is_chosen = |id: &&String| {
                    rerun.coordinators.is_empty()
                        || rerun.coordinators.iter().any(|name| names[name] == *id)
                };
                let chosen: Vec<_> =
                    self.ledger.job.members.iter().filter(is_chosen).cloned().collect();
                for child in chosen {
                    tell(&scheduler, &child, command.clone()).await?;
                    self.ledger.stirred.insert(child);
                }
            }
            _ => return Err(self.ledger.refusal()),
        }
        Ok(Vec::new())
    }

    async fn advance(&mut self) -> Result<Option<Millis>> {
        let kick_off = self.bundle.kick_off.unwrap_or_default() * 1000;
        if self.ledger.status() == Status::Prep && kick_off <= self.ledger.now() {
            self.start().await?;
        }
        let stirred = self.ledger.take_stirred().await?;
        self.members.extend(stirred.into_iter().map(|(_, job)| (job.id.clone(), job)));
        let (status, is_done) = (self.ledger.status(), self.children().is_empty());
        let is_settled = status == Status::Suspended || (status.is_final() && is_done);
        if self.ledger.job.state.started.is_some() && !is_settled {
            let parts = self.members.values().map(|job| job.state.status).collect();
            self.ledger.enter(Status::of_parts(&parts, is_done));
        }
        self.ledger.commit().await?;
        Ok((self.ledger.status() == Status::Prep).then_some(kick_off))
    }
}
