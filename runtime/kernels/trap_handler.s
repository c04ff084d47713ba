// The second-level trap handler: it tells the host why a wave cannot go on, and halts the wave.
//
// The driver's own handler jumps here with the wave's PC and the trap's id in ttmp[0:1], and its
// status register in ttmp12. ttmp2 and ttmp3 are free. ttmp[14:15] is null if the driver
// passes reports on, and otherwise points to each queue's signal, by its doorbell's number.
// GENERATION is 90, 94, 101, 103, 110, 120 or 125.

.set TRAP_ABORT, 2
.set TRAP_BREAKPOINT, 3

// The interrupt carries the queue's doorbell number, with the driver's exception bits above it.
.set DOORBELL_MASK, 0x3ff
.set REPORT_ABORT, 1 << 10
.set REPORT_TRAP, 1 << 11
.set REPORT_ARITHMETIC, 1 << 12
.set REPORT_ILLEGAL_INSTRUCTION, 1 << 13
.set REPORT_MEMORY_VIOLATION, 1 << 14
.set REPORT_APERTURE_VIOLATION, 1 << 15

// The fields of an amd_signal_t.
.set SIGNAL_VALUE, 8
.set SIGNAL_MAILBOX, 16
.set SIGNAL_EVENT, 24

// A debugger expects a stopped wave to have these in ttmp6, and a parked one its PC's high half
// in ttmp11. gfx1250 needs more of ttmp6 for its cluster, and keeps the trap's id in ttmp11.
.if GENERATION >= 125
  .set SAVED_TRAP_ID, 28
.else
  .set SAVED_TRAP_ID, 25
.endif
.set SAVED_HALT, 29
.set STOPPED, 30
.set PARKED_PC_HIGH, 7
// The driver sets this bit while one is attached.
.set DEBUGGER_ATTACHED, 23

.if GENERATION >= 120
  .set TRAP_ID_FIELD, 28 | 4 << 16
  .set CONDITION_CODE, 9
  .set HALT, 14
  .set CAUSE_APERTURE, 4
  .set CAUSE_ILLEGAL, 6
  .set CAUSE_RETRY_FAILED, 12
.else
  .set TRAP_ID_FIELD, 16 | 8 << 16
  .set HALT, 13
  .set SKIP_EXPORT, 18
  .set CAUSE_APERTURE, 8
  .set CAUSE_ILLEGAL, 11
  .set CAUSE_RETRY_FAILED, 28
.endif
.set ARITHMETIC_CAUSES, 7

// Adds a bit to the report in ttmp3 if SCC is set.
.macro report_if_scc bit
  s_cbranch_scc0 .Lskip\@
  s_or_b32 ttmp3, ttmp3, \bit
.Lskip\@:
.endm

.macro wait_for_scalars
  .if GENERATION >= 120
    s_wait_kmcnt 0
  .else
    s_waitcnt lgkmcnt(0)
  .endif
.endm

// Leaves the trap's id, from ttmp2, and whether the wave was halted, where a debugger looks.
.macro save_trap_id place
  s_andn2_b32 \place, \place, 0xf << SAVED_TRAP_ID
  s_min_u32 ttmp2, ttmp2, 15
  s_lshl_b32 ttmp2, ttmp2, SAVED_TRAP_ID
  s_or_b32 \place, \place, ttmp2
  s_bitset0_b32 ttmp6, SAVED_HALT
  s_bfe_u32 ttmp2, ttmp12, HALT | 1 << 16
  s_lshl_b32 ttmp2, ttmp2, SAVED_HALT
  s_or_b32 ttmp6, ttmp6, ttmp2
.endm

// Puts the number of the queue's doorbell in ttmp2. It may overwrite ttmp[14:15].
.macro get_doorbell
  .if GENERATION >= 110
    s_sendmsg_rtn_b32 ttmp2, sendmsg(MSG_RTN_GET_DOORBELL)
    wait_for_scalars
    s_and_b32 ttmp2, ttmp2, DOORBELL_MASK
  .else
    // The answer overwrites EXEC, and has come when the top bit is clear.
    s_mov_b64 ttmp[14:15], exec
    s_mov_b32 exec_lo, 1 << 31
    s_sendmsg sendmsg(MSG_GET_DOORBELL)
  .Lawait_doorbell\@:
    s_nop 7
    s_bitcmp1_b32 exec_lo, 31
    s_cbranch_scc1 .Lawait_doorbell\@
    s_and_b32 ttmp2, exec_lo, DOORBELL_MASK
    s_mov_b64 exec, ttmp[14:15]
  .endif
