#!/usr/bin/env python3
"""Writes the opcode table, by asking llvm-mc what every opcode of every encoding is.

Usage: opcodes.py LLVM_MC > src/decode/opcodes.rs

Each opcode is disassembled with a different register in each field. The text then gives the
instruction's name, which fields it uses, and how many registers each one spans.
"""

import itertools
import re
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

TARGETS = [
    *("gfx906", "gfx908", "gfx90a", "gfx942", "gfx950"),
    *("gfx1030", "gfx1100", "gfx1151", "gfx1201", "gfx1250"),
]
# It has waves of 32 only, and some encodings of its own.
GFX1250 = TARGETS[-1]

# The register that marks each operand: the result, three sources, and the carry-out.
DST, A, B, C, CARRY = MARKS = (8, 16, 24, 32, 40)
VGPR = 256

GRAPHICS = re.compile(
    r"v_interp|ds_bvh|ds_ordered|.*_gs_reg_"
    r"|image_(gather4h|get_lod|msaa|bvh)"
)

# These load the scales for the matrix product that follows, and are decoded as part of it.
PREFIXES = re.compile(r"v_(mfma|wmma)_ld_scale")
# LLVM's disassembler prints these for both gfx1201 and gfx1250.
GFX1250_ONLY = re.compile(r"s_barrier_(init|join|leave)")
RDNA4_ONLY = re.compile(r"v_wmma_.*x16x16_|v_swmmac_.*x32_|v_s?wmma.*_iu4")
# LLVM prints vector registers for the mask of these, though no GPU takes any.
READS_MASK = re.compile(r"v_cndmask|v_.*_co_ci_")

TYPE = re.compile(r"[biu](8|16|32|64)|[iu](4|24)|iu[48]|f(16|32|64)|xf32|fp[468]|bf(6|8|16)")

# Older spellings, rewritten in order until they are the row's name.
DWORDS = {"": "b32", "x2": "b64", "x3": "b96", "x4": "b128", "x8": "b256", "x16": "b512"}
RENAMES = [
    (r"^ds_read", "ds_load"),
    (r"^ds_wrxchg", "ds_storexchg"),
    (r"^ds_write", "ds_store"),
    (r"^(ds_[a-z]+)2st64_", r"\1_2addr_stride64_"),
    (r"^(ds_(?:load|store|storexchg))2_", r"\1_2addr_"),
    *((rf"_dword{old}(_addtid)?$", rf"\1_{new}") for old, new in DWORDS.items()),
    (r"_ubyte(_d16.*)?$", r"\1_u8"),
    (r"_sbyte(_d16.*)?$", r"\1_i8"),
    (r"_ushort$", "_u16"),
    (r"_sshort$", "_i16"),
    (r"_byte(_d16.*)?$", r"\1_b8"),
    (r"_short(_d16.*)?$", r"\1_b16"),
    (r"_format_(d16(?:_hi)?)_", r"_\1_format_"),
    (r"^(?!image)(.*_atomic_(?:swap|cmpswap|and|or|xor))(_x2)?$", r"\1_b\2#"),
    (r"^(?!image)(.*_atomic_(?:add|sub|inc|dec|csub))(_x2)?$", r"\1_u\2#"),
    (r"^(?!image)(.*_atomic_)s(min|max)(_x2)?$", r"\1\2_i\3#"),
    (r"^(?!image)(.*_atomic_)([uf])(min|max|cmpswap)(_x2)?$", r"\1\3_\2\4#"),
    (r"_x2#", "64"),
    (r"#", "32"),
    (r"_atomic_csub_", "_atomic_sub_clamp_"),
    (r"n2(_|$)", r"_not1\1"),
    (r"n1_(saveexec|wrexec)", r"_not0_\1"),
    (r"^s_ff1_", "s_ctz_"),
    (r"^s_flbit_i32_b", "s_clz_i32_u"),
    (r"^s_flbit_i32", "s_cls_i32"),
    (r"^s_(add|sub)_co_ci_u32", r"s_\1#_u32"),
    (r"add#", "addc"),
    (r"sub#", "subb"),
    (r"^s_(addk?|sub)_co_", r"s_\1_"),
    (r"^s_inst_prefetch", "s_set_inst_prefetch_distance"),
    (r"^s_wait_alu", "s_waitcnt_depctr"),
    (r"_num_", "_"),
    (r"^v_mad_co_", "v_mad_"),
    (r"^v_ffbh_u32", "v_clz_i32_u32"),
    (r"^v_ffbl_b32", "v_ctz_i32_b32"),
    (r"^v_ffbh_i32", "v_cls_i32"),
    (r"^v_cvt_rpi_", "v_cvt_nearest_"),
    (r"^v_cvt_flr_", "v_cvt_floor_"),
    (r"^v_cvt_pk(rtz|norm)_", r"v_cvt_pk_\1_"),
    (r"^v_addc_co_", "v_add_co_ci_"),
    (r"^v_subb(rev)?_co_", r"v_sub\1_co_ci_"),
    (r"^v_(add|sub|subrev)_([ui](?:16|32))$", r"v_\1_nc_\2"),
    (r"^v_(mul|fma|fmac)_legacy_f32", r"v_\1_dx9_zero_f32"),
    (r"^v_dot(\d)c_", r"v_dot\1acc_"),
    (r"^(v_cmpx?)_tru_", r"\1_t_"),
    (r"^s_(get|set|swap)_pc_i64", r"s_\1pc_b64"),
    (r"^s_(call|rfe)_i64", r"s_\1_b64"),
    (r"^ds_load_(b\d+)_tr_b(\d+)", r"ds_load_tr\2_\1"),
    (r"^global_load_tr_b64", "global_load_tr8_b64"),
    (r"^global_load_tr_b128", "global_load_tr16_b128"),
    (r"_f4$", "_fp4"),
    (r"^(v_mfma_.*x\d+)((?:f|bf|i|xf)\d+(?:_1k)?)$", r"\1_\2"),
]

