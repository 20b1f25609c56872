//! `-ls`.

use std::cmp::Reverse;

use chrono::{DateTime, Local};
use skep_model::Result;

use super::{Item, Run};

/// Columns only ever widen during a listing.
struct Widths {
    owner: usize,
    size: usize,
}

impl Run<'_> {
    pub(super) async fn list(&mut self, paths: &[String]) -> Result<()> {
        let home = [".".to_owned()];
        let mut widths = Widths { owner: 0, size: 10 };
        let recursive = self.flags.has("-R");
        for item in self.expand(if paths.is_empty() { &home } else { paths }).await {
            if !item.is_directory() || self.flags.has("-d") {
                widths.fit(&item);
                self.print(&item, &widths)?;
                continue;
            }
            let mut pending = self.stack_children(&item, &mut widths).await;
            if !(pending.is_empty() || recursive || self.flags.has("-C")) {
                writeln!(self.out, "Found {} items", pending.len())?;
            }
            while let Some(item) = pending.pop() {
                self.print(&item, &widths)?;
                if recursive && item.is_directory() {
                    pending.extend(self.stack_children(&item, &mut widths).await);
                }
            }
        }
        Ok(())
    }

    /// A directory's children, with the first to print last.
    async fn stack_children(&mut self, directory: &Item, widths: &mut Widths) -> Vec<Item> {
        let children = self.files.children(directory).await;
        let mut children = self.report(children).unwrap_or_default();
        if self.flags.has("-t") {
            children.sort_by_key(|item| Reverse(item.status.as_ref().map(|s| s.modified)));
        } else if self.flags.has("-S") {
            children.sort_by_key(|item| Reverse(item.size()));
        }
        if !self.flags.has("-r") {
            children.reverse();
        }
        children.iter().for_each(|child| widths.fit(child));
        children
    }

    fn print(&mut self, item: &Item, widths: &Widths) -> Result<()> {
        if let Some(status) = item.status.as_ref().filter(|_| !self.flags.has("-C")) {
            let mode = if item.is_directory() { "drwxr-xr-x   -" } else { "-rw-r--r--   1" };
            let size =
                if self.flags.has("-h") { human(status.size) } else { status.size.to_string() };
            let time = DateTime::from_timestamp_millis(status.modified).unwrap_or_default();
            let time = time.with_timezone(&Local).format("%Y-%m-%d %H:%M");
            let (owner, Widths { owner: w1, size: w2 }) = (owner(item), widths);
            write!(self.out, "{mode} {owner:<w1$} supergroup {size:>w2$} {time} ")?;
        }
        Ok(writeln!(self.out, "{}", item.shown)?)
    }
}

impl Widths {
    fn fit(&mut self, item: &Item) {
        self.owner = self.owner.max(owner(item).chars().count());
        self.size = self.size.max(item.size().to_string().len());
    }
}

/// Never empty, so that scripts find the path in the eighth field.
fn owner(item: &Item) -> &str {
    item.status.as_ref().map(|s| s.owner.as_str()).filter(|s| !s.is_empty()).unwrap_or("-")
}

/// Hadoop's short sizes: `1023`, `1 K`, `1.5 M`.
fn human(size: u64) -> String {
    let units = if size < 1024 { "" } else { "KMGTPE" };
    for (power, unit) in (1..).zip(units.chars()) {
        let scale = 1u128 << (10 * power);
        let tenths = (u128::from(size) * 10 + scale / 2) / scale;
        match u128::from(size) % scale {
            _ if tenths >= 10240 => {}
            0 => return format!("{} {unit}", tenths / 10),
            _ => return format!("{}.{} {unit}", tenths / 10, tenths % 10),
        }
    }
    size.to_string()
}

#[cfg(test)]
mod tests {
    #[test]
    fn short_sizes() {
        let sizes = [0, 1023, 1024, 1025, 1_536_000, (1 << 20) - 1, 3 << 30, u64::MAX];
        let short = ["0", "1023", "1 K", "1.0 K", "1.5 M", "1.0 M", "3 G", "16.0 E"];
        assert_eq!(sizes.map(super::human), short);
    }
}
