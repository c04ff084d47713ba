//! A cursor over MessagePack that builds no tree: a library's metadata runs to many megabytes.

use rmp::Marker;
use rmp::decode::{
    read_array_len, read_bin_len, read_ext_meta, read_int, read_map_len, read_str_len,
};

use crate::{Error, Result, limits};

/// Nearly every value is a small number or a short string, which are worth telling at a glance.
const LAST_FIX_POS: u8 = 0x7f;
const FIX_STR: u8 = 0xa0;
const LAST_FIX_STR: u8 = 0xbf;

pub(crate) fn malformed(why: impl ToString) -> Error {
    Error::malformed("metadata", why)
}

pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    fn peek(&self) -> Result<Marker> {
        self.0.first().map(|&byte| Marker::from_u8(byte)).ok_or_else(|| malformed("it ends early"))
    }

    fn take(&mut self, size: u32) -> Result<&'a [u8]> {
        self.0.split_off(..size as usize).ok_or_else(|| malformed("it ends early"))
    }

    /// A string, not checked to be UTF-8.
    #[inline(always)]
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        if let [marker @ FIX_STR..=LAST_FIX_STR, rest @ ..] = self.0
            && let Some((bytes, rest)) = rest.split_at_checked((marker - FIX_STR).into())
        {
            self.0 = rest;
            return Ok(bytes);
        }
        self.long_bytes()
    }

    fn long_bytes(&mut self) -> Result<&'a [u8]> {
        let size = read_str_len(&mut self.0).map_err(malformed)?;
        self.take(size)
    }

    pub fn string(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(malformed)
    }

    /// An integer or a boolean. Producers write both as themselves, as each other and as strings.
    pub fn number(&mut self) -> Result<u32> {
        match self.peek()? {
            marker @ (Marker::True | Marker::False) => {
                self.take(1).map(|_| (marker == Marker::True).into())
            }
            Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => match self
                .string()?
            {
                "true" => Ok(1),
                "false" => Ok(0),
                text => text.parse().map_err(|_| malformed(format!("{text:?} is not a number"))),
            },
            _ => read_int(&mut self.0).map_err(malformed),
        }
    }

    pub fn integer(&mut self) -> Result<u64> {
        read_int(&mut self.0).map_err(malformed)
    }

    pub fn boolean(&mut self) -> Result<bool> {
        self.number().map(|number| number != 0)
    }

    /// Starts an array, and gives the number of values that follow.
    pub fn array(&mut self) -> Result<u32> {
        read_array_len(&mut self.0).map_err(malformed)
    }

    /// Calls `field` with each key of a map. It must read or skip the value.
    pub fn map(&mut self, mut field: impl FnMut(&mut Self, &'a [u8]) -> Result<()>) -> Result<()> {
        for _ in 0..read_map_len(&mut self.0).map_err(malformed)? {
            let key = self.bytes()?;
            field(self, key)?;
        }
        Ok(())
    }

    #[inline]
    pub fn skip(&mut self) -> Result<()> {
        self.skip_several(1, 1)
    }

    #[inline]
    fn skip_several(&mut self, count: u64, depth: u64) -> Result<()> {
        limits::METADATA_DEPTH.check(depth)?;
        for _ in 0..count {
            match self.0 {
                [0..=LAST_FIX_POS, rest @ ..] => self.0 = rest,
                [FIX_STR..=LAST_FIX_STR, ..] => _ = self.bytes()?,
                _ => self.skip_any(depth)?,
            }
        }
        Ok(())
    }

    fn skip_any(&mut self, depth: u64) -> Result<()> {
        use Marker::*;
        let size = match self.peek()? {
            FixArray(_) | Array16 | Array32 => {
                let values = self.array()?;
                return self.skip_several(values.into(), depth + 1);
            }
            FixMap(_) | Map16 | Map32 => {
                let pairs = read_map_len(&mut self.0).map_err(malformed)?;
                return self.skip_several(2 * u64::from(pairs), depth + 1);
            }
            FixPos(_) | FixNeg(_) | Null | True | False => 1,
            U8 | I8 => 2,
            U16 | I16 => 3,
            U32 | I32 | F32 => 5,
            U64 | I64 | F64 => 9,
            FixStr(_) | Str8 | Str16 | Str32 => read_str_len(&mut self.0).map_err(malformed)?,
            Bin8 | Bin16 | Bin32 => read_bin_len(&mut self.0).map_err(malformed)?,
            FixExt1 | FixExt2 | FixExt4 | FixExt8 | FixExt16 | Ext8 | Ext16 | Ext32 => {
                read_ext_meta(&mut self.0).map_err(malformed)?.size
            }
            Reserved => return Err(malformed("it holds a reserved marker")),
        };
        self.take(size).map(drop)
    }
}
