//! An instruction as assembler text. LLVM assembles it to the same bits, cache hints apart.

use std::fmt;

use super::Generation::{Gfx9, Gfx11, Gfx12};
use super::{
    Dpp, Factor, Form, Generation, INLINE_FLOATS, Image, Instruction, Op, Operand, Padding, Part,
    Pattern, Registers, Shape, Source, Space, Type, named,
};
use crate::Family;

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Text {
            instruction: self,
            generation: self.target.family().generation(),
            infix: None,
            suffix: "",
            operands: Vec::new(),
            modifiers: String::new(),
        };
        match self.op.space() {
            Space::Sop1 | Space::Sop2 | Space::Sopc | Space::Sopk | Space::Sopp => text.scalar(),
            Space::Valu | Space::Packed | Space::Dual => text.vector(),
            Space::Smem => text.scalar_memory(),
            Space::Ds => text.data_share(),
            Space::Flat | Space::Global | Space::Scratch => text.flat(),
            Space::Buffer | Space::Typed => text.buffer(),
            Space::Image => self.image.iter().for_each(|image| text.image(image)),
            Space::Tensor => text.tensor(),
        }
        let gap = if text.operands.is_empty() { "" } else { " " };
        let operands = text.operands.join(", ");
        let (kind, rest) = self.name().split_at(text.infix.map_or(0, |_| "v_mfma".len()));
        let (infix, suffix) = (text.infix.unwrap_or_default(), text.suffix);
        write!(f, "{kind}{infix}{rest}{suffix}{gap}{operands}{}", text.modifiers)?;
        self.partner.iter().try_for_each(|partner| write!(f, " :: {partner}"))
    }
}

struct Text<'a> {
    instruction: &'a Instruction,
    generation: Generation,
    /// What a prefix adds to the name of a matrix product.
    infix: Option<&'static str>,
    suffix: &'static str,
    operands: Vec<String>,
    modifiers: String,
}

fn range(file: &str, first: impl Into<u16>, count: u8) -> String {
    let first = first.into();
    match count {
        1 => format!("{file}{first}"),
        _ => format!("{file}[{first}:{}]", u32::from(first) + u32::from(count) - 1),
    }
}

fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    format!("[{}]", items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(","))
}

fn part_name(part: Part) -> String {
    match part {
        Part::Byte(index) => format!("BYTE_{index}"),
        Part::Word(index) => format!("WORD_{index}"),
        Part::Whole => "DWORD".into(),
    }
}

