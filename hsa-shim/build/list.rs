//! Reads `exports.list`, whose head describes its form.

pub struct Section {
    pub table: Option<Table>,
    pub entries: Vec<Entry>,
}

pub struct Table {
    pub name: String,
    pub major: u32,
    pub step: u32,
}

pub struct Entry {
    pub name: String,
    pub function: Option<String>,
    pub anytime: bool,
    pub hidden: bool,
    pub in_order: bool,
}

pub fn parse(list: &str) -> Vec<Section> {
    let mut sections = Vec::<Section>::new();
    for line in list.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let words: Vec<_> = line.trim_matches(['[', ']']).split_whitespace().collect();
        let number = |word: &str| word.parse().unwrap_or_else(|_| panic!("bad version: {line}"));
        let is_option = |word: &&str| matches!(*word, "anytime" | "hidden" | "in_order");
        match (line.starts_with('['), words.as_slice(), sections.last_mut()) {
            (true, ["direct"], _) => sections.push(Section { table: None, entries: Vec::new() }),
            (true, &[name, major, step], _) => {
                let table =
                    Table { name: name.to_owned(), major: number(major), step: number(step) };
                sections.push(Section { table: Some(table), entries: Vec::new() });
            }
            (false, &[name, function, ref options @ ..], Some(section))
                if options.iter().all(is_option) =>
            {
                section.entries.push(Entry {
                    name: name.to_owned(),
                    function: (function != "-").then(|| function.to_owned()),
                    anytime: options.contains(&"anytime"),
                    hidden: options.contains(&"hidden"),
                    in_order: options.contains(&"in_order"),
                });
            }
            _ => panic!("bad line in exports.list: {line}"),
        }
    }
    sections
}
