#include "go_asm.h"
#include "funcdata.h"
#include "textflag.h"

#define SYS_write          1
#define SYS_rt_sigprocmask 14
#define SYS_clone          56
#define SYS_exit_group     231
#define SIG_SETMASK        2
#define CLONE_FLAGS        0x4111 // CLONE_VFORK, CLONE_VM and SIGCHLD

// The new process shares this goroutine's stack, and never touches it.
//
// func vfork(first *step) (pid, errno uintptr)
TEXT ·vfork(SB), NOSPLIT, $16-24
	NO_LOCAL_POINTERS
	CALL runtime·entersyscall(SB)

	// Block every signal, and keep the old mask.
	MOVQ $-1, all-8(SP)
	MOVQ $SIG_SETMASK, DI
	LEAQ all-8(SP), SI
	LEAQ saved-16(SP), DX
	MOVQ $8, R10
	MOVQ $SYS_rt_sigprocmask, AX
	SYSCALL

	MOVQ first+0(FP), BX
	MOVQ $CLONE_FLAGS, DI
	XORL SI, SI
	XORL DX, DX
	XORL R10, R10
	XORL R8, R8
	XORL R9, R9
	MOVQ $SYS_clone, AX
	SYSCALL
	TESTQ AX, AX
	JEQ  take

	MOVQ AX, pid+8(FP)
	MOVQ $0, errno+16(FP)
	JGT  unblock
	NEGQ AX
	MOVQ $0, pid+8(FP)
	MOVQ AX, errno+16(FP)

unblock:
	MOVQ $SIG_SETMASK, DI
	LEAQ saved-16(SP), SI
	XORL DX, DX
	MOVQ $8, R10
	MOVQ $SYS_rt_sigprocmask, AX
	SYSCALL
	CALL runtime·exitsyscall(SB)
	RET

next:
	ADDQ $step__size, BX

take:
	MOVQ step_trap(BX), AX
	MOVQ (step_args+0)(BX), DI
	MOVQ (step_args+8)(BX), SI
	MOVQ (step_args+16)(BX), DX
	MOVQ (step_args+24)(BX), R10
	SYSCALL
	TESTQ AX, AX
	JEQ  next
	MOVQ step_skip(BX), CX
	TESTQ CX, CX
	JEQ  judge
	IMULQ $step__size, CX
	ADDQ CX, BX
	JMP  next

judge:
	TESTQ AX, AX
	JGE  next
	CMPL step_phase(BX), $const_phaseOptional
	JEQ  next

	NEGQ AX
	MOVL AX, step_errno(BX)
	MOVQ $const_failureFD, DI
	LEAQ step_phase(BX), SI
	MOVQ $8, DX
	MOVQ $SYS_write, AX
	SYSCALL

exit:
	MOVQ $127, DI
	MOVQ $SYS_exit_group, AX
	SYSCALL
	JMP  exit
