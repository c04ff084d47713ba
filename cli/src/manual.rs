//! The manual page and the shell completions, both made from the command line's definition.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

#[derive(clap::Args)]
pub struct Completions {
    shell: clap_complete::Shell,
}

pub fn print_completions(arguments: Completions, mut command: clap::Command) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "wavehost", &mut script);
    io::stdout().write_all(&script)?;
    Ok(ExitCode::SUCCESS)
}

/// One page, with a section for each subcommand.
pub fn print_page(command: clap::Command) -> Result<ExitCode> {
    let mut command = command.disable_help_subcommand(true);
    command.build();
    let out = &mut io::stdout();
    let page = Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_description_section(out)?;
    let mut sections = Roff::new();
    for subcommand in command.get_subcommands_mut().filter(|subcommand| !subcommand.is_hide_set()) {
        sections.control("SH", [subcommand.get_name().to_uppercase().as_str()]).control("nf", []);
        for line in subcommand.render_long_help().to_string().lines() {
            sections.text([roman(line)]);
        }
        sections.control("fi", []);
    }
    sections.control("SH", ["SEE ALSO"]);
    sections.text([roman(
        "The manual in share/doc/wavehost/docs, where reference/settings.md lists the environment variables.",
    )]);
    sections.to_writer(out)?;
    Ok(ExitCode::SUCCESS)
}
