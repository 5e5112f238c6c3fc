//! The data types, as logic files, logs and users name them.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;

/// All 8-bit floats are one type here, because the generators number them differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, ValueEnum)]
pub enum DataType {
    #[value(alias = "bfloat16")]
    Bf16,
    #[value(aliases = ["fp16", "float16", "half"])]
    F16,
    #[value(aliases = ["fp32", "float32", "xf32"])]
    F32,
    #[value(aliases = ["fp64", "float64"])]
    F64,
    #[value(aliases = ["fp8", "bf8", "f8_fnuz", "bf8_fnuz"])]
    F8,
    #[value(alias = "int8")]
    I8,
    #[value(alias = "int32")]
    I32,
    #[value(alias = "f32_c")]
    C32,
    #[value(alias = "f64_c")]
    C64,
    /// A number in a logic file that hipkiln has no name for.
    #[value(skip)]
    Other(u32),
}

impl DataType {
    pub fn from_number(number: u32) -> DataType {
        match number {
            0 => DataType::F32,
            1 => DataType::F64,
            2 => DataType::C32,
            3 => DataType::C64,
            4 => DataType::F16,
            5 | 8 => DataType::I8,
            6 => DataType::I32,
            7 => DataType::Bf16,
            10..=18 => DataType::F8,
            _ => DataType::Other(number),
        }
    }

    pub fn is_known(self) -> bool {
        !matches!(self, DataType::Other(_))
    }
}

impl FromStr for DataType {
    type Err = String;

    /// Reads a user's name for a type, or a log's, which ends in `_r` for a real number.
    fn from_str(name: &str) -> Result<DataType, String> {
        let short = match name.trim() {
            // rocBLAS misspells this one in its logs.
            "i_r32" => "i32",
            name => name.strip_suffix("_r").unwrap_or(name),
        };
        ValueEnum::from_str(short, true).map_err(|_| {
            let names: Vec<String> = DataType::value_variants()
                .iter()
                .map(ToString::to_string)
                .collect();
            format!(
                "`{name}` is not a type that hipkiln knows; they are {}",
                names.join(", ")
            )
        })
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match (self, self.to_possible_value()) {
            (DataType::Other(number), _) => write!(out, "type {number}"),
            (_, value) => out.write_str(value.as_ref().map_or("", |value| value.get_name())),
        }
    }
}

/// What a multiplication must have in common with a logic file to be looked up in it.
///
/// The library also asks about bias, activation and scaling. Leaving those out only makes more
/// files match a call, and so keeps more kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Operation {
    /// The types of A and B.
    pub inputs: [DataType; 2],
    pub output: DataType,
    /// Whether A and B are transposed.
    pub transposed: [bool; 2],
    pub grouped: bool,
    pub gradient: bool,
    /// It has the further matrix E.
    pub auxiliary: bool,
}

impl Operation {
    pub fn input_names(&self) -> String {
        match self.inputs {
            [a, b] if a == b => a.to_string(),
            [a, b] => format!("{a}*{b}"),
        }
    }

    /// Its description, but for the transposes.
    pub fn family(&self) -> String {
        let mut text = String::new();
        for (is, word) in [
            (self.grouped, "grouped "),
            (self.gradient, "gradient "),
            (self.auxiliary, "aux "),
        ] {
            text += if is { word } else { "" };
        }
        text + &format!("{} to {}", self.input_names(), self.output)
    }

    /// As BLAS writes them, such as `TN`.
    pub fn transposes(&self) -> String {
        self.transposed
            .iter()
            .map(|&is| if is { 'T' } else { 'N' })
            .collect()
    }
}