.endm

// Moves `size` bits of a gfx1250's replay state back from ttmp11.
.macro restore_replay_field saved_at, place, size
  s_lshr_b32 ttmp2, ttmp11, \saved_at
  s_setreg_b32 hwreg(HW_REG_XNACK_STATE_PRIV, \place, \size), ttmp2
.endm

// Interrupts the host with ttmp3.
.macro interrupt
  s_mov_b32 ttmp2, m0
  s_mov_b32 m0, ttmp3
  // A message must not directly follow the write to M0.
  s_nop 0
  s_sendmsg sendmsg(MSG_INTERRUPT)
  wait_for_scalars
  s_mov_b32 m0, ttmp2
.endm

// Stores ttmp3 as 64 bits. Later chips have no scalar stores.
.macro store_report base, offset
  v_mov_b32 v0, ttmp3
  v_mov_b32 v1, 0
  global_store_dwordx2 v1, v[0:1], \base offset:\offset
  .if GENERATION >= 120
    s_wait_storecnt 0
  .elseif GENERATION >= 101
    s_waitcnt_vscnt null, 0
  .else
    s_waitcnt vmcnt(0)
  .endif
.endm

.text
.p2align 8
.globl wavehost_trap_handler
.protected wavehost_trap_handler
.type wavehost_trap_handler, @function
wavehost_trap_handler:
  s_bfe_u32 ttmp2, ttmp1, TRAP_ID_FIELD
  s_cbranch_scc0 .Lstop
  // The PC is that of the s_trap.
  s_add_u32 ttmp0, ttmp0, 4
  s_addc_u32 ttmp1, ttmp1, 0
  // A breakpoint means nothing without a debugger.
  s_cmp_eq_u32 ttmp2, TRAP_BREAKPOINT
  s_cbranch_scc0 .Lstop
.if GENERATION == 94
  s_bitcmp1_b32 ttmp13, DEBUGGER_ATTACHED
.else
  s_bitcmp1_b32 ttmp11, DEBUGGER_ATTACHED
.endif
  s_cbranch_scc0 .Lreturn

.Lstop:
.if GENERATION >= 125
  save_trap_id ttmp11
.else
  save_trap_id ttmp6
.endif
  s_bitset1_b32 ttmp6, STOPPED

  // Which exceptions are enabled and have happened?
.if GENERATION >= 120
  s_getreg_b32 ttmp2, hwreg(HW_REG_EXCP_FLAG_USER, 0, ARITHMETIC_CAUSES)
  s_getreg_b32 ttmp3, hwreg(HW_REG_TRAP_CTRL, 0, ARITHMETIC_CAUSES)
.else
  s_getreg_b32 ttmp2, hwreg(HW_REG_TRAPSTS, 0, ARITHMETIC_CAUSES)
  s_getreg_b32 ttmp3, hwreg(HW_REG_MODE, 12, ARITHMETIC_CAUSES)
.endif
  s_and_b32 ttmp2, ttmp2, ttmp3
  s_cselect_b32 ttmp3, REPORT_ARITHMETIC, 0
.if GENERATION >= 120
  s_getreg_b32 ttmp2, hwreg(HW_REG_EXCP_FLAG_PRIV)
.else
  s_getreg_b32 ttmp2, hwreg(HW_REG_TRAPSTS)
.endif
  s_bitcmp1_b32 ttmp2, CAUSE_ILLEGAL
  report_if_scc REPORT_ILLEGAL_INSTRUCTION
  s_bitcmp1_b32 ttmp2, CAUSE_RETRY_FAILED
  report_if_scc REPORT_MEMORY_VIOLATION
  // A failed retry sets the aperture bit too.
  s_and_b32 ttmp2, ttmp2, 1 << CAUSE_APERTURE | 1 << CAUSE_RETRY_FAILED
  s_cmp_eq_u32 ttmp2, 1 << CAUSE_APERTURE
  report_if_scc REPORT_APERTURE_VIOLATION
  s_bfe_u32 ttmp2, ttmp1, TRAP_ID_FIELD
  s_cmp_eq_u32 ttmp2, TRAP_ABORT
  report_if_scc REPORT_ABORT
  s_cmp_eq_u32 ttmp3, 0
  report_if_scc REPORT_TRAP

  s_cmp_lg_u64 ttmp[14:15], 0
  s_cbranch_scc1 .Lthrough_signal
  get_doorbell
  s_or_b32 ttmp3, ttmp3, ttmp2
  interrupt
  s_branch .Lhalt

  // No debugger works without the driver's reports, and the wave never resumes, so all of its
  // registers are ours. Signals are never cached.
