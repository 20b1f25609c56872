//! `-ls`.

use std::cmp::Reverse;

use chrono::{DateTime, Local};
use skep_model::Result;

use super::{Item, Run};
use crate::permissions::mode_text;

/// Columns only ever widen during a listing.
struct Widths {
    owner: usize,
    group: usize,
    size: usize,
}

impl Run<'_> {
    pub(super) async fn list(&mut self, paths: &[String]) -> Result<()> {
        let mut widths = Widths { owner: 0, group: 0, size: 10 };
        let recursive = self.flags.has("-R");
        for item in self.expand(paths).await {
            if !item.is_directory() || self.flags.has("-d") {
                widths.fit(&item);
                self.print_entry(&item, &widths)?;
                continue;
            }
            let mut pending = self.stack_children(&item, &mut widths).await;
            if !(pending.is_empty() || recursive || self.flags.has("-C")) {
                writeln!(self.out, "Found {} items", pending.len())?;
            }
            while let Some(item) = pending.pop() {
                self.print_entry(&item, &widths)?;
                if recursive && item.is_directory() {
                    pending.extend(self.stack_children(&item, &mut widths).await);
                }
            }
        }
        Ok(())
    }

    fn listed_time(&self, item: &Item) -> i64 {
        let status = item.status.as_ref();
        status.map_or(0, |it| if self.flags.has("-u") { it.accessed } else { it.modified })
    }

    /// A directory's children, with the first to print last.
    async fn stack_children(&mut self, directory: &Item, widths: &mut Widths) -> Vec<Item> {
        let mut children = self.children(directory).await;
        let key = |item: &Item| match (self.flags.has("-t"), self.flags.has("-S")) {
            (true, _) => Some(self.listed_time(item)),
            (_, true) => Some(item.size() as i64),
            _ => None,
        };
        // Ties stay in the order of their names, even when the order is reversed.
        match (self.flags.has("-r"), self.flags.has("-t") || self.flags.has("-S")) {
            (true, true) => children.sort_by_key(key),
            (true, false) => children.reverse(),
            (false, _) => children.sort_by_key(|item| Reverse(key(item))),
        }
        children.reverse();
        children.iter().for_each(|child| widths.fit(child));
        children
    }

    fn print_entry(&mut self, item: &Item, widths: &Widths) -> Result<()> {
        if !self.flags.has("-C") {
            let status = item.existing()?;
            let mode = mode_text(status.mode, item.is_directory());
            let copies =
                if item.is_directory() { "-".into() } else { status.replication.to_string() };
            let (owner, group, size) =
                (or_dash(&status.owner), or_dash(&status.group), self.size_text(status.size));
            let time = DateTime::from_timestamp_millis(self.listed_time(item)).unwrap_or_default();
            let time = time.with_timezone(&Local).format("%Y-%m-%d %H:%M");
            let Widths { owner: w1, group: w2, size: w3 } = widths;
            write!(self.out, "{mode} {copies:>3} {owner:<w1$} {group:<w2$} {size:>w3$} {time} ")?;
        }
        Ok(match self.flags.has("-q") {
            true => writeln!(self.out, "{}", item.shown.replace(char::is_control, "?")),
            false => writeln!(self.out, "{}", item.shown),
        }?)
    }
}

impl Widths {
    fn fit(&mut self, item: &Item) {
        if let Some(status) = &item.status {
            self.owner = self.owner.max(status.owner.chars().count());
            self.group = self.group.max(status.group.chars().count());
            self.size = self.size.max(status.size.to_string().len());
        }
    }
}

/// Never empty, so that scripts find the path in the eighth field.
fn or_dash(name: &str) -> &str {
    if name.is_empty() { "-" } else { name }
}