impl Text<'_> {
    fn name(&self, operand: Operand) -> String {
        match operand {
            Operand::None => "off".into(),
            Operand::Scalar(registers) => self.scalar_name(registers),
            Operand::Vector(Registers { first, count }) => range("v", first, count),
            Operand::Accumulator(Registers { first, count }) => range("a", first, count),
            Operand::Null => "null".into(),
            Operand::Integer(value) => value.to_string(),
            Operand::Float(index) if self.instruction.op.source_type() == Type::BF16 => {
                format!("{:?}", INLINE_FLOATS[usize::from(index)] as f32)
            }
            Operand::Float(index) => format!("{:?}", INLINE_FLOATS[usize::from(index)]),
            Operand::Literal(bits) => format!("{bits:#x}"),
            Operand::WideLiteral(bits) => format!("lit64({bits:#x})"),
            Operand::FlatScratchBase(word) => {
                format!("src_flat_scratch_base_{}", ["lo", "hi"][usize::from(word)])
            }
            Operand::SharedBase => "src_shared_base".into(),
            Operand::SharedLimit => "src_shared_limit".into(),
            Operand::PrivateBase => "src_private_base".into(),
            Operand::PrivateLimit => "src_private_limit".into(),
            Operand::VccIsZero => "src_vccz".into(),
            Operand::ExecIsZero => "src_execz".into(),
            Operand::Scc => "src_scc".into(),
        }
    }

    fn scalar_name(&self, Registers { first, count }: Registers) -> String {
        let first = first as u8;
        let pair = match first & !1 {
            named::FLAT_SCRATCH if self.generation == Gfx9 => "flat_scratch",
            104 if self.generation == Gfx9 => "xnack_mask",
            named::VCC => "vcc",
            named::M0 => return "m0".into(),
            named::EXEC => "exec",
            named::TTMP0.. => return range("ttmp", first - named::TTMP0, count),
            _ => return range("s", first, count),
        };
        let half = if count == 1 { ["_lo", "_hi"][usize::from(first & 1)] } else { "" };
        format!("{pair}{half}")
    }

    /// Adds an operand, if there is one.
    fn operand(&mut self, operand: Operand) {
        if !operand.is_none() {
            self.operand_or_off(operand);
        }
    }

    fn operand_or_off(&mut self, operand: Operand) {
        self.operands.push(self.name(operand));
    }

    fn flag(&mut self, name: &str, is_set: bool) {
        if is_set {
            self.modifiers += &format!(" {name}");
        }
    }

    fn setting(&mut self, name: &str, value: impl fmt::Display) {
        self.modifiers += &format!(" {name}:{value}");
    }

    /// Adds a setting whose default is zero.
    fn number(&mut self, name: &str, value: impl Into<i32>) {
        match value.into() {
            0 => {}
            value => self.setting(name, value),
        }
    }

    /// Adds one bit for each operand, unless all have their default.
    fn bits(&mut self, name: &str, bits: impl IntoIterator<Item = bool>, default: bool) {
        let bits = Vec::from_iter(bits);
        if bits.contains(&!default) {
            self.setting(name, list(bits.into_iter().map(u8::from)));
        }
    }

    fn scalar(&mut self) {
        use Op::*;
        let Instruction { op, destination, sources, immediate, .. } = *self.instruction;
        self.operand(destination.operand);
        sources.iter().for_each(|source| self.operand(source.operand));
        let position = match op {
            s_setreg_b32 | s_setreg_imm32_b32 => 0,
            s_sendmsg_rtn_b32 | s_sendmsg_rtn_b64 | s_set_gpr_idx_on => 1,
            s_endpgm
            | s_endpgm_saved
            | s_endpgm_ordered_ps_done
            | s_barrier
            | s_barrier_leave
            | s_code_end
            | s_icache_inv
            | s_set_gpr_idx_off
            | s_ttracedata
            | s_wait_idle
            | s_wakeup
                if immediate == 0 =>
            {
                return;
            }
            _ if matches!(op.space(), Space::Sopk | Space::Sopp) => self.operands.len(),
            _ => return,
        };
        self.operands.insert(position, format!("{immediate:#x}"));
    }

    /// The name of an operand, with its half where the assembler names halves.
    fn half_name(&self, operand: Operand, shape: Shape, high: bool) -> String {
        let names_halves = shape == Shape::Half && self.generation >= Gfx11;
        match operand {
            Operand::Vector(_) if names_halves => {
                self.name(operand) + [".l", ".h"][usize::from(high)]
            }
            _ => self.name(operand),
        }
    }

    fn vector(&mut self) {
        let Instruction { op, form, dpp, destination, carry_out, sources, .. } = *self.instruction;
        let is_mixed = op.name().starts_with("v_fma_mix");
        let is_packed = op.space() == Space::Packed;
        self.suffix = match (op.space(), form, dpp) {
            (Space::Dual, ..) => "",
            (_, Form::Short, Some(_)) => "_dpp",
            (_, _, Some(_)) => "_e64_dpp",
            (_, Form::Short, None) => "_e32",
            (_, Form::Sdwa, None) => "_sdwa",
            (Space::Valu, Form::Long, None) if op.has_short_form(self.instruction.target) => "_e64",
            _ => "",
        };
        if !destination.operand.is_none() {
            let name = self.half_name(destination.operand, op.result_shape(), destination.high);
            self.operands.push(name);
        }
        self.operand(carry_out);
        let count = match op {
            Op::v_dual_cndmask_b32 if form == Form::Short => 2,
            _ => sources.iter().take_while(|source| !source.operand.is_none()).count(),
        };
        let sources = &sources[..count];
        for (index, source) in sources.iter().enumerate() {
            let shape = op.source_shape(index.min(if op.says("fmamk") { 1 } else { 2 }));
            let mut name = self.half_name(source.operand, shape, source.high);
            for (function, applies) in [
                ("sext", source.sign_extend),
                ("abs", source.absolute || is_mixed && source.upper_negate),
                ("neg", source.negate && (is_mixed || !is_packed)),
            ] {
                if applies {
                    name = format!("{function}({name})");
                }
            }
            self.operands.push(name);
        }
        if op.says("bitop3") || op.says("bitop2") {
            self.number("bitop3", self.instruction.immediate);
        }
        if let Some(factors) = &self.instruction.factors {
            self.factors(factors);
        } else if is_packed {
            self.packed_selects(sources, is_mixed);
        } else if (op.space(), form) == (Space::Valu, Form::Long) {
            self.selects(sources);
        }
        self.flag("clamp", destination.clamp);
        self.modifiers += ["", " mul:2", " mul:4", " div:2"][usize::from(destination.scale)];
        if form == Form::Sdwa {
            self.sdwa(sources);
        }
        dpp.into_iter().for_each(|dpp| self.dpp(dpp));
    }

    fn selects(&mut self, sources: &[Source]) {
        use Op::*;
        let Instruction { op, destination, sources: [first, second, third], .. } =
            *self.instruction;
        let highs = sources.iter().map(|source| source.high);
        match op {
            v_cvt_f32_fp8 | v_cvt_f32_bf8 | v_cvt_f16_fp8 | v_cvt_f16_bf8 => {
                self.number("byte_sel", 2 * u8::from(first.high) + u8::from(second.high));
            }
            v_cvt_sr_fp8_f32 | v_cvt_sr_bf8_f32 | v_cvt_sr_fp8_f16 | v_cvt_sr_bf8_f16
                if self.generation == Gfx12 =>
            {
                if op.source_type() == Type::F16 {
                    self.bits("op_sel", [first.high, second.high, false], false);
                }
                self.number("byte_sel", 2 * u8::from(destination.high) + u8::from(third.high));
            }
            v_cndmask_b16 => {}
            v_permlane16_swap_b32 | v_permlane32_swap_b32 => {
                self.number("bound_ctrl", second.high);
                self.number("fi", first.high);
            }
            _ if op.word(2) == "scale" => self.number("scale_sel", self.instruction.immediate),
            _ if op.name().starts_with("v_permlane") => self.bits("op_sel", highs.take(2), false),
            _ if op.says("fmac")
                || op.says("sr") && op.result_type().bits() < 16
                || op.result_type() == Type::FP4 =>
            {
                let highs = [first.high, second.high, third.high, destination.high];
                self.bits("op_sel", highs, false);
            }
            _ => self.bits("op_sel", highs.chain([destination.high]), false),
        }
    }

    /// The formats and the scales of a product's factors.
    fn factors(&mut self, factors: &[Factor; 2]) {
        let Instruction { op, sources, .. } = *self.instruction;
        let scales = Vec::from_iter(factors.iter().filter_map(|factor| factor.scales));
        self.infix = scales.first().map(|it| if it.block == 16 { "_scale16" } else { "_scale" });
        scales.iter().for_each(|scales| self.operand(scales.operand));
        if op.is_mfma() {
            let bit =
                |at: u8| scales.iter().map(move |it| it.selection >> at & 1 != 0).chain([false]);
            if !scales.is_empty() {
                self.bits("op_sel", bit(0), false);
                self.setting("op_sel_hi", list(bit(1).map(u8::from)));
            }
            self.number("cbsz", factors[0].format);
            return self.number("blgp", factors[1].format);
        }
        for (matrix, factor) in ["a", "b"].iter().zip(factors).filter(|_| op.says("f8f6f4")) {
            self.number(&format!("matrix_{matrix}_fmt"), factor.format);
        }
        for (matrix, scales) in ["a", "b"].iter().zip(&scales) {
            self.number(&format!("matrix_{matrix}_scale"), scales.selection);
        }
        for (matrix, scales) in ["a", "b"].iter().zip(&scales) {
            self.number(&format!("matrix_{matrix}_scale_fmt"), scales.format as u8);
        }
        self.bits("neg_lo", sources.map(|source| source.negate), false);
        self.bits("neg_hi", sources.map(|source| source.upper_negate), false);
    }

    fn packed_selects(&mut self, sources: &[Source], is_mixed: bool) {
        let Instruction { op, broadcast, .. } = *self.instruction;
        let each = |bit: fn(&Source) -> bool| sources.iter().map(bit);
        if op.is_mfma() {
            self.number("cbsz", broadcast.group);
            self.number("abid", broadcast.block);
            if op.says("f64") && self.instruction.target.family().is_gfx94() {
                return self.bits("neg", (0..3).map(|bit| broadcast.lanes >> bit & 1 != 0), false);
            }
            return self.number("blgp", broadcast.lanes);
        }
        // gfx1250's products have hints about reuse in some of these bits.
        let has_selects = !op.is_wmma() || self.instruction.target.family() != Family::Cdna5;
        if op.says("swmmac") {
            self.number("index_key", u8::from(sources[0].high) + 2 * u8::from(sources[1].high));
        } else if has_selects {
            self.bits("op_sel", each(|source| source.high), false);
        }
        if has_selects {
            self.bits("op_sel_hi", each(|source| source.upper_high), !is_mixed);
        }
        if !is_mixed {
            self.bits("neg_lo", each(|source| source.negate), false);
            self.bits("neg_hi", each(|source| source.upper_negate), false);
        }
    }

    fn sdwa(&mut self, sources: &[Source]) {
        let Instruction { op, destination, .. } = *self.instruction;
        let widens_a_byte = matches!(op.source_type(), Type::FP8 | Type::BF8);
        if op.result_shape() != Shape::Mask && !widens_a_byte {
            self.setting("dst_sel", part_name(destination.part));
            let padding = match destination.padding {
                Padding::Zero => "UNUSED_PAD",
                Padding::SignExtend => "UNUSED_SEXT",
                Padding::Preserve => "UNUSED_PRESERVE",
            };
            self.setting("dst_unused", padding);
        }
        for (name, source) in ["src0_sel", "src1_sel"].into_iter().zip(sources) {
            self.setting(name, part_name(source.part));
        }
    }

    fn dpp(&mut self, dpp: Dpp) {
        match dpp.pattern {
            Pattern::Quad(lanes) => {
                self.setting("quad_perm", list((0..4).map(|lane| lanes >> (2 * lane) & 3)));
            }
            Pattern::Octet(lanes) => {
                self.setting("dpp8", list((0..8).map(|lane| lanes >> (3 * lane) & 7)));
                return self.number("fi", dpp.fetch_inactive);
            }
            Pattern::RowShiftLeft(amount) => self.setting("row_shl", amount),
            Pattern::RowShiftRight(amount) => self.setting("row_shr", amount),
            Pattern::RowRotateRight(amount) => self.setting("row_ror", amount),
            Pattern::WaveShiftLeft => self.setting("wave_shl", 1),
            Pattern::WaveRotateLeft => self.setting("wave_rol", 1),
            Pattern::WaveShiftRight => self.setting("wave_shr", 1),
            Pattern::WaveRotateRight => self.setting("wave_ror", 1),
            Pattern::RowMirror => self.flag("row_mirror", true),
            Pattern::RowHalfMirror => self.flag("row_half_mirror", true),
            Pattern::Broadcast15 => self.setting("row_bcast", 15),
            Pattern::Broadcast31 => self.setting("row_bcast", 31),
            Pattern::RowShare(lane) if self.generation == Gfx9 => {
                self.setting("row_newbcast", lane);
            }
            Pattern::RowShare(lane) => self.setting("row_share", lane),
            Pattern::RowXor(mask) => self.setting("row_xmask", mask),
        }
        self.setting("row_mask", format_args!("{:#x}", dpp.row_mask));
        self.setting("bank_mask", format_args!("{:#x}", dpp.bank_mask));
        self.number("bound_ctrl", dpp.zero_fill);
        self.number("fi", dpp.fetch_inactive);
    }

    /// Adds the one data operand of SMEM, buffer and image instructions.
    fn data(&mut self) {
        let Instruction { destination, sources: [source, ..], .. } = *self.instruction;
        self.operand(if source.operand.is_none() { destination.operand } else { source.operand });
    }

    /// Adds the cache-policy bit that makes an atomic return the old value.
    fn returning(&mut self) {
        let Instruction { op, target, destination, .. } = *self.instruction;
        let name = match target.family() {
            Family::Cdna3 | Family::Cdna4 if op.space() != Space::Smem => "sc0",
            Family::Rdna4 | Family::Cdna5 => "th:TH_ATOMIC_RETURN",
            _ => "glc",
        };
        self.flag(name, op.is_atomic() && !destination.operand.is_none());
    }

    fn scalar_memory(&mut self) {
        let Instruction { op, address, immediate, .. } = self.instruction;
        self.data();
        self.operands.extend(op.is_probe().then(|| immediate.to_string()));
        self.operand(address.base);
        match address.scalar_offset {
            register if op.says("prefetch") => {
                let offset = address.offset.to_string();
                self.operands.extend([offset, self.name(register), immediate.to_string()]);
            }
            _ if address.base.is_none() => {}
            Operand::None | Operand::Null => self.operands.push(address.offset.to_string()),
            register => {
                self.operand(register);
                self.number("offset", address.offset);
            }
        }
        self.flag("scale_offset", address.is_scaled);
        self.returning();
    }

    fn tensor(&mut self) {
        let Instruction { sources, address, .. } = self.instruction;
        let is_short = sources[1..].iter().all(|source| source.operand == Operand::Null);
        self.operand(address.base);
        sources[..if is_short { 1 } else { 3 }].iter().for_each(|it| self.operand(it.operand));
    }

    fn data_share(&mut self) {
        let Instruction { op, destination, sources, address, .. } = self.instruction;
        self.operand(destination.operand);
        self.operand(address.vector);
        sources.iter().for_each(|source| self.operand(source.operand));
        if op.says("2addr") {
            self.number("offset0", address.offset & 0xff);
            self.number("offset1", address.offset >> 8);
        } else {
            self.number("offset", address.offset);
        }
        self.flag("gds", address.gds);
    }

    fn flat(&mut self) {
        let Instruction { op, destination, sources, address, .. } = self.instruction;
        if matches!(op, Op::global_inv | Op::global_wb | Op::global_wbinv | Op::tensor_stop) {
            return;
        }
        self.operand(destination.operand);
        if !op.says("addtid") && !op.says("tensor") {
            self.operand_or_off(address.vector);
        }
        self.operand(sources[0].operand);
        if op.says("tensor") && address.base.is_none() {
            self.operand(Operand::Null);
        } else if op.space() != Space::Flat || !address.base.is_none() {
            self.operand_or_off(address.base);
        }
        self.number("offset", address.offset);
        self.flag("scale_offset", address.is_scaled);
        self.returning();
        self.flag("lds", address.to_lds && !op.says("lds"));
    }

    fn buffer(&mut self) {
        let Instruction { op, address, .. } = self.instruction;
        if address.base.is_none() {
            return;
        }
        self.data();
        self.operand_or_off(address.vector);
        self.operand(address.base);
        self.operand(address.scalar_offset);
        if op.space() == Space::Typed {
            self.setting("format", address.format);
        }
        self.flag("idxen", address.has_index);
        self.flag("offen", address.has_offset);
        self.number("offset", address.offset);
        self.returning();
        self.flag("lds", address.to_lds);
    }

    fn image(&mut self, image: &Image) {
        /// The name, and the numbers of coordinates and of gradients.
        const DIMENSIONS: [(&str, usize, usize); 8] = [
            ("1D", 1, 2),
            ("2D", 2, 4),
            ("3D", 3, 6),
            ("CUBE", 3, 4),
            ("1D_ARRAY", 2, 2),
            ("2D_ARRAY", 3, 4),
            ("2D_MSAA", 3, 4),
            ("2D_MSAA_ARRAY", 4, 4),
        ];
        let Instruction { op, address, .. } = self.instruction;
        let dimension = image.dimension.map(|index| DIMENSIONS[usize::from(index)]);
        let said = |words: &[&str]| words.iter().filter(|word| op.says(word)).count();
        let (coordinates, gradients) = match dimension {
            Some((_, count, gradients)) if *op != Op::image_get_resinfo => {
                (count + said(&["mip", "l", "cl"]), gradients)
            }
            _ => (1, 2),
        };
        let count = coordinates.div_ceil(if image.half_coordinates { 2 } else { 1 });
        let gradients = if op.says("g16") { gradients.div_ceil(4) * 2 } else { gradients };
        let count = count + said(&["o", "b", "c"]) + said(&["d", "cd"]) * gradients;
        self.data();
        self.operands.push(match &image.coordinates[..] {
            [first] => range("v", *first, count as u8),
            [first, ..] if count == 1 => range("v", *first, 1),
            scattered => {
                // The last field names a range, if there are more coordinates than fields.
                let fields = count.min(scattered.len());
                let length = |index| if index + 1 == fields { count - index } else { 1 };
                list((0..fields).map(|index| range("v", scattered[index], length(index) as u8)))
            }
        });
        self.operand(address.base);
        self.operand(image.sampler);
        self.setting("dmask", format_args!("{:#x}", image.channels));
        if let Some((name, ..)) = dimension {
            self.setting("dim", format_args!("SQ_RSRC_IMG_{name}"));
        }
        self.flag("unorm", image.unnormalized);
        self.returning();
        self.flag("a16", image.half_coordinates);
        self.flag("da", address.has_index);
        self.flag("d16", image.half_data);
    }
}
