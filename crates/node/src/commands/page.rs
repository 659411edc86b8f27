//! `tabswarm page`: the volunteer's page as plain files, for somebody other than the organiser to host.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{Shared, http, link, release};

/// The policy goes after this, and so before anything that the page loads.
const FIRST_TAG: &str = r#"<meta charset="utf-8" />"#;

#[derive(clap::Args)]
pub struct Args {
    /// The folder to write, which must be new or empty
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// A node that the page may talk to, as in https://study.example.org. It may be repeated
    #[arg(long, value_name = "URL", required = true, value_parser = link::origin_url)]
    node: Vec<String>,
    /// A relay that the page may talk to, as a study names it. It may be repeated
    #[arg(long, value_name = "ADDRESS")]
    relay: Vec<protocol::relays::Address>,
}

pub fn run(args: Args, shared: &Shared) -> Result<()> {
    let out = args.out.display().to_string();
    let used = fs::read_dir(&args.out).is_ok_and(|mut files| files.next().is_some());
    ensure!(!used, "{out} is not empty; name a new folder");
    // A socket's scheme is the page's with `ws` for `http`.
    let sources = args.node.iter().map(|node| format!(" {node} {}", node.replacen("http", "ws", 1)));
    let sources: String = sources.chain([http::relay_sources(&args.relay)]).collect();
    let policy = format!("{}; connect-src 'self'{sources}", http::PAGE_POLICY);

    // The dashboard works only on the node's own origin.
    for (route, packed, _) in http::ASSETS.iter().filter(|(route, ..)| !route.starts_with("/dashboard")) {
        let (folder, content) = match release::entry(route).transpose()? {
            Some(page) if *route == "/index.html" => ("", with_policy(&page, &policy)?.into()),
            Some(entry) => ("", entry.into()),
            None if release::OUTSIDE.contains(route) => ("", http::unpack(packed)?),
            None => (release::FOLDER.as_str(), http::unpack(packed)?),
        };
        let path = args.out.join(folder).join(&route[1..]);
        let written =
            path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, content));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }

    let (console, header) = (shared.console(), format!("{policy}; {}", http::NO_FRAMING));
    console.event(&json!({ "event": "written", "page": out, "policy": header }));
    console.say(format!("Wrote {out}. Host it, and give its address to `tabswarm serve --page-url`."));
    console.say("The page holds its own policy. To cover its workers too, send this header with every file:");
    console.say(format!("Content-Security-Policy: {header}"));
    Ok(())
}

fn with_policy(page: &str, policy: &str) -> Result<String> {
    let (before, after) = page.split_once(FIRST_TAG).context("the page has no place for its policy")?;
    let policy = format!(r#"<meta http-equiv="Content-Security-Policy" content="{policy}" />"#);
    Ok(format!(
        "{before}{FIRST_TAG}\n    {policy}\n    <meta name=\"referrer\" content=\"no-referrer\" />{after}"
    ))
}
