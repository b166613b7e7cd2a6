"""Which production runs the judge sees."""

from hashlib import blake2b


def is_sampled(run_id: str, share: float) -> bool:
    """Uniform, blind to how the run went, and the same in every process. A larger share keeps a smaller one's runs."""
    return int.from_bytes(blake2b(run_id.encode(), digest_size=8).digest()) < share * 2**64
