use std::fs;

use futures::StreamExt;

use super::*;
use crate::tests::Warehouse;

/// Runs a command, and gives it with what it printed and its exit code, as the script has them.
async fn transcript(warehouse: &Warehouse, line: &str) -> String {
    let local = warehouse.folder.path().join("local");
    let local_uri = format!("file://{}", local.display());
    let args: Vec<_> = line.split(' ').map(|arg| arg.replace("LOCAL", &local_uri)).collect();
    let (mut out, mut err) = (Vec::new(), Vec::new());
    let shell = Shell {
        warehouse: &Direct::new(warehouse.fs.clone(), "ann"),
        local: &LocalFiles,
        directory: &local,
        input: Some(futures::stream::iter([Ok("piped\n".into())]).boxed()),
        out: &mut out,
        err: &mut err,
    };
    let code = shell.run(&args).await;
    let mut text = format!("$ {line}\n");
    for line in String::from_utf8(out).unwrap().lines() {
        // A listing's date and time come just before its path.
        text += &match line.rsplit_once(' ').filter(|_| line.contains("supergroup")) {
            Some((start, path)) => format!("{}TIME {path}\n", &start[..start.len() - 16]),
            None => format!("{line}\n"),
        };
    }
    String::from_utf8(err).unwrap().lines().for_each(|line| text += &format!("! {line}\n"));
    if code != 0 {
        text += &format!("exit {code}\n");
    }
    text.replace(&local_uri, "LOCAL")
}

#[tokio::test]
async fn commands_answer_as_hadoops_do() {
    let warehouse = Warehouse::new().await;
    let local = warehouse.folder.path().join("local");
    fs::create_dir_all(local.join("d/sub")).unwrap();
    for (name, text) in [("a.txt", "one\n"), ("d/x", "x\n"), ("d/sub/y", "y\n")] {
        fs::write(local.join(name), text).unwrap();
    }
    fs::write(local.join("big"), vec![0; 1_536_000]).unwrap();

    for expected in include_str!("script.txt").split("$ ").skip(1) {
        let line = expected.lines().next().unwrap();
        assert_eq!(transcript(&warehouse, line).await, format!("$ {expected}"));
    }
}

#[tokio::test]
async fn the_statement_gives_lines_and_spares_the_data_folder() {
    let warehouse = Warehouse::new().await;
    let run = async |line: &str| {
        let folder = warehouse.folder.path().to_str().unwrap();
        let args: Vec<_> = line.split(' ').map(|arg| arg.replace('~', folder)).collect();
        run_statement(&warehouse.fs, "ann", &args).await
    };
    fs::write(warehouse.folder.path().join("a"), "1\n2\n").unwrap();
    run("-put ~/a /a").await.unwrap();
    assert_eq!(run("-cat /a").await.unwrap(), ["1", "2"]);
    for line in ["-put ~/data/metastore.db /m", "-get -f /a ~/data/metastore.db"] {
        let error = run(line).await.unwrap_err();
        assert!(error.message.contains("inside Skep's data folder"), "{error}");
    }
}
