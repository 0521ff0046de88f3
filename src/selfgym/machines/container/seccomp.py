"""A filter that takes back the system calls which an engine allows along with CAP_SYS_ADMIN.

Only the container's first process has that capability. The others could regain it in a user namespace of
their own, and would then reach more of the kernel than a default container does.
"""

import errno
import struct
from typing import NamedTuple


class _Numbers(NamedTuple):
    clone: int
    unshare: int
    bpf: int
    perf_event_open: int


# The keys are the kernel's AUDIT_ARCH values for x86-64, i386, AArch64 and Arm.
_ARCHITECTURES = {
    0xC000003E: _Numbers(56, 272, 321, 298),
    0x40000003: _Numbers(120, 310, 357, 336),
    0xC00000B7: _Numbers(220, 97, 280, 241),
    0x40000028: _Numbers(120, 337, 386, 364),
}
_CLONE3 = 435
_CLONE_NEWUSER = 0x10000000
_WITHOUT_X32_BIT = 0xBFFFFFFF
# These are instructions of classic BPF, and offsets in the kernel's `struct seccomp_data`.
_LOAD, _AND, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _FAIL_WITH = 0x7FFF0000, 0x00050000


def system_call_filter() -> bytes:
    program = [(_LOAD, 0, 0, _ARCHITECTURE)]
    for architecture, numbers in _ARCHITECTURES.items():
        # Each instruction says how many to skip if its test holds, and how many if it does not.
        rules = [
            (_LOAD, 0, 0, _NUMBER),
            (_AND, 0, 0, _WITHOUT_X32_BIT),
            (_IF_EQUAL, 8, 0, _CLONE3),
            (_IF_EQUAL, 5, 0, numbers.bpf),
            (_IF_EQUAL, 4, 0, numbers.perf_event_open),
            (_IF_EQUAL, 1, 0, numbers.clone),
            (_IF_EQUAL, 0, 3, numbers.unshare),
            (_LOAD, 0, 0, _FIRST_ARGUMENT),
            (_IF_ANY_BIT, 0, 1, _CLONE_NEWUSER),
            (_RETURN, 0, 0, _FAIL_WITH | errno.EPERM),
            (_RETURN, 0, 0, _ALLOW),
            # A filter cannot read the flags of clone3. With this error, the C library uses clone instead.
            (_RETURN, 0, 0, _FAIL_WITH | errno.ENOSYS),
        ]
        program += [(_IF_EQUAL, 0, len(rules), architecture), *rules]
    program.append((_RETURN, 0, 0, _ALLOW))
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in program)