Bytes = tuple[int, ...]


@dataclass
class Encoding:
    """An opcode space: how to place an opcode, and the marked fields that it may use."""

    space: str
    fixed: int
    shift: int
    opcodes: range
    fields: list[tuple[int, ...]]
    dwords: int = 2
    first: int = 0  # where opcode 0 falls in the space

    def probes(self, opcode: int) -> Iterator[Bytes]:
        """The opcode with each choice of fields filled in, the fullest first."""
        choices = itertools.product(*((*values, 0) for values in self.fields))
        for choice in sorted(choices, key=lambda values: values.count(0)):
            bits = self.fixed | opcode << self.shift | sum(choice)
            yield tuple(bits.to_bytes(4 * self.dwords, "little"))


def at(*pairs: tuple[int, int]) -> list[tuple[int, ...]]:
    return [(value << bit,) for value, bit in pairs]


def encodings(target: str) -> list[Encoding]:
    version = int(target[3:-2])

    def pick(gfx9: int, gfx10: int, gfx11: int, gfx12: int) -> int:
        return (gfx9, gfx10, gfx11, gfx12)[version - 9]

    sources: list[tuple[int, ...]] = [
        (mark + VGPR << bit, mark << bit) for mark, bit in ((A, 32), (B, 41), (C, 50))
    ]
    vop3 = [*at((DST, 0)), *sources]
    vop1 = at((DST, 17), (A + VGPR, 0))
    ds = at((DST, 56), (A, 32), (B, 40), (C, 48), (1, pick(16, 17, 17, 0)))
    found = [
        Encoding("Sop2", 0x80000000, 23, range(96), at((DST, 16), (A, 0), (B, 8))),
        Encoding("Sopk", 0xB0000000, 23, range(29), at((DST, 16))),
        Encoding("Sop1", 0xBE800000, 8, range(256), at((DST, 16), (A, 0))),
        Encoding("Sopc", 0xBF000000, 16, range(128), at((A, 0), (B, 8))),
        Encoding("Sopp", 0xBF800000, 16, range(128), []),
        Encoding(
            "Smem",
            pick(0xC0000000, 0xF4000000, 0xF4000000, 0xF4000000),
            pick(18, 18, 18, 13),
            range(pick(256, 256, 256, 64)),
            at((DST, 6), (A // 2, 0), (pick(1, 0, 0, 0), 17)),
        ),
        Encoding(
            "Valu", pick(0xD0, 0xD4, 0xD4, 0xD4) << 24, 16, range(pick(896, 1024, 1024, 1024)), vop3
        ),
        Encoding("Valu", 0, 25, range(62), [*vop1, *at((B, 9))], dwords=3, first=0x100),
        Encoding("Valu", 0x7E000000, 9, range(128), vop1, first=pick(0x140, 0x180, 0x180, 0x180)),
        Encoding(
            "Packed",
            pick(0xD380, 0xCC00, 0xCC00, 0xCC00) << 16,
            16,
            range(256 if target == GFX1250 else 128),
            [*vop3, (3 << 59 | 1 << 14,)],
        ),
        Encoding("Ds", 0xD8000000, pick(17, 18, 18, 18), range(256), ds),
    ]
    if version >= 11:
        # The Y half takes every opcode, so it is the one probed, beside a move as X.
        dual = at((DST // 2, 49), (A + VGPR, 32), (B, 41))
        move = 0xC8000000 | 8 << 22 | 1 << 56 | VGPR + 1
        found.append(Encoding("Dual", move, 17, range(32), dual, dwords=3))
    if target == GFX1250:
        # VOPD3 has more opcodes in the same space, and some are for one half only.
        y_half = at((DST, 88), (A + VGPR, 32), (B, 72), (C, 80))
        move = 0xCF000000 | 8 << 18 | 1 << 64 | VGPR + 1
        found.append(Encoding("Dual", move, 12, range(32), y_half, dwords=3))
        x_half = at((DST, 64), (A + VGPR, 0), (B, 48), (C, 56))
        move = 0xCF000000 | 8 << 12 | 1 << 88 | VGPR + 1 << 32
        found.append(Encoding("Dual", move, 18, range(32, 64), x_half, dwords=3))
    for space, segment in (("Flat", 0), ("Scratch", 1), ("Global", 2)):
        if version < 12:
            fixed = 0xDC000000 | segment << pick(14, 14, 16, 0)
            no_base = pick(0x7F if segment else 0, 0x7D, 0x7C, 0) << 48
            fields = at((DST, 56), (B, 40), (1, pick(16, 16, 14, 0)))
            found.append(Encoding(space, fixed | no_base, 18, range(128), fields))
        else:
            fields = at((DST, 32), (B, 55), (1, 52))
            found.append(Encoding(space, 0xEC00007C | segment << 24, 14, range(256), fields, 3))
    if version < 12:
        data = at((DST, 40), (1, 14))
        found.append(Encoding("Buffer", 0xE0000000, 18, range(pick(128, 256, 256, 0)), data))
        typed = range(pick(16, 8, 16, 0))
        found.append(Encoding("Typed", 0xE8000000, pick(15, 16, 15, 0), typed, data))
        if version == 10:
            found.append(Encoding("Typed", 0xE8000000 | 1 << 53, 16, typed, data, first=8))
        channels: list[tuple[int, ...]] = [(1 << 8, 3 << 8)]
        found.append(Encoding("Image", 0xF0000000, 18, range(128), channels))
        if version == 10:
            found.append(Encoding("Image", 0xF0000001, 18, range(128), channels, first=128))
    else:
        data = at((DST, 32), (1, 52))
        found.append(Encoding("Buffer", 0xC400007C, 14, range(128), data, 3))
        found.append(Encoding("Typed", 0xC420007C, 14, range(16), data, 3))
        for fixed in (0xD0000000, 0xE4000000):
            found.append(Encoding("Image", fixed, 14, range(128), [(1 << 22, 3 << 22)], 3))
    if target == GFX1250:
        groups = DST << 64 | A << 72 | 0x7C7C << 80 | 0x7C << 56
        found.append(Encoding("Tensor", 0xD0400001 | groups, 14, range(128, 256), [], 3))
    return found


def disassemble(llvm_mc: str, target: str, probes: list[Bytes], wave: int) -> list[str]:
    """The text of each probe's first instruction, or "" where it is none."""
    features = f"+wavefrontsize{wave}" + (",+real-true16" if target[3:5] in ("11", "12") else "")
    # Each probe is followed by a numbered s_movk_i32, which keeps the output in step.
    lines = (
        f"[{' '.join(map(hex, probe))}]\n[{n & 255:#x} {n >> 8 & 255:#x} 0x65 0xb0]\n"
        for n, probe in enumerate(probes)
    )
    command = [llvm_mc, "-triple=amdgcn", f"-mcpu={target}", f"-mattr={features}", "--disassemble"]
    output = subprocess.run(
        command,
        input="".join(lines),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        check=False,
    ).stdout
    blocks = re.split(r"\ts_movk_i32 s101, .*\n", output.replace("\t.text\n", ""))
    if len(blocks) != len(probes) + 1:
        sys.exit(f"llvm-mc answered {len(blocks) - 1} of {len(probes)} probes for {target}")
    return [block.split("\n")[0].strip() for block in blocks[:-1]]


def widths(text: str) -> list[str]:
    """For each mark: `N` unused, `H` half a register, or `S` or `V` and a register count."""
    found = dict.fromkeys(MARKS, "N")
    for file, one, half, first, last in re.findall(
        r"\b([sva])(?:(\d+)(\.[lh])?\b|\[(\d+):(\d+)\])", text
    ):
        start = int(one or first)
        if start in found:
            count = int(last or start) - start + 1
            found[start] = "H" if half else f"{'S' if file == 's' else 'V'}{count}"
    return list(found.values())


@dataclass
class Row:
    space: str
    operands: list[str] = field(default_factory=list)
    cells: dict[str, tuple[int, str]] = field(default_factory=dict)


def canonical(spelling: str) -> str:
    for pattern, replacement in RENAMES:
        spelling = re.sub(pattern, replacement, spelling)
    return spelling


def instructions(llvm_mc: str, target: str) -> Iterator[tuple[str, int, str, list[str]]]:
    """The space, opcode, spelling and operands of each of a target's instructions."""
    probes = [
        (encoding.space, encoding.first + opcode, probe)
        for encoding in encodings(target)
        for opcode in encoding.opcodes
        for probe in encoding.probes(opcode)
    ]
    best: dict[tuple[str, int], tuple[Bytes, str]] = {}
    wave = 32 if target == GFX1250 else 64
    texts = disassemble(llvm_mc, target, [probe for _, _, probe in probes], wave)
    if target[3] == "1":
        duals = [n for n, probe in enumerate(probes) if probe[0] == "Dual"]
        for n, text in zip(duals, disassemble(llvm_mc, target, [probes[n][2] for n in duals], 32)):
            texts[n] = text.partition(":: ")[2 if probes[n][1] < 32 else 0]
    for (space, opcode, probe), text in zip(probes, texts):
        if text and "nvalid" not in text:
            best.setdefault((space, opcode), (probe, text))
    # Bits 14 to 8 of a VOP3 instruction name a carry-out register in the few that have one.
    marked = [(probe[0], probe[1] | CARRY, *probe[2:]) for probe, _ in best.values()]
    carries = disassemble(llvm_mc, target, marked, wave)
    for ((space, opcode), (_, text)), carry in zip(best.items(), carries):
        spelling = re.sub(r"_e(32|64)$", "", text.split()[0])
        operands = widths(text)
        operands[-1] = widths(carry)[-1] if space == "Valu" and opcode >= 0x100 else "N"
        if space == "Valu":
            operands = ["M" if operand == "S2" else operand for operand in operands]
            operands[0] = "M" if opcode < 0x100 else operands[0]
            operands[3] = "M" if READS_MASK.match(canonical(spelling)) else operands[3]
        is_foreign = (RDNA4_ONLY if target == GFX1250 else GFX1250_ONLY).match(spelling)
        if not (GRAPHICS.match(spelling) or PREFIXES.match(spelling) or is_foreign):
            yield space, opcode, spelling, operands


def main() -> None:
    rows: dict[str, Row] = {}
    for target in TARGETS:
        for space, opcode, spelling, operands in instructions(sys.argv[1], target):
            row = rows.setdefault(canonical(spelling), Row(space))
            if row.space != space or target in row.cells:
                sys.exit(f"{spelling} on {target} collides with another instruction")
            row.cells[target] = (opcode, spelling)
            # Masks show as such only in waves of 64.
            if target != GFX1250 or "M" not in row.operands:
                row.operands = operands
    print("// @generated by tools/opcodes.py from llvm-mc. `table.rs` explains the columns.\n")
    print(f"opcodes! {{\n    // {' '.join(TARGETS)}")
    for name, row in sorted(rows.items(), key=lambda item: (item[1].space, item[0])):
        cells = []
        for target in TARGETS:
            found, spelling = row.cells.get(target, (None, name))
            number = "_" if found is None else str(found)
            cells.append(number if spelling == name else f"({number} {spelling})")
        types = [word.upper() for word in name.split("_") if TYPE.fullmatch(word)] or ["B32"]
        columns = ([types[0], types[-1]], row.operands, cells)
        print(f"    {name} {row.space}", *(f"[{' '.join(column)}]" for column in columns))
    print("}")


if __name__ == "__main__":
    main()
