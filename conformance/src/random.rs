//! Random programs, each of which runs on the host and on the GPU and must give the same bits.
//!
//! A program is a function of its seed alone. It computes with integers of every width and floats
//! of three, under divergent control flow, through private arrays and calls, and hashes every value
//! that it assigns. The host's compiler and processor are the independent judge.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::Result;
use fastrand::Rng;

use crate::{ProgramSuite, Report, workspace_root};

/// Parsing HIP's headers costs as much as compiling dozens of programs.
const PROGRAMS_PER_FILE: u64 = 200;

#[derive(clap::Args)]
pub struct RandomSuite {
    /// How many programs
    #[arg(long, default_value_t = 24)]
    count: u64,
    /// The first program's seed
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Keep the sources in this folder
    #[arg(long)]
    keep: Option<PathBuf>,
    #[command(flatten)]
    suite: ProgramSuite,
}

impl RandomSuite {
    pub fn run(&self) -> Result<Report> {
        let scratch = tempfile::tempdir()?;
        let folder = self.keep.as_deref().unwrap_or(scratch.path());
        std::fs::create_dir_all(folder)?;
        let end = self.seed.saturating_add(self.count);
        for first in (self.seed..end).step_by(PROGRAMS_PER_FILE as usize) {
            let seeds = first..end.min(first.saturating_add(PROGRAMS_PER_FILE));
            std::fs::write(folder.join(format!("random_{first}.hip")), source(seeds))?;
        }
        self.suite.run_folder(folder)
    }
}

fn source(seeds: Range<u64>) -> String {
    let header = workspace_root().join("conformance/programs/isa/random.h");
    // Unoptimised, the host's code shares the fewest passes with the GPU's, and compiles sooner.
    // Left to itself, it would round a formula of halves only once, at the end.
    let flags = "-fwrapv -ffp-contract=off -w -Xarch_host -O0 -Xarch_host -fexcess-precision=16";
    let programs = String::from_iter(seeds.map(program));
    format!("// flags: {flags}\n#include \"{}\"\n{programs}", header.display())
}

type Type = &'static str;

/// The wider a type, the more code each operation takes, so the common ones appear more often.
const INTEGERS: &[Type] = &[
    "i8", "u8", "i16", "u16", "i16", "u16", "i32", "u32", "i32", "u32", "i32", "u32", "i64", "u64",
    "i64", "u64",
];
const WIDEST: &[Type] = &["i128", "u128"];
const REALS: &[Type] = &["f16", "f32", "f32", "f64"];

// In these patterns `@` is the result's type. The others stand for random expressions: `$` of that
// type, `#` of any integer type, `` ` `` of any real type, and `\` a condition.

#[rustfmt::skip]
const FOR_ANY_INTEGER: &[&str] = &[
    "$ + $", "$ - $", "$ * $", "$ & $", "$ | $", "$ ^ $", "~$", "-$", "$ & ~$", "$ * $ + $",
    "$ + $ + $", "($ & $) | $", "$ << shift($)", "$ >> shift($)", "($ << 3) + $", "$ >> 5 & 31",
    "smaller($, $)", "larger($, $)", "smaller(larger($, $), $)", "distance($, $)", "\\ ? $ : $",
    "$ + \\", "#", "#", "add_saturating($, $)",
];

#[rustfmt::skip]
const FOR_NARROWER_INTEGERS: &[&str] = &[
    "$ / divisor($)", "$ % divisor($)", "$ / 10", "$ % 7", "to_integer<@>(`)", "bits(`)",
    "u128($) * u128($) >> width<@>", "i64(i32(#)) * i32(#) + $", "u64(u32(#)) * u32(#)",
    "sealed((u32(#) & 0xffffff) * (u32(#) & 0xffffff))",
    "(i32(#) >> 8) * (i32(#) >> 8) + $",
    "__builtin_popcountll($)", "leading_zeros($)", "trailing_zeros($)", "__builtin_bitreverse32($)",
    "__builtin_bswap32($)", "__builtin_rotateleft32($, #)", "__builtin_rotateright64($, #)",
    "u32(u8(#)) << 16 | u16(#)", "difference_of<@>(Pair<@>{$, $} * Pair<@>{$, $} + Pair<@>{$, $})",
    "difference_of<@>(Pair<@>{$, $} >> (Pair<@>{$, $} & @(7)))",
];

#[rustfmt::skip]
const FOR_REALS: &[&str] = &[
    "$ + $", "minuend($) - $", "sealed($ * $)", "$ + $", "sealed($ * $)", "$ / $", "-$", "real_fma($, $, $)",
    "real_fma($, @(-$), $)", "real_sqrt($)", "real_fabs($)", "real_floor($)", "real_ceil($)",
    "real_trunc($)", "real_rint($)", "real_round($)", "real_copysign($, $)", "real_ldexp($, i8(#))",
    "real_fmin($, $) + @(0)", "real_fmax(real_fmax($, $), $) + @(0)",
    "real_fmin(real_fmax($, @(0)), @(1)) + @(0)", "\\ ? $ : $", "`", "`", "i32(#)", "u32(#)",
    "i64(#)", "u64(#)", "i16(#)", "u8(#)", "from_bits<@>(#)",
    "difference_of<@>(Pair<@>{$, $} * Pair<@>{$, $} + Pair<@>{$, $})",
];

