//! One variable, and what it means.

use super::environment::exact;
use super::values::{leading_integer, parse_switch};

/// A variable that makes no sense.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{variable} holds `{found}`; expected {expected}")]
pub struct Error {
    pub variable: String,
    pub found: String,
    pub expected: String,
}

pub type Result<T> = std::result::Result<T, Error>;

/// One variable, and what it holds.
#[derive(Clone, Debug)]
pub struct Setting {
    name: String,
    pub(super) value: Option<String>,
}

impl Setting {
    pub fn read(name: &str) -> Self {
        Self::new(name, exact(name).as_deref().map(|it| it.to_string_lossy()).as_deref())
    }

    /// The variable `name`, as if it held `value`.
    pub fn new(name: &str, value: Option<&str>) -> Self {
        Self { name: name.to_owned(), value: value.map(|value| value.trim().to_owned()) }
    }

    /// The value with its quotes, for a variable that has a grammar of its own.
    pub fn verbatim(&self) -> &str {
        self.value.as_deref().unwrap_or_default()
    }

    /// The value in its own case, unless it is blank.
    pub fn text(&self) -> Option<&str> {
        let value = self.verbatim();
        let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
        Some(inside('"').or_else(|| inside('\'')).unwrap_or(value).trim())
            .filter(|it| !it.is_empty())
    }

    /// Says that `found`, all or part of the value, should have been what is `expected`.
    pub fn error(&self, found: &str, expected: &str) -> Error {
        Error { variable: self.name.clone(), found: found.into(), expected: expected.into() }
    }

    /// `parse` is given the value in lower case.
    pub fn parse<T>(&self, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        self.text().map(|text| self.parse_part(text, expected, parse)).transpose()
    }

    /// As [`Self::parse`], for each item of a list that commas, semicolons or spaces separate.
    pub fn items<T>(&self, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>> {
        let is_separator = |c: char| c == ',' || c == ';' || c.is_whitespace();
        let items = self.text().unwrap_or_default().split(is_separator).filter(|it| !it.is_empty());
        items.map(|item| self.parse_part(item, expected, &parse)).collect()
    }

    fn parse_part<T>(
        &self,
        part: &str,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<T> {
        parse(&part.to_lowercase()).ok_or_else(|| self.error(part, expected))
    }

    /// One of `choices`, by its name.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<Option<T>> {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        let expected = match names.split_last() {
            Some((last, others @ [_, ..])) => format!("{} or {last}", others.join(", ")),
            _ => names.concat(),
        };
        self.parse(&expected, |word| Some(choices.iter().find(|(name, _)| *name == word)?.1))
    }

    pub fn switch(&self) -> Result<Option<bool>> {
        self.parse("1, true, yes or on; or 0, false, no or off", parse_switch)
    }

    /// A number as AMD's HIP reads one, with C's `atoi`; or a switch, which counts as 1 or 0.
    pub fn amd_number(&self) -> Option<i64> {
        let exact = |text: &str| text.parse().ok().or_else(|| parse_switch(text).map(i64::from));
        self.parse("a whole number", exact).unwrap_or_else(|error| {
            let taken = leading_integer(&error.found);
            log::warn!("{error}; taking it for {taken}");
            Some(taken)
        })
    }
}

/// A wrong value of one of AMD's variables, which leaves the default.
pub fn or_ignore<T>(value: Result<Option<T>>) -> Option<T> {
    value.inspect_err(|error| log::warn!("{error}; ignoring it")).ok().flatten()
}

/// What becomes of a process whose kernel faults. Both libraries need to know.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFault {
    Abort,
    Error,
}

impl OnFault {
    pub fn from_environment() -> Result<Self> {
        let choices = [("abort", Self::Abort), ("error", Self::Error)];
        Ok(Setting::read("WAVEHOST_ON_FAULT").choice(&choices)?.unwrap_or(Self::Abort))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holding(value: &str) -> Setting {
        Setting::new("NAME", Some(value))
    }

    #[test]
    fn case_padding_and_quotes_do_not_matter() {
        let choices = [("abort", 0), ("error", 1)];
        for value in ["error", "ERROR", " Error\r\n", "\"error\"", "' error '", "\u{a0}error"] {
            assert_eq!(holding(value).choice(&choices), Ok(Some(1)), "{value:?}");
        }
        for blank in ["", " \t", "\"\""] {
            assert_eq!(holding(blank).choice(&choices), Ok(None), "{blank:?}");
        }
    }

    #[test]
    fn an_error_names_the_variable_the_value_and_the_choices() {
        let error = holding(" Loud").choice(&[("a", ()), ("b", ()), ("c", ())]).unwrap_err();
        assert_eq!(error.to_string(), "NAME holds `Loud`; expected a, b or c");
        let error = holding("1, 2;x 3").items("digits", |item| item.parse::<u8>().ok());
        assert_eq!(error.unwrap_err().found, "x");
    }

    #[test]
    fn amds_numbers_are_never_refused() {
        let numbers = ["3", "+3", "-1", "TRUE", "off", "2.0", "4 queues", "many"];
        assert_eq!(numbers.map(|it| holding(it).amd_number().unwrap()), [3, 3, -1, 1, 0, 2, 4, 0]);
    }
}
