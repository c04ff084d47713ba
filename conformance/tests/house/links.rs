//! Every link in Markdown leads somewhere, and so does every page that other files name.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use pulldown_cmark::{BrokenLink, Event, LinkType, Options, Parser, Tag, TagEnd};
use regex::Regex;
use wavehost_conformance::output_of;

use crate::{ROOT, assert_none, fixture, read};

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &str) -> Vec<String> {
    let (mut anchors, mut seen, mut text) = (Vec::new(), HashMap::new(), String::new());
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text += &part,
            Event::End(TagEnd::Heading(_)) => {
                let mut slug = text.to_lowercase().replace(' ', "-");
                slug.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
                let repeats =
                    *seen.entry(slug.clone()).and_modify(|count| *count += 1).or_insert(0);
                anchors.push(if repeats == 0 { slug } else { format!("{slug}-{repeats}") });
            }
            _ => {}
        }
    }
    anchors
}

/// A page's links into the project, each with its offset.
fn links(page: &str) -> Vec<(usize, String)> {
    // `[text][label]` without a definition gets a target that cannot exist.
    let undefined = |link: BrokenLink| {
        (link.link_type != LinkType::Shortcut)
            .then(|| (format!("[{}]", link.reference).into(), "".into()))
    };
    let events =
        Parser::new_with_broken_link_callback(page, Options::ENABLE_TABLES, Some(undefined));
    let links = events.into_offset_iter().filter_map(|(event, place)| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            Some((place.start, dest_url.into_string()))
        }
        _ => None,
    });
    links.filter(|(_, target)| !target.contains([':', '@'])).collect()
}

fn faults<'a>(root: &Path, files: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let mention = Regex::new(r"(?-u:\b)(docs/[\w/-]+\.md(#[\w-]+)?)").unwrap();
    let mut faults = Vec::new();
    for name in files {
        let file = root.join(name);
        let Ok(text) = fs::read_to_string(&file) else { continue };
        let (folder, targets) = if name.ends_with(".md") {
            (file.parent().unwrap(), links(&text))
        } else {
            let pages = mention.captures_iter(&text).map(|found| found.get(1).unwrap());
            (root, pages.map(|page| (page.start(), page.as_str().to_owned())).collect())
        };
        for (offset, target) in targets {
            let (path, anchor) = target.split_once('#').unwrap_or((&target, ""));
            let path = if path.is_empty() { file.clone() } else { folder.join(path) };
            if !path.exists()
                || !(anchor.is_empty() || anchors(&read(&path)).iter().any(|it| it == anchor))
            {
                let line = text[..offset].matches('\n').count() + 1;
                faults.push(format!("{name}:{line}: there is no {target}"));
            }
        }
    }
    faults
}

#[test]
fn no_link_is_broken() {
    let list = ["-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard"];
    assert_none(&faults(
        Path::new(ROOT),
        output_of(Command::new("git").args(list)).unwrap().lines(),
    ));
}

#[test]
fn each_kind_of_broken_link_is_found() {
    // Spelt so that this file names no page.
    let page = ["docs", "a.md"].join("/");
    for (name, sound, broken) in [
        ("x/b.md", "[a](../PAGE)", "[a](PAGE)"),
        ("b.md", "[a](docs/)", "[a](doc/)"),
        ("b.md", "![a](PAGE)", "![a](a.png)"),
        ("b.md", "[a](PAGE#the-hipfree-call)", "[a](PAGE#the-call)"),
        ("b.md", "[a](PAGE#again-1)", "[a](PAGE#again-2)"),
        ("b.md", "# Up\n[a](#up)", "# Up\n[a](#down)"),
        ("b.md", "[a][b]\n\n[b]: PAGE", "[a][c]\n\n[b]: PAGE"),
        ("b.md", "|a|\n|-|\n|[a](https://example.org/a.md) `[a](c.md)`|", "|a|\n|-|\n|[a](c.md)|"),
        ("b.rs", "// See PAGE.", "// See PAGE#gone."),
        ("script", "echo 'see ../PAGE'", &format!("echo 'see {}'", page.replace("a.", "b."))),
    ] {
        for (text, expected) in [(sound, 0), (broken, 1)] {
            let headings = "# The `hipFree` call!\n## Again\n## Again\n```\n# The call\n```";
            let folder = fixture(&[(&page, headings), (name, &text.replace("PAGE", &page))]);
            assert_eq!(faults(folder.path(), [name]).len(), expected, "{text}");
        }
    }
}
