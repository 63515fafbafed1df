"""A setting of the C allocator that is made once, as a process starts."""


def keep_scratch_memory() -> None:
    """Let one decision reuse the last one's temporary arrays, instead of faulting new pages in.

    glibc gives freed memory back to the kernel beyond twice the largest block that it has seen
    freed, if that block was under 32 MiB. So this allocates such a block and frees it. The block
    is never touched, so it is never resident. At 50,000 nodes a preemption then takes 16 ms and 41
    page faults, against 29 ms and 8,062 (`python -m benchmarks.engine preempt-5000`). The price is
    about 1 MiB of freed memory that stays resident, with 1,800 pods as with 150,000.
    """
    bytes(31 * 2**20)
