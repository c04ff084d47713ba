//! An inspection for people to read. Names come from the file, so control characters are escaped.

use std::fmt::{Display, Formatter, Result};

use super::{Inspection, TargetCode};

impl Display for Inspection {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        let imports = &self.imports;
        if let Some(major) = imports.hip_version {
            writeln!(f, "Linked with HIP {major}")?;
        }
        if imports.imported_functions > 0 {
            let missing = imports.missing_functions.len();
            writeln!(
                f,
                "Imported HIP and HSA functions: {}, of which Wavehost lacks {missing}",
                imports.imported_functions
            )?;
            for name in &imports.missing_functions {
                writeln!(f, "  {}", name.escape_debug())?;
            }
        }
        for path in &self.code.archives {
            writeln!(f, "kpack archive: {}", path.escape_debug())?;
        }
        for problem in &self.code.archive_problems {
            writeln!(f, "kpack: {}", problem.replace(char::is_control, "?"))?;
        }
        let targets: Vec<_> = self.code.targets.iter().map(|code| code.target.as_str()).collect();
        writeln!(
            f,
            "Targets: {}",
            if targets.is_empty() { "none".into() } else { targets.join(", ") }
        )?;
        self.code.targets.iter().try_for_each(|code| write!(f, "\n{code}"))
    }
}

impl Display for TargetCode {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        write!(f, "{}", self.target)?;
        for version in &self.code_object_versions {
            write!(f, ", code object v{version}")?;
        }
        if self.unlinked_objects > 0 {
            write!(f, ", objects yet to be linked: {}", self.unlinked_objects)?;
        }
        match &self.virtual_gpu {
            _ if self.unlinked_objects > 0 && self.code_object_versions.is_empty() => {
                writeln!(f, ". Link them to see their kernels.")?;
            }
            None => writeln!(f, ": no virtual GPU runs it")?,
            Some(gpu) if self.missing_instructions.is_empty() => {
                writeln!(f, ": the virtual {gpu} has all its instructions")?;
            }
            Some(gpu) => writeln!(f, ": the virtual {gpu} lacks")?,
        }
        for (name, seen) in &self.missing_instructions {
            writeln!(f, "  {name}: {}, the first near {}", seen.count, seen.near.escape_debug())?;
        }
        if !self.kernels.is_empty() {
            writeln!(f, "  wave  VGPRs  AGPRs  SGPRs     LDS  scratch  kernel")?;
        }
        for kernel in &self.kernels {
            let scratch =
                format!("{}{}", kernel.scratch_bytes, if kernel.dynamic_stack { "+" } else { "" });
            write!(
                f,
                "  {:>4}{:>7}{:>7}{:>7}",
                kernel.wave_size, kernel.vgprs, kernel.agprs, kernel.sgprs
            )?;
            writeln!(f, "{:>8}{scratch:>9}  {}", kernel.lds_bytes, kernel.name.escape_debug())?;
        }
        Ok(())
    }
}