#[rustfmt::skip]
const CONDITIONS: &[&str] = &[
    "$ < $", "$ <= $", "$ > $", "$ >= $", "$ == $", "$ != $", "!($ < $)", "$ < $", "# & 1", "# & 4",
    "\\ && \\", "\\ || \\", "\\ != \\", "__builtin_isnan(`)", "__builtin_isinf(`)",
    "__builtin_isnormal(`)",
];

const ARRAY_LENGTH: usize = 8;

struct Function {
    name: String,
    result: Type,
    parameters: Vec<Type>,
}

/// Writes one function's body.
struct Body<'a> {
    rng: &'a mut Rng,
    callable: &'a [Function],
    /// The types of `v0`, `v1` and so on.
    variables: Vec<Type>,
    /// The type of `array`'s elements, once it is declared.
    array: Option<Type>,
    loops: usize,
    text: String,
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.u32(..choices.len() as u32) as usize]
}

fn any_type(rng: &mut Rng) -> Type {
    let kind = pick(rng, &[INTEGERS, INTEGERS, INTEGERS, REALS, REALS]);
    if rng.u32(..24) == 0 { pick(rng, WIDEST) } else { pick(rng, kind) }
}

fn program(seed: u64) -> String {
    let rng = &mut Rng::with_seed(seed);
    let (mut text, mut functions) = (String::new(), Vec::new());
    for index in 0..rng.u32(..3) {
        let parameters = Vec::from_iter((0..rng.u32(1..4)).map(|_| any_type(rng)));
        let function =
            Function { name: format!("helper_{seed}_{index}"), result: any_type(rng), parameters };
        let declared =
            function.parameters.iter().zip(0..).map(|(ty, index)| format!(", {ty} v{index}"));
        let mut body = Body::new(rng, &functions, function.parameters.clone());
        body.block(2, 1);
        let (Function { name, result, .. }, value) =
            (&function, body.expression(function.result, 2));
        let (declared, statements) = (String::from_iter(declared), body.text);
        let signature = format!("{result} {name}({SHARED_PARAMETERS}, u64 &hash{declared})");
        text += &format!("BOTH __noinline__ {signature} {{\n{statements}return {value};\n}}\n");
        functions.push(function);
    }
    let mut body = Body::new(rng, &functions, Vec::new());
    body.declare();
    body.block(6, 2);
    let statements = body.text;
    text += &format!("INLINE u64 program_{seed}({SHARED_PARAMETERS}) {{\nu64 hash = 0;\n");
    text + &format!("{statements}return hash;\n}}\nPROGRAM_CASE({seed})\n\n")
}

const SHARED_PARAMETERS: &str = "const Inputs &own, const Inputs &shared";

impl<'a> Body<'a> {
    fn new(rng: &'a mut Rng, callable: &'a [Function], variables: Vec<Type>) -> Self {
        Self { rng, callable, variables, array: None, loops: 0, text: String::new() }
    }

    fn line(&mut self, line: &str) {
        self.text.extend([line, "\n"]);
    }

    fn declare(&mut self) {
        for index in 0..self.rng.u32(4..9) {
            let ty = any_type(self.rng);
            let value = self.input(ty, "own");
            self.line(&format!("{ty} v{index} = {value};"));
            self.variables.push(ty);
        }
        let ty = any_type(self.rng);
        let elements = Vec::from_iter((0..ARRAY_LENGTH).map(|_| self.leaf(ty, false))).join(", ");
        self.line(&format!("{ty} array[] = {{{elements}}};"));
        self.array = Some(ty);
    }

    fn input(&mut self, ty: Type, set: &str) -> String {
        let field = if REALS.contains(&ty) { ty } else { "integer" };
        format!("{ty}({set}.{field}s[{}])", self.rng.u32(..4))
    }

    fn constant(&mut self, ty: Type) -> String {
        match (REALS.contains(&ty), self.rng.bool()) {
            (true, true) => {
                format!("{ty}({})", pick(self.rng, &["0.5", "-1.0", "2.0", "-4.0", "1e-40", "0.1"]))
            }
            (true, false) => format!("{ty}({}.0 / 64)", self.rng.i32(-5000..5000)),
            (false, true) => format!("{ty}({})", self.rng.i32(-16..=64)),
            (false, false) => format!("{ty}({:#x}ull)", self.rng.u64(..) >> self.rng.u32(..64)),
        }
    }

