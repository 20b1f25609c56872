//! `-put`, `-get`, `-cp` and `-mv`: commands with sources and a destination.

use skep_model::{Result, bail};

use super::commands::Action;
use super::{Item, Run, missing};

impl Run<'_> {
    pub(super) async fn transfer(&mut self, action: Action, paths: &[String]) -> Result<()> {
        let (sources, destination) = match paths {
            [sources @ .., last] if !sources.is_empty() => (sources, last.as_str()),
            _ => (paths, "."),
        };
        let destination = self.destination(action, destination).await?;
        if action == Action::Put && sources == ["-"] {
            return self.put_input(&destination).await;
        }
        let sources = match action {
            Action::Put => self.local_sources(sources).await,
            _ => self.expand(sources).await,
        };
        match (sources.len(), &destination.status) {
            (0, _) => {}
            _ if destination.is_directory() => {}
            (1, None) => self.files.check_parent(&destination).await?,
            (1, Some(_)) if self.flags.has("-f") => {}
            (1, Some(_)) => return Err(destination.fault("File exists")),
            (_, None) => return Err(missing(&destination.shown)),
            (_, Some(_)) => return Err(destination.fault("Is not a directory")),
        }

        // Each source comes with its target, or with the directory that its target is in.
        let is_parent = destination.is_directory();
        let mut pending: Vec<_> = sources
            .into_iter()
            .rev()
            .map(|source| (source, destination.clone(), is_parent))
            .collect();
        while let Some((source, place, is_parent)) = pending.pop() {
            let step = async {
                let target = match is_parent {
                    true => self.files.child(&place, source.location.name()).await?,
                    false => place,
                };
                let children = self.transfer_one(action, &source, &target).await?;
                pending
                    .extend(children.into_iter().rev().map(|child| (child, target.clone(), true)));
                Ok(())
            };
            let result = step.await;
            self.report(result);
        }
        Ok(())
    }

    async fn destination(&mut self, action: Action, text: &str) -> Result<Item> {
        if action == Action::Get {
            return self.files.local_item(text).await;
        }
        if text == "." {
            self.files.warehouse.mkdir(&self.files.warehouse.locate(text).await?).await?;
        }
        let mut matches = self.files.glob(text).await?;
        match matches.pop() {
            None => self.files.item(text).await,
            Some(only) if matches.is_empty() => Ok(only),
            Some(_) => bail!(Invalid, "`{text}': Too many matches"),
        }
    }

    async fn local_sources(&mut self, paths: &[String]) -> Vec<Item> {
        let mut sources = Vec::new();
        for path in paths {
            let source = self.files.local_item(path).await.and_then(|item| match item.status {
                Some(_) => Ok(item),
                None => Err(missing(path)),
            });
            sources.extend(self.report(source));
        }
        sources
    }

    async fn put_input(&mut self, target: &Item) -> Result<()> {
        let Some(input) = self.input.take() else { bail!(Invalid, "there is no standard input") };
        self.check_writable(target)?;
        self.files.check_parent(target).await?;
        self.files.at(&target.location).write(&target.location, self.flags.has("-f"), input).await
    }

    fn check_writable(&self, target: &Item) -> Result<()> {
        match target.status {
            Some(_) if target.is_directory() => Err(target.fault("Is a directory")),
            Some(_) if !self.flags.has("-f") => Err(target.fault("File exists")),
            _ => Ok(()),
        }
    }

    /// Gives what is still to be copied into the target, if it is a directory.
    async fn transfer_one(
        &mut self,
        action: Action,
        source: &Item,
        target: &Item,
    ) -> Result<Vec<Item>> {
        let (from, to) = (&source.location, &target.location);
        if from.contains(to) && (from != to || action != Action::Move) {
            let fault = if from == to { "are identical" } else { "is a subdirectory of itself" };
            bail!(Invalid, "`{}' to `{}': {fault}", source.shown, target.shown);
        }
        let (reader, writer) = (self.files.at(from), self.files.at(to));
        if action == Action::Move {
            if from.is_outside() != to.is_outside() {
                return Err(source.fault("Does not match target filesystem"));
            }
            if target.status.is_some() {
                return Err(target.fault("File exists"));
            }
            writer.rename(from, to).await?;
        } else if source.is_directory() {
            match target.status {
                None => writer.mkdir(to).await?,
                Some(_) if target.is_directory() => {}
                Some(_) => return Err(target.fault("Is not a directory")),
            }
            return self.files.children(source).await;
        } else {
            self.check_writable(target)?;
            writer.write(to, self.flags.has("-f"), reader.read(from).await?).await?;
        }
        Ok(Vec::new())
    }
}