.Lthrough_signal:
  s_mov_b64 ttmp[8:9], ttmp[14:15]
  get_doorbell
  s_lshl_b32 ttmp2, ttmp2, 3
  s_load_dwordx2 ttmp[4:5], ttmp[8:9], ttmp2
  wait_for_scalars
  s_cmp_eq_u64 ttmp[4:5], 0
  s_cbranch_scc1 .Lhalt
  s_mov_b64 exec, 1
.if GENERATION >= 125
  s_set_vgpr_msb 0
.endif
  s_lshr_b32 ttmp3, ttmp3, 10
  store_report ttmp[4:5], SIGNAL_VALUE
  s_load_dwordx2 ttmp[8:9], ttmp[4:5], SIGNAL_MAILBOX
  s_load_dword ttmp3, ttmp[4:5], SIGNAL_EVENT
  wait_for_scalars
  s_cmp_eq_u64 ttmp[8:9], 0
  s_cbranch_scc1 .Lhalt
  store_report ttmp[8:9], 0
  interrupt

.Lhalt:
  // These chips misbehave if a wave halts at an s_endpgm, so it halts in a loop of ours instead.
.if GENERATION != 94 && GENERATION != 103 && GENERATION != 125
  .if GENERATION >= 120
    s_mov_b32 ttmp10, ttmp0
  .else
    s_mov_b32 ttmp7, ttmp0
  .endif
  s_and_b32 ttmp1, ttmp1, 0xffff
  s_lshl_b32 ttmp1, ttmp1, PARKED_PC_HIGH
  s_andn2_b32 ttmp11, ttmp11, 0xffff << PARKED_PC_HIGH
  s_or_b32 ttmp11, ttmp11, ttmp1
  s_getpc_b64 ttmp[0:1]
.Lhere:
  s_add_u32 ttmp0, ttmp0, .Lparked - .Lhere
  s_addc_u32 ttmp1, ttmp1, 0
.endif
  s_bitset1_b32 ttmp12, HALT
.if GENERATION < 120
  s_bitset1_b32 ttmp12, SKIP_EXPORT
.endif

.Lreturn:
  // The driver's handler moved the state of a replayed access to the top of a register.
.if GENERATION == 90
  s_lshr_b32 ttmp2, ttmp11, 26
.elseif GENERATION == 94
  s_lshr_b32 ttmp2, ttmp13, 26
.elseif GENERATION == 101
  s_bfe_u32 ttmp2, ttmp11, 24 | 7 << 16
  s_bitcmp1_b32 ttmp11, 31
  s_cselect_b32 ttmp3, 1 << 10, 0
  s_or_b32 ttmp2, ttmp2, ttmp3
.endif
.if GENERATION <= 101
  s_lshl_b32 ttmp2, ttmp2, 15
  s_setreg_b32 hwreg(HW_REG_IB_STS), ttmp2
.elseif GENERATION == 125
  restore_replay_field 22, 18, 1
  restore_replay_field 21, 16, 1
  restore_replay_field 14, 0, 7
  // The rest of the register is the trap's id, which is no part of the address.
  s_and_b32 ttmp1, ttmp1, (1 << 25) - 1
.endif
  // Only writing EXEC and VCC refreshes their zero flags.
  s_and_b64 exec, exec, exec
  s_and_b64 vcc, vcc, vcc
.if GENERATION >= 120
  // The lowest bits say which barriers have completed, as some may have done meanwhile.
  s_lshr_b32 ttmp2, ttmp12, CONDITION_CODE
  s_setreg_b32 hwreg(HW_REG_STATE_PRIV, CONDITION_CODE, HALT - CONDITION_CODE + 1), ttmp2
.else
  s_setreg_b32 hwreg(HW_REG_STATUS), ttmp12
.endif
  s_rfe_b64 ttmp[0:1]

.Lparked:
  s_trap TRAP_ABORT
  s_branch .Lparked
.size wavehost_trap_handler, . - wavehost_trap_handler