    /// A value with no operator. A `uniform` one is the same for a whole block.
    fn leaf(&mut self, ty: Type, uniform: bool) -> String {
        let fits = |own: Type| own == ty || !REALS.contains(&own) && !REALS.contains(&ty);
        let fitting =
            Vec::from_iter((0..self.variables.len()).filter(|&index| fits(self.variables[index])));
        match self.rng.u32(..10) {
            0 | 1 => self.constant(ty),
            _ if uniform => self.input(ty, "shared"),
            2 => self.input(ty, "shared"),
            3 if self.loops > 0 => format!("{ty}(i{})", self.rng.u32(..self.loops as u32)),
            4 if self.array.is_some_and(fits) => format!("{ty}({})", self.element()),
            5.. if !fitting.is_empty() => format!("{ty}(v{})", pick(self.rng, &fitting)),
            _ => self.input(ty, "own"),
        }
    }

    fn element(&mut self) -> String {
        format!("array[{} % {ARRAY_LENGTH}]", self.leaf("u32", false))
    }

    fn expression(&mut self, ty: Type, depth: u32) -> String {
        let uniform = self.rng.u32(..4) == 0;
        self.term(ty, depth, uniform)
    }

    fn term(&mut self, ty: Type, depth: u32, uniform: bool) -> String {
        if depth == 0 || self.rng.u32(..6) == 0 {
            return self.leaf(ty, uniform);
        }
        let patterns = match ty {
            _ if REALS.contains(&ty) => FOR_REALS,
            _ if WIDEST.contains(&ty) || self.rng.u32(..5) < 3 => FOR_ANY_INTEGER,
            _ => FOR_NARROWER_INTEGERS,
        };
        format!("{ty}({})", self.expand(patterns, ty, depth - 1, uniform))
    }

    fn condition(&mut self, depth: u32, uniform: bool) -> String {
        let ty = any_type(self.rng);
        format!("bool({})", self.expand(CONDITIONS, ty, depth, uniform))
    }

    fn expand(&mut self, patterns: &[&str], ty: Type, depth: u32, uniform: bool) -> String {
        let pattern = pick(self.rng, patterns);
        let part = |symbol| {
            let (integer, real) = (pick(self.rng, INTEGERS), pick(self.rng, REALS));
            match symbol {
                '@' => ty.to_owned(),
                '$' => self.term(ty, depth, uniform),
                '#' => self.term(integer, depth, uniform),
                '`' => self.term(real, depth, uniform),
                '\\' => self.condition(0, uniform),
                other => other.to_string(),
            }
        };
        pattern.chars().map(part).collect()
    }

    fn test(&mut self) -> String {
        let uniform = self.rng.u32(..4) == 0;
        self.condition(1, uniform)
    }

    fn block(&mut self, statements: u32, depth: u32) {
        for _ in 0..statements {
            match self.rng.u32(..12) {
                0 | 1 if depth > 0 => self.branch(depth - 1),
                2 | 3 if depth > 0 => self.repeat(depth - 1),
                4 if depth > 0 => self.switch(depth - 1),
                5 if self.loops > 0 => {
                    let (test, jump) = (self.test(), pick(self.rng, &["break", "continue"]));
                    self.line(&format!("if ({test}) {jump};"));
                }
                6 | 7 if !self.callable.is_empty() => self.call(),
                _ => self.assign(),
            }
        }
    }

    fn branch(&mut self, depth: u32) {
        let test = self.test();
        self.line(&format!("if ({test}) {{"));
        self.block(2, depth);
        self.line("} else {");
        let count = self.rng.u32(..2);
        self.block(count, depth);
        self.line("}");
    }

    fn repeat(&mut self, depth: u32) {
        let (count, n) = (self.expression("u32", 1), self.loops);
        self.line(&format!("for (u32 i{n} = {count} % 6; i{n} != 0; i{n}--) {{"));
        self.loops += 1;
        self.block(2, depth);
        self.loops -= 1;
        self.line("}");
    }

    fn switch(&mut self, depth: u32) {
        let choice = self.expression("u32", 1);
        self.line(&format!("switch ({choice} % 4) {{"));
        for label in ["case 0:", "case 2:", "default:"] {
            self.line(label);
            self.block(1, depth);
            let ending = pick(self.rng, &["break;", "break;", ""]);
            self.line(ending);
        }
        self.line("}");
    }

    fn assign(&mut self) {
        let index = self.rng.u32(..self.variables.len() as u32) as usize;
        let (ty, place) = match self.array {
            Some(ty) if self.rng.u32(..5) == 0 => (ty, self.element()),
            _ => (self.variables[index], format!("v{index}")),
        };
        let value = self.expression(ty, 2);
        self.line(&format!("mix(hash, {place} = {value});"));
    }

    fn call(&mut self) {
        let function = &self.callable[self.rng.u32(..self.callable.len() as u32) as usize];
        let arguments =
            function.parameters.iter().map(|ty| format!(", {}", self.expression(ty, 1)));
        let arguments = String::from_iter(arguments);
        self.line(&format!("mix(hash, {}(own, shared, hash{arguments}));", function.name));
    }
}
